"""The shape of the code, the reference page, and the program as it is installed."""

import ast
import json
import os
import re
import subprocess
import sys
import typing

import typer

import specdec
from specdec.cli.main import app
from tests.support import reference
from tests.support.models import DEMO, ROOT

# Each imports only those before it. The top-level modules come before them all.
PACKAGES = (  # noqa: SIM905
    "sources formats checks toolchain pairing conversion workload results entries engines measure search exports "
    "reports adaptation recipe commands cli"
).split()
ENTRY_POINTS = ("__init__.py", "__main__.py")


def sources(*packages):
    files = [path for package in packages for path in (ROOT / "specdec" / package).rglob("*.py")]
    return {path.relative_to(ROOT / "specdec"): ast.parse(path.read_text()) for path in files}


def test_imports_flow_one_way():
    """Imports inside functions count too."""
    trees = sources(".")
    assert {path.parts[0] for path in trees if len(path.parts) > 1} == set(PACKAGES)
    rank, wrong = {package: number for number, package in enumerate(PACKAGES, 1)}, []
    for path, tree in trees.items():
        own = len(PACKAGES) if str(path) in ENTRY_POINTS else rank.get(path.parts[0], 0)
        for node in ast.walk(tree):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                top, *rest = (prefix + alias.name).split(".")
                # The package itself offers the verbs.
                is_verb = not rest or rest[0] in specdec.__all__
                if getattr(node, "level", 0) or (
                    top == "specdec" and rank.get("commands" if is_verb else rest[0], 0) > own
                ):
                    wrong.append(f"{path}: {prefix}{alias.name}")
    assert wrong == []


def test_the_neutral_packages_spell_no_engines_name():
    wrong = []
    for path, tree in sources("cli", "commands", "recipe", "workload", "measure").items():
        # Docstrings, and the help that the program's own options carry.
        is_help = ast.Expr | (ast.arg | ast.Assign if path.parts[0] == "cli" else ast.Expr)
        exempt = [node for node in ast.walk(tree) if isinstance(node, is_help) and is_documentation(node)]
        prose = {id(inner) for node in exempt for inner in ast.walk(node)}
        texts = [n.value for n in ast.walk(tree) if isinstance(n, ast.Constant) and id(n) not in prose]
        wrong += [f"{path}: {text}" for text in texts if re.search(r"(?i)llama|^ik$", str(text))]
    assert wrong == []


def is_documentation(node):
    return (
        isinstance(node.value, ast.Constant)
        if isinstance(node, ast.Expr)
        else "typer." in ast.unparse(node) or "_option(" in ast.unparse(node)
    )


def as_text(node):
    """A string, or a command's list of words. What is only known when it runs is an X."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(as_text, parts))
        case ast.List([ast.Constant("specdec"), *_] as words):
            return " ".join(map(as_text, words))
    return "X"


def test_advice_names_only_flags_that_its_command_has():
    commands = typer.main.get_command(app).commands
    commands |= {f"engine {name}": inner for name, inner in commands.pop("engine").commands.items()}
    # A command ends with its clause, or where the engine's flags begin.
    pattern = re.compile(rf"specdec ({'|'.join(commands)})\b(.*?)(?:[.,;:] |[`\n]| -- |$)")
    named = {
        (str(path), verb, flag)
        for path, tree in sources(".").items()
        for node in ast.walk(tree)
        for verb, rest in pattern.findall(as_text(node))
        for flag in re.findall(r"(?<= )--?[a-z][\w-]*", rest)
    }
    assert {("verify", "--source"), ("engine install", "--prebuilt")} <= {(verb, flag) for _, verb, flag in named}
    flags = {
        verb: {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
        for verb, command in commands.items()
    }
    assert sorted((path, verb, flag) for path, verb, flag in named if flag not in flags[verb]) == []


def test_what_the_functions_return_and_send_has_a_public_name():
    public = [getattr(specdec, name) for name in specdec.__all__]
    verbs = [each for each in public if getattr(each, "__module__", "").startswith("specdec.commands")]
    returned = [typing.get_type_hints(verb)["return"] for verb in verbs if not isinstance(verb, type)]
    kinds = [kind for each in returned for kind in typing.get_args(each) or [each]]
    assert len(kinds) > 10
    assert [kind for kind in (*kinds, specdec.progress.Event) if kind not in public] == []


def test_help_loads_nothing_heavy():
    script = "import sys, specdec.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"numpy", "pydantic", "rich", "huggingface_hub", "httpx2", "gguf", "torch"}


def test_the_reference_page_is_the_help():
    assert reference.PAGE.read_text() == reference.render(), "Run: python -m tests.support.reference"


def anchors_of(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


def leads_somewhere(link, start):
    name, _, anchor = link.partition("#")
    page = start.parent / name if name else start
    return page.exists() and (not anchor or anchor in anchors_of(page))


def test_links_in_the_docs_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text())]
    assert any("#" in link for _, link in links)
    assert [(page.name, link) for page, link in links if not leads_somewhere(link, page)] == []


def test_the_pages_that_the_code_names_exist():
    files = [path for folder in ("specdec", "benchmarks", "recipes") for path in (ROOT / folder).rglob("*.py")]
    links = {link for path in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())}
    assert links
    assert [link for link in links if not leads_somewhere(link, ROOT / "README.md")] == []


def test_the_wheel_does_the_main_job_in_a_fresh_environment(internet, llama_server, smol_gguf, tmp_path):
    def run(*command):
        env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        return subprocess.check_output(list(map(str, command)), cwd=tmp_path, env=env, text=True)

    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"))
    assert "torch" not in run("env/bin/python", "-m", "pip", "freeze")
    quick = ["--n-max", 2, "--max-tokens", 4, "--passes", 2, "-o", "result.json", "--json", "--", "-t", 1]
    result = json.loads(run("env/bin/specdec", "sweep", DEMO, "--target", smol_gguf, "--server", llama_server, *quick))
    assert result["recommendation"]["best_drafting"] == "dflash-2"
    run("env/bin/specdec", "report", "result.json", "-o", "report.html")
    assert "dflash-2" in (tmp_path / "report.html").read_text()
