"""What only a look at the weights finds."""

from pathlib import Path

import pytest

import specdec
from specdec.errors import RefusedError
from specdec.pairing.pairs import open_pair
from tests.support.findings import checks
from tests.support.hub import use_in_process
from tests.support.models import DEMO_EXL3, copy_metadata, make_drafter, zero_the_end


@pytest.mark.parametrize(("quant", "bad"), [(None, b"\xc0\x7f"), ("f16", b"\0\x7c"), ("q8_0", b"\0\x7e")])
def test_nan_and_infinity_need_a_deep_look(original, tiny_target, tmp_path, quant, bad):
    drafter = specdec.convert(original, tiny_target, quant=quant).output if quant else original
    assert specdec.verify(drafter, tiny_target, deep=True).compatible
    described = open_pair(drafter, tiny_target).drafter
    tensor = described.tensors["blk.1.ffn_up.weight"]
    with described.source.path(tensor.file).open("r+b") as file:
        file.seek(tensor.offset + tensor.size - 34)  # in Q8_0, the last block's scale
        file.write(bad)
    assert specdec.verify(drafter, tiny_target).compatible
    (finding,) = (f for f in specdec.verify(drafter, tiny_target, deep=True).findings if f.severity == "error")
    assert (finding.check, "blk.1.ffn_up.weight" in finding.message) == ("weights", True)


def test_a_sound_exl3_drafter_passes_a_deep_look(smol_folder, tmp_path):
    target = copy_metadata(smol_folder, tmp_path / "padded", hidden_size=768)
    assert "weights" not in {f.check for f in specdec.verify(DEMO_EXL3, target, deep=True).findings}


@pytest.mark.parametrize("quant", [None, "q8_0"])
@pytest.mark.parametrize("lost", [9000, 40000])
def test_a_file_that_ends_in_zeros(original, tiny_target, quant, lost):
    drafter = specdec.convert(original, tiny_target, quant=quant).output if quant else original / "model.safetensors"
    Path(drafter).write_bytes(Path(drafter).read_bytes()[:-lost] + bytes(lost))
    for deep in (False, True):
        (finding,) = (f for f in specdec.verify(drafter, tiny_target, deep=deep).findings if f.severity == "error")
        assert (finding.check, "zeros" in finding.message) == ("weights", True)


def test_a_drafter_that_is_half_zeros_is_not_converted(original, tiny_target):
    zero_the_end(original / "model.safetensors")
    with pytest.raises(RefusedError, match="zeros"):
        specdec.convert(original, tiny_target)


def test_a_remote_file_that_ends_in_zeros_is_told_from_a_sample(hub, monkeypatch, tiny_target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", intermediate_size=20_000)
    weights = zero_the_end(drafter / "model.safetensors")
    use_in_process(hub, monkeypatch, tmp_path / "hf")
    hub.publish("lab/Tiny-DFlash", drafter)
    assert checks(specdec.verify("lab/Tiny-DFlash", tiny_target)) == {"weights"}
    assert hub.bytes_sent() < weights.stat().st_size / 5
