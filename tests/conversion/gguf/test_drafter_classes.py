"""Each drafter class that llama.cpp's converter takes is converted alike, or refused with the way out."""

import re

import pytest

import specdec
from specdec.errors import RefusedError
from specdec.formats.drafter_classes import CLASSES
from tests.support import variants
from tests.support.findings import checks
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import ROOT, edit_json, make_drafter
from tests.support.peer import Converter, differences
from tests.support.publishers import as_mimo, as_muse

DSPARK = ("DSparkDraftModel", "DSparkSpeculator", "Qwen3DSparkModel", "Lfm2DSparkDraftModel", "LingDSparkModel")
CONVERTED = {
    "DFlashDraftModel": as_mimo,
    "DFlash2DraftModel": variants.as_dflash2,
    "MuseGlimmerAssistantModel": as_muse,
    **dict.fromkeys(DSPARK, variants.as_dspark),
}
MUSE_TARGET = {
    "architectures": ["MuseGlimmerForConditionalGeneration"],
    "final_logit_softcapping": 20.0,
    "output_multiplier": 1.0,
    "sliding_window": 2048,
    "layer_types": ["full_attention"] * 12,
}
REFUSED = [name for name, kind in CLASSES.items() if kind.needs_converter_for]


@pytest.fixture(scope="module")
def converter(llama_tree):
    peer = Converter(llama_tree)
    yield peer
    peer.close()


def test_no_class_of_the_converter_is_forgotten(llama_tree):
    code = "\n".join(file.read_text() for file in (llama_tree / "conversion").glob("*.py"))
    registered = re.findall(r"(?s)@ModelBase\.register\(([^)]*)\)((?:(?!@ModelBase\.register|def ).)*)", code)
    names = {name for names, body in registered if "MODEL_ARCH.DFLASH" in body for name in re.findall(r"\w+", names)}
    names |= set(re.findall(r'"(\w*(?:Eagle3|AssistantForCausalLM)\w*)"', " ".join(n for n, _ in registered)))
    assert names == {*CONVERTED, *REFUSED}


@pytest.mark.parametrize("name", CONVERTED)
def test_a_class_converts_to_the_converters_tensors_and_keys(converter, with_converter, tiny_target, tmp_path, name):
    drafter = CONVERTED[name](make_drafter(tmp_path / "drafter", rms_norm_eps=1e-6))
    edit_json(drafter / "config.json", architectures=[name])
    if CONVERTED[name] is as_muse:  # the converter reads no other target's tokenizer for it
        edit_json(tiny_target / "config.json", **MUSE_TARGET)
    theirs = converter.convert(drafter, tiny_target, "q8_0", tmp_path / "theirs.gguf")
    meant = ["dflash.dflash.backbone_rotary_base"] if CONVERTED[name] is as_mimo else []
    assert differences(specdec.convert(drafter, tiny_target).output, theirs) == meant
    verification = specdec.verify(theirs, tiny_target, source=drafter)
    assert checks(verification) == checks(verification, "warning") == set()
    assert checks(verification, "unchecked") == ({"depth"} if CONVERTED[name] is as_muse else set())  # it states none


@pytest.mark.parametrize("name", REFUSED)
def test_the_other_classes_are_named_with_the_way_out(tmp_path, name):
    drafter, target = lettered_drafter(tmp_path / "drafter", architectures=[name]), lettered_target(tmp_path / "t.gguf")
    (finding,) = specdec.verify(drafter, target).findings
    assert (finding.check, finding.severity, name in finding.message) == ("unsupported", "error", True)
    with pytest.raises(RefusedError, match=r"convert_hf_to_gguf\.py"):
        specdec.convert(drafter, target)
    assert name in (ROOT / "docs" / "convert.md").read_text()
