"""A damaged file is never taken as done, and nothing is made from one."""

from pathlib import Path

import pytest

import specdec
from specdec.conversion.gguf.target import runnable_target
from specdec.errors import InputError, RefusedError
from specdec.formats.reader import read_target
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp import tools
from tests.support import sidecars
from tests.support.lettered import lettered_drafter, lettered_target
from tests.support.models import forget_what_was_written, header_of, save_weights, zero_the_end

DAMAGES = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[:-2000],
    "weights overwritten": lambda data: data[:-2000] + bytes(2000),
}


@pytest.fixture
def drafter(tmp_path):
    pair = lettered_drafter(tmp_path / "drafter"), lettered_target(tmp_path / "target.gguf")
    return lambda **options: Path(specdec.convert(*pair, **options).output)


@pytest.fixture
def head(tmp_path):
    whole = sidecars.with_head(tmp_path / "whole.gguf")
    return lambda: Path(specdec.convert(whole).output)


@pytest.fixture
def target(tiny_target, monkeypatch):
    monkeypatch.setattr(tools, "convert_target", lambda _, path, __: lettered_target(path))
    save_weights(tiny_target / "model.safetensors", {"model.norm.weight": [1.0] * 64})
    model = read_target(open_source(tiny_target))
    return lambda: runnable_target(model)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("kind", ["drafter", "head", "target"])
def test_a_damaged_file_is_made_again(request, smol_folder, kind, damage):
    make = request.getfixturevalue(kind)
    file = make()
    sound, made_at = file.read_bytes(), file.stat().st_mtime_ns
    assert make().stat().st_mtime_ns == made_at
    file.write_bytes(DAMAGES[damage](sound))
    assert file.read_bytes() != sound
    specdec.cache(clear="metadata")
    assert make().read_bytes() == sound


@pytest.mark.parametrize("kind", ["drafter", "target"])
def test_a_cached_file_without_a_record_is_used_only_if_it_looks_whole(request, smol_folder, kind, home):
    make = request.getfixturevalue(kind)
    file = make()
    sound, made_at = file.read_bytes(), file.stat().st_mtime_ns
    forget_what_was_written(home)
    assert make().stat().st_mtime_ns == made_at
    zero_the_end(file)
    forget_what_was_written(home)
    assert make().read_bytes() == sound


@pytest.mark.parametrize("is_recorded", [True, False])
def test_an_output_that_differs_in_its_last_bytes_needs_force(drafter, tmp_path, home, is_recorded):
    sound = drafter(output=(file := tmp_path / "out.gguf")).read_bytes()
    forget_what_was_written(home)
    assert drafter(output=file) == file
    file.write_bytes(content := sound[:-8] + b"12345678")
    if not is_recorded:
        forget_what_was_written(home)
    with pytest.raises(InputError, match="--force"):
        drafter(output=file)
    assert file.read_bytes() == content
    assert drafter(output=file, force=True).read_bytes() == sound


def test_an_edited_card_stays(drafter, tmp_path):
    drafter(output=tmp_path / "out.gguf")
    (card := tmp_path / "out.README.md").write_text(text := card.read_text() + "\nMy benchmarks\n")
    drafter(output=tmp_path / "out.gguf", quant="f16", force=True)
    assert card.read_text() == text


def test_no_mtp_head_is_made_of_zeros(head, tmp_path):
    zero_the_end(tmp_path / "whole.gguf", kept=0.9)
    with pytest.raises(RefusedError, match="zeros"):
        head()


def test_no_cut_head_is_made_of_zeros(drafter, tmp_path):
    target = tmp_path / "target.gguf"
    table = header_of(target).tensors["token_embd.weight"]
    zero_the_end(target, kept=(table.offset + 0.8 * table.size) / target.stat().st_size)
    with pytest.raises(InputError, match=r"target\.gguf is damaged"):
        drafter(draft_vocab=99)
