"""Every option on every engine: it changes what the engine is asked to do, or it is refused by name.

The engines are stand-ins that write down all that reaches them.
"""

import os
import re
from dataclasses import dataclass

import pytest

import specdec
from specdec.engines import registry
from specdec.engines.options import SweepOptions, flag_of
from specdec.errors import InputError
from specdec.keywords import SweepKeywords, flags_of
from tests.support.exllama import wide_drafter, wide_target
from tests.support.models import DATA, DEMO, DEMO_EXL3, make_drafter
from tests.support.openai_server import stand_in
from tests.support.serving_build import ServingBuild, hollow_gguf

BRIEF = {"passes": 2, "prompts": ["Count to two."]}
ANY_ENGINE = {
    **{"prompts": ["Count to three."], "system": "Be brief.", "max_tokens": 9, "temperature": 0.5, "top_p": 0.5},
    **{"top_k": 20, "min_p": 0.1},
    **{"thinking": False, "depth": 20, "concurrency": 2, "budget": 0.001, "passes": 3, "context": 8192, "n_max": 3},
    **{
        "quant": "f16",
        "draft_vocab": 24,
        "causal": True,
        "self_contained": True,
        "bits": 16,
        "methods": "ngram",
        "fresh": True,
    },
    **{"vary": {"cache-type": "q8_0"}, "engine_flags": ["-b", "64"]},
    **dict.fromkeys(("drafters", "target", "target_weights", "draft_models", "eagle3"), DEMO),
    **{"servers": "llama-server", "pythons": "python", "urls": "http://127.0.0.1:9", "engine": "llama-cpp-python"},
}


@dataclass
class Case:
    usual: dict
    other: dict  # a second value that suits this engine, for the options that name files and programs
    records: object  # gives the texts that the engine has written down


def files_in(folder, *names):
    return lambda: [file for name in names for file in sorted(folder.glob(f"*/{name}"))]


@pytest.fixture
def llama_server_case(gguf_target, build, tmp_path):
    other = dict.fromkeys(("target", "target_weights", "draft_models", "eagle3"), hollow_gguf(tmp_path / "other.gguf"))
    drafter, another = (make_drafter(tmp_path / str(scale), vocab_size=32, scale=scale) for scale in (0.1, 0.2))
    other |= {"drafters": another, "servers": ServingBuild(tmp_path / "second").path}
    usual = {
        **BRIEF,
        "drafters": drafter,
        "target": gguf_target,
        "n_max": 2,
        "servers": build.path,
        "engine": "llama-server",
    }
    return Case(usual, other, files_in(tmp_path, "starts", "requests"))


@pytest.fixture
def builds_case(llama_server_case, tmp_path):
    case, third = llama_server_case, ServingBuild(tmp_path / "third").path
    case.usual |= {"prompts": None, "servers": [case.usual["servers"], case.other["servers"]]}
    case.other["servers"] = [*case.usual["servers"], third]
    return case


@pytest.fixture
def exllama_case(exllama_target, smol_folder, environment, tmp_path):
    other = dict.fromkeys(("target", "target_weights", "draft_models"), wide_target(smol_folder, tmp_path / "other"))
    (exllama_target / "chat_template.jinja").write_text("{{ messages }} {{ enable_thinking }}")
    other |= {"drafters": DEMO_EXL3, "pythons": environment}
    usual = {**BRIEF, "drafters": wide_drafter(tmp_path / "drafter"), "target": exllama_target, "n_max": 2}
    return Case(usual | {"engine": "exllamav3"}, other, files_in(tmp_path, "calls", "used"))


@pytest.fixture
def llama_python_case(gguf_target, environment, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(DATA / "llama-cpp-stand-in"), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_CALLS", str(environment / "calls"))
    other = dict.fromkeys(("target", "target_weights"), hollow_gguf(tmp_path / "other.gguf")) | {
        "pythons": environment,
        "methods": "mtp",
    }
    other |= {"vary": {"n-batch": 64}, "engine": "llama-server"}
    usual = {**BRIEF, "target": gguf_target, "n_max": 2, "engine": "llama-cpp-python"}
    return Case(usual, other, files_in(tmp_path, "calls", "used"))


@pytest.fixture
def live_case(tmp_path):
    with stand_in("vllm") as first, stand_in("vllm") as second:

        def records():
            for name, server in {"first": first, "second": second}.items():
                (tmp_path / name).write_text(re.sub(r"'cache_salt': '\w+'", "", repr(server.requests)))
                server.requests.clear()
            return [tmp_path / "first", tmp_path / "second"]

        yield Case(
            {**BRIEF, "urls": first.url}, {"urls": [first.url, second.url], "budget": 1e-4, "passes": 3}, records
        )


# Each adapter's fixture, and the options that it takes but must refuse beside those of its usual sweep.
CASES = {
    "LiveAdapter": ("live_case", ()),
    "ExLlamaAdapter": ("exllama_case", ("engine",)),
    "Builds": ("builds_case", ("engine", "bits", "pythons", "methods", "draft_models", "eagle3")),
    "LlamaPythonAdapter": ("llama_python_case", ("engine", "methods")),
    "LlamaServerAdapter": ("llama_server_case", ("engine",)),
}


def sweep(options):
    keywords = {"drafters": "drafter"} | {flag.key: name for name, flag in flags_of(SweepKeywords).items()}
    specdec.sweep(**{keywords.get(option, option): value for option, value in options.items()})


def what_is_run(case, **changes):
    sweep(case.usual | changes)
    seen = {}
    for file in case.records():
        seen[file] = re.sub(r'"--(port|api-key-file)", "[^"]+"', "", file.read_text())
        file.unlink()
    return seen


def interrupt(case):
    def listen(event):
        if event.kind == "start" and event.message.endswith("pass 2"):
            raise KeyboardInterrupt

    with specdec.listening(listen), pytest.raises(KeyboardInterrupt):
        sweep(case.usual)
    for file in case.records():
        file.unlink()


@pytest.mark.parametrize("adapter", registry.ADAPTERS, ids=lambda adapter: type(adapter).__name__)
def test_each_option_changes_what_is_run_or_is_refused(adapter, request, internet):
    fixture, clashing = CASES[type(adapter).__name__]
    case = request.getfixturevalue(fixture)
    assert ANY_ENGINE.keys() == SweepOptions.model_fields.keys() - {"entry", "typed_flags"}
    what_is_run(case)  # it converts, which later sweeps need not
    usual = what_is_run(case)
    assert usual == what_is_run(case), "or any option would seem to change something"
    for option, value in (ANY_ENGINE | case.other).items():
        if option not in adapter.accepts:
            # Beside a server, a Python would be a second build.
            alone = {"servers": None} if option == "pythons" else {}
            with pytest.raises(InputError, match=flag_of(option)):
                what_is_run(case, **{option: value}, **alone)
        elif option in clashing:
            with pytest.raises(InputError):
                what_is_run(case, **{option: value})
        elif option == "fresh":
            interrupt(case)
            resumed = what_is_run(case)
            interrupt(case)
            assert resumed != what_is_run(case, fresh=True) == usual
        else:
            assert what_is_run(case, **{option: value}) != usual, option
