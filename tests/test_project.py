"""The shape of the code, the reference page, and the program as it is installed."""

import ast
import json
import os
import re
import subprocess
import sys

from tests.support import reference
from tests.support.models import DEMO, ROOT

# What each package may import, beside the top-level modules.
MAY_USE = {
    "sources": set(),
    "formats": {"sources"},
    "checks": {"formats", "sources"},
    "conversion": {"formats", "sources"},
    "engines": {"formats"},
    "tuning": {"engines.protocol", "engines.hardware", "engines.telemetry"},
    "publish": {"tuning.result", "engines.protocol", "engines.hardware"},
}
TOP = {"pipeline", "recipe"}
MAY_USE |= {name: {*MAY_USE, *TOP} for name in (*TOP, "cli")}


def test_imports_flow_one_way():
    wrong = []
    for path in (ROOT / "specdec").glob("*/**/*.py"):
        package = path.relative_to(ROOT).parts[1]
        allowed = {package, *MAY_USE[package]}
        for node in ast.walk(ast.parse(path.read_text())):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                top, *rest = (prefix + alias.name).split(".")
                if top == "specdec" and rest and rest[0] in MAY_USE and not allowed & {rest[0], ".".join(rest[:2])}:
                    wrong.append(f"{path.relative_to(ROOT)}: {'.'.join(rest)}")
    assert wrong == []


def test_help_loads_nothing_heavy():
    script = "import sys, specdec.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"numpy", "pydantic", "rich", "huggingface_hub", "httpx2", "gguf", "torch"}


def test_the_reference_page_is_the_help():
    assert reference.PAGE.read_text() == reference.render(), "Run: python -m tests.support.reference"


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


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
