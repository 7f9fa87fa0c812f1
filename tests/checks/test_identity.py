"""Whether the target is the one that the drafter was trained for."""

import pytest

import specdec
from specdec.formats.gguf_values import scalar
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import DEMO, header_of, rewrite_gguf


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Qwen3.5 27B", ("identity", "warning")),
        ("Huihui-Qwen3.6-27B-abliterated", ("identity", "warning")),
        ("Qwen3.6-27B", ("identity", "note")),
        ("Merged Model", ("identity", "note")),
    ],
)
def test_a_target_of_the_same_shape_is_told_by_its_name(smol_gguf, tmp_path, name, expected):
    sizes = {"llama.embedding_length": scalar(576), "llama.block_count": scalar(30), "general.name": scalar(name)}
    values = header_of(smol_gguf).values | sizes
    target = rewrite_gguf(smol_gguf, tmp_path / "target.gguf", values, {"output_norm.weight": "x"}.get)
    record = {"specdec.trained_for": scalar("Qwen/Qwen3.6-27B")}
    drafter = rewrite_gguf(specdec.convert(DEMO, smol_gguf).output, tmp_path / "drafter.gguf", record)
    (finding,) = specdec.verify(drafter, target).findings
    assert (finding.check, finding.severity) == expected
    assert ("z-lab/Qwen3.5-27B-DFlash" in finding.fix) == (name == "Qwen3.5 27B")


def test_a_siblings_drafter_is_warned_of_and_measured(build, tmp_path):
    target, events = lettered_target(tmp_path / "Qwen3.6-27B-Q4_K_M.gguf"), []
    made = specdec.convert(lettered_drafter(tmp_path / "original"), target).output
    drafter = rewrite_gguf(made, tmp_path / "drafter.gguf", {"specdec.trained_for": scalar("Qwen/Qwen3.5-27B")})
    with specdec.listening(events.append):
        result = specdec.sweep(drafter, target, server=build.path, prompts=["Hi"], max_tokens=16, n_max=2, passes=2)
    assert result.trial("dflash-2").samples
    assert any("was trained for Qwen/Qwen3.5-27B" in event.message for event in events)
