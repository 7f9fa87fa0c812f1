import json

import pytest

import specdec
from specdec.entries.settings_file import open_settings
from specdec.errors import RefusedError
from specdec.toolchain.llamacpp.flags import split_command, values_of
from tests.support import cli
from tests.support.results import drafting_by, make_result, saved

DRAFTING = "llm.load.llama.speculativeDecoding."


def values(text):
    fields = json.loads(text)["load"]["fields"]
    return {field["key"].removeprefix(DRAFTING).removeprefix("llm.load."): field["value"] for field in fields}


def switched_on(exported):
    return [key for key, value in values(exported.text).items() if value is True]


def test_it_prints_json_alone_and_says_where_the_drafter_goes(tmp_path):
    flags = ["-c", "8192", "-np", "2", "-ctk", "q8_0", "-fa", "off", "-ngl", "20"]
    result = make_result(engine_flags=flags, settings={"p-min": 0.5})
    done = cli.specdec("export", saved(result, tmp_path / "r.json"), "--for", "lmstudio")
    assert values(done.stdout) == {
        **dict.fromkeys(("draftMtp", "draftDsparkSidecar", "draftMtpSidecar", "draftSimple"), False),
        "draftDflashSidecar": True,
        "draftModel": "specdec/My-Model-Q4_K_M-drafter/d.gguf",
        "draftMaxTokens": 4,
        "draftMinTokens": 0,
        "draftMinContinueProbability": 0.5,
        "contextLength": 8192,
        "numParallelSessions": 2,
        "llama.kCacheQuantizationType": {"checked": True, "value": "q8_0"},
        "llama.flashAttention": False,
    }
    assert "First copy /models/d.gguf to specdec/" in done.stderr and "not carried over: -ngl 20" in done.stderr


def test_files_among_its_models_are_named_as_it_knows_them():
    models = "C:\\Users\\me\\.lmstudio\\models\\"
    exported = specdec.export(make_result(f"{models}lab\\X\\x.gguf", f"{models}lab\\X-DFlash\\d.gguf"), "lmstudio")
    assert values(exported.text)["draftModel"] == "lab/X-DFlash/d.gguf"
    assert "default-config/lab/X/x.gguf.json" in str(exported.notes) and "First copy" not in str(exported.notes)


@pytest.mark.parametrize(
    ("method", "drafter", "switch"),
    [("mtp", None, "draftMtp"), ("mtp", "lab/X-MTP", "draftMtpSidecar"), ("draft", "lab/Small", "draftSimple")],
)
def test_one_way_of_drafting_is_on(method, drafter, switch):
    result = drafting_by(make_result(), method, drafter)
    assert switched_on(specdec.export(result, "lmstudio")) == [switch]
    assert switched_on(specdec.export(result, "lmstudio", trial="none")) == []


def test_tune_reads_it_back_as_it_was_measured(tmp_path):
    result = make_result(engine_flags=["-c", "8192", "-t", "3"], settings={"p-min": 0.5})
    (tmp_path / "x.json").write_text(specdec.export(result, "lmstudio").text)
    read = values_of(open_settings(tmp_path / "x.json").entry(None).flags)
    measured = values_of(split_command(result.trial("dflash-4").command)[1])
    assert {flag for flag in measured if read.get(flag) != measured[flag]} == {"--model", "--spec-draft-model"}


def test_a_method_that_it_lacks_is_refused():
    with pytest.raises(RefusedError, match="LM Studio can't express"):
        specdec.export(drafting_by(make_result(), "eagle3", "lab/X-EAGLE3"), "lmstudio")
