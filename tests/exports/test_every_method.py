"""Whatever an engine can be swept with can be exported to that engine's own servers."""

import pytest
import yaml

import specdec
from specdec.catalog import IK, LLAMA_CPP, METHODS, NGRAM_KINDS
from specdec.errors import SpecdecError
from specdec.toolchain.llamacpp.drafting import SPEC_TYPES
from tests.support.exllama import wide_drafter, wide_target
from tests.support.models import edit_json, make_drafter, save_weights
from tests.support.serving_build import ServingBuild, hollow_gguf
from tests.support.variants import as_dflash2, as_dspark

BRIEF = {"n_max": 3, "passes": 2, "prompts": ["Count to two."]}
HELP = {
    LLAMA_CPP: "--port N\n--spec-draft-n-max N\n--spec-type {},draft-dflash2\n",
    IK: "--port N\n--run-time-repack\n--model-draft F\n--spec-type SPEC[:k=v,...]\n types: {}\n",
}
OWN_SERVERS = {LLAMA_CPP: ("llama-server", "router-ini", "llama-swap"), IK: ("ik", "llama-swap")}


def naming(method, drafter, model):
    """The options that make a sweep draft by `method`."""
    if METHODS[method].has_block:
        return {"drafter": {"dflash": lambda same: same, "dflash2": as_dflash2, "dspark": as_dspark}[method](drafter)}
    option = METHODS[method].named_by
    return {option.removesuffix("s"): model} if option else {"methods": method}


@pytest.mark.parametrize(
    ("engine", "method"),
    [(engine, method) for engine, table in SPEC_TYPES.items() for method in table if table[method]],
)
def test_on_llama_server(engine, method, tmp_path):
    build = ServingBuild(tmp_path / "build", HELP[engine].format(",".join(filter(None, SPEC_TYPES[engine].values()))))
    target = hollow_gguf(tmp_path / "target.gguf", has_mtp=method == "mtp")
    options = naming(method, make_drafter(tmp_path / "drafter", vocab_size=32), target)
    result = specdec.sweep(target=target, server=build.path, **options, **BRIEF)
    trial, n_max = (method, 0) if method in NGRAM_KINDS else (f"{method}-3", 3)
    for server in OWN_SERVERS[engine]:
        exported = specdec.export(result, server, trial=trial)
        assert (exported.method, exported.n_max, exported.measured) == (method, n_max, True)
        assert SPEC_TYPES[engine][method] in exported.text


@pytest.mark.parametrize("method", METHODS)
def test_on_exllama(method, exllama, smol_folder, tmp_path):
    target = wide_target(smol_folder, tmp_path / "target")
    if method == "mtp":
        edit_json(target / "config.json", mtp_num_hidden_layers=1)
        save_weights(target / "model.safetensors", {"mtp.norm.weight": [1.0] * 768})
    options = {
        "target": target,
        "engine": "exllamav3",
        **naming(method, wide_drafter(tmp_path / "drafter"), target),
        **BRIEF,
    }
    if method in ("dspark", "eagle3", *NGRAM_KINDS):
        with pytest.raises(SpecdecError, match=r"(?i)ExLlamaV3"):
            specdec.sweep(**options)
        return
    result = specdec.sweep(**options, bits=16 if METHODS[method].has_block else None)
    exported = specdec.export(result, "tabbyapi", trial=result.recommendation.best_drafting)
    assert (exported.method, exported.measured) == (method, True)
    assert yaml.safe_load(exported.text)["draft_model"]["draft_num_tokens"] == 3
