"""Whether the target is the one that the drafter was trained for."""

import pytest

import specdec
from specdec.formats.gguf_values import scalar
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
