"""Room for a drafter on a full GPU, and the note on what drafting costs there."""

import pytest
from gguf import GGMLQuantizationType

import specdec
from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.engines.llamacpp.room import FIT_TARGET, cost_of_drafting, room_flags
from specdec.formats.gguf_values import STRING, array, scalar
from specdec.results.result import Trial
from tests.support.models import DEMO
from tests.support.servers import ONE_THREAD, serving

MIB = 2**20
TABLES = ("token_embd.weight", "output.weight")
CACHED = ("blk.0.attn_k.weight", "blk.0.attn_v.weight")


def drafter(path, architecture="dflash", tensors=CACHED):
    """A tensor is 1 MiB. With CACHED, a token takes 1 KiB of cache; a batch of 512 has 4 MiB of logits."""
    tokens = array(STRING, [*map(str, range(1024))])
    weights = [OutputTensor(name, (256, 1024), GGMLQuantizationType.F32, MIB, [bytes(MIB)]) for name in tensors]
    write_gguf(path, {"general.architecture": scalar(architecture), "tokenizer.ggml.tokens": tokens}, weights)
    return path


@pytest.mark.parametrize(
    ("words", "margin"),
    [
        ("-c 4096", f"{1024 + 2 + 4 + 4}"),
        ("-c 4096 --ctx-size 32768", f"{1024 + 2 + 32 + 4}"),
        ("-c 4096 -ub 2048", f"{1024 + 2 + 4 + 16}"),
        ("-c 4096 -ub 2048 --spec-draft-n-ubatch 128", f"{1024 + 2 + 4 + 1}"),
        ("-c 4097", "1035"),
        ("-c 4096 -fitt 256", "266"),
        ("-c 4096 --fit-target=256/2048", "266,2058"),
        ("-c 4096 --fit off --fit on -ngld 99", "1034"),
    ],
)
def test_the_margin_grows_by_weights_cache_and_logits(words, margin, tmp_path):
    assert room_flags(drafter(tmp_path / "d.gguf"), words.split()) == [FIT_TARGET, margin]


@pytest.mark.parametrize("words", ["--fit off", "-fit 0", "-ngld 0", "-devd none"])
def test_no_room_is_left_without_fitting_or_for_a_drafter_on_the_cpu(words, tmp_path):
    assert room_flags(drafter(tmp_path / "d.gguf"), words.split()) == []


@pytest.mark.parametrize(
    ("architecture", "tensors", "is_unseen"),
    [
        ("dflash", TABLES[1:], True),
        ("dflash", TABLES, False),
        ("eagle3", TABLES[1:], True),
        ("eagle3", TABLES, False),
        ("gemma4-assistant", TABLES[:1], True),
        ("qwen35", (*TABLES, "blk.64.nextn.eh_proj.weight"), False),
        ("llama", TABLES[:1], False),
    ],
)
def test_only_what_fit_cant_see_gets_room(architecture, tensors, is_unseen, tmp_path):
    assert bool(room_flags(drafter(tmp_path / "d.gguf", architecture, tensors), [])) == is_unseen


@pytest.mark.parametrize("self_contained", [False, True])
def test_the_real_server_misses_just_the_drafters_that_get_room(self_contained, llama_server, smol_gguf, tmp_path):
    file = tmp_path / "d.gguf"
    specdec.convert(DEMO, smol_gguf, output=file, self_contained=self_contained)
    room = room_flags(file, [])
    command = [llama_server, "-m", smol_gguf, "-md", file, "--spec-type", "draft-dflash", "-c", "256", *ONE_THREAD]
    with serving([*command, *room, "--log-file", tmp_path / "log"]):
        pass
    assert ("fitting without it" in (tmp_path / "log").read_text(), bool(room)) == (not self_contained,) * 2


def trial(name, gigabytes=None, placement=None, speed=50.0, **settings):
    return Trial(
        id=name,
        method=name.partition("-")[0],
        n_max=0,
        tokens_per_second=speed,
        peak_vram_bytes=gigabytes and int(gigabytes * 1e9),
        placements=[placement] if placement else [],
        settings={key.replace("_", "-"): value for key, value in settings.items()},
    )


@pytest.mark.parametrize(
    ("trials", "note"),
    [
        (
            [trial("none", 8), trial("dflash-2", 9, speed=60), trial("dflash-4", 9.5, speed=70)],
            "from none to dflash-4: GPU memory goes from 8.0 GB to 9.5 GB. "
            "On a full GPU, the difference comes out of the context or of the target's layers.",
        ),
        (
            [trial("none", 11.5, n_cpu_moe=22), trial("dflash-4", 11.2, n_cpu_moe=26, p_min=0.5)],
            "from none to dflash-4: n-cpu-moe goes from 22 to 26; GPU memory goes from 11.5 GB to 11.2 GB.",
        ),
        (
            [trial("none", 11, "40/65 layers"), trial("dflash-4", 11, "31/65 layers")],
            "from none to dflash-4: the target goes from 40/65 layers to 31/65 layers; GPU memory stays 11.0 GB.",
        ),
        (
            [trial("none", None, "40/65 layers"), trial("dflash-4", None, "31/65 layers")],
            "from none to dflash-4: the target goes from 40/65 layers to 31/65 layers.",
        ),
        (
            [trial("none-a", 5, ubatch_size=64), trial("none-b", 6, ubatch_size=512), trial("mtp", 6, ubatch_size=512)],
            "from none-b to mtp: GPU memory stays 6.0 GB.",
        ),
    ],
)
def test_the_note_names_all_that_differs(trials, note):
    assert cost_of_drafting(trials) == [f"What drafting costs, {note}"]


def test_there_is_no_note_without_two_trials_on_a_gpu():
    failed = trial("dflash-4", 12).model_copy(update={"error": "out of memory"})
    for trials in ([trial("none"), trial("dflash-4")], [trial("none", 8), failed], [trial("dflash-4", 9)]):
        assert cost_of_drafting(trials) == []
