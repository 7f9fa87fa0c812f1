"""Room for a drafter on a full GPU, and the note on what drafting costs there."""

import re
from dataclasses import replace

import pytest
from gguf import GGMLQuantizationType

import specdec
from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.engines.llamacpp.room import Room, cost_of_drafting, costs_of_placement
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.protocol import Setting
from specdec.entries.entry import Entry
from specdec.formats.gguf_values import BOOL, STRING, array, scalar
from specdec.results.result import Trial
from specdec.toolchain.llamacpp import diagnosis
from specdec.toolchain.llamacpp.binary import Binary
from specdec.toolchain.llamacpp.diagnosis import Memory
from specdec.toolchain.llamacpp.flags import parse_flags, values_of
from tests.support.fake_builds import CURRENT, GPU_LISTING, fake_build
from tests.support.models import DEMO, SWA, header_of, make_drafter
from tests.support.paced_build import paced_build
from tests.support.servers import ONE_THREAD, serving
from tests.support.serving_build import hollow_gguf

MIB = 2**20
TABLES = ("token_embd.weight", "output.weight")
CACHED = ("blk.0.attn_k.weight", "blk.0.attn_v.weight")
FITTING = "--fit-target MiB\n--spec-draft-n-ubatch N\n"
FULL = Memory({"CUDA0": -900}, context=32768, slots=4, is_unified=True)
PLENTIFUL = replace(FULL, spare_mib={"CUDA0": 70_000})
SMALL_BATCH = "--spec-draft-n-ubatch 64"
SHARE = 2 + 32 + 1 + 4 + 32  # weights, cache, logits, mask and graphs at that batch; MiB, rounded up
PLAIN, NGRAMS, MTP = Setting("none", "none", 0), Setting("ngram-8", "ngram", 8), Setting("mtp-4", "mtp", 4)
# As an H100 logged them, for a hybrid at n-max 15, for a context that was cut, and for two devices.
HYBRID_LOG = """
I common_params_fit_impl: will leave 72728 >= 1024 MiB of free device memory, no changes needed
I llama_prepare_model_devices: using device CUDA0 (NVIDIA H100 80GB HBM3) (0000:00:06.0) - 80552 MiB free
I print_info: arch                  = qwen35
I llama_context: n_seq_max             = 4
I llama_context: n_ctx                 = 40960
I llama_context: kv_unified            = true
I llama_memory_recurrent: size = 3618.00 MiB (     4 cells,  36 layers,  4 seqs 15 rs_seq), R (f32):  162.00 MiB
"""
CUT_LOG = """
I common_params_fit_impl: cannot meet free memory target of 75000 MiB, need to reduce device memory by 2701 MiB
I llama_prepare_model_devices: using device CUDA0 (NVIDIA H100 80GB HBM3) (0000:00:06.0) - 80552 MiB free
I llama_context: n_ctx                 = 21760
"""
TWO_LOG = """
I fit_impl:   - CUDA0 (NVIDIA H100 80GB HBM3 (dev p0/v0)):  40539 total,   4432 used,  35842 free vs. target of  36500
I fit_impl:   - CUDA1 (NVIDIA H100 80GB HBM3 (dev p0/v1)):  40539 total,   4283 used,  35991 free vs. target of  36500
"""


def drafter(path, architecture="dflash", tensors=CACHED, **more):
    """A tensor is 1 MiB. With CACHED, a token takes 1 KiB of cache; a batch of 512 has 2 MiB of logits."""
    values = {"general.architecture": scalar(architecture), "tokenizer.ggml.tokens": array(STRING, ["t"] * 1024)}
    weights = [OutputTensor(name, (256, 1024), GGMLQuantizationType.F32, MIB, [bytes(MIB)]) for name in tensors]
    write_gguf(path, values | more, weights)
    return Setting("dflash-4", "dflash", 4, path)


@pytest.fixture
def dflash(tmp_path):
    return drafter(tmp_path / "d.gguf")


@pytest.fixture
def room(tmp_path):
    binary = Binary(fake_build(tmp_path / "build", CURRENT + FITTING + GPU_LISTING), "test")
    return Room(hollow_gguf(tmp_path / "target.gguf", has_mtp=True), binary, FULL)


def fitted(room, setting, words="", **changes):
    return " ".join(replace(room, **changes).with_room(setting, words.split()))


@pytest.mark.parametrize(
    ("log", "memory"),
    [
        (HYBRID_LOG, Memory({"CUDA0": 71704}, 40960, 4, True, 226.125, 15)),
        (HYBRID_LOG.replace("qwen35", "jamba"), Memory({"CUDA0": 71704}, 40960, 4, True)),
        (CUT_LOG, Memory({"CUDA0": -2701}, 21760)),
        (TWO_LOG, Memory({"CUDA0": -658, "CUDA1": -509})),
        ("", Memory()),
    ],
)
def test_the_first_start_tells_what_memory_is_left(log, memory):
    assert diagnosis.memory(log) == memory


def test_on_a_full_gpu_the_context_is_kept_and_the_cache_is_counted_at_it(room, dflash):
    assert fitted(room, dflash) == f"--ctx-size 32768 {SMALL_BATCH} --fit-target {1024 + SHARE}"


@pytest.mark.parametrize(("fits", "taken"), [({"fit": "on"}, SHARE), ({}, 0)])
def test_a_drafter_takes_its_room_from_a_fitted_cache_of_experts_but_not_from_one_that_is_varied(
    room, dflash, fits, taken
):
    options, words = {**fits, "cpu-moe": True, "moe-cache-mib": 7936}, "--cpu-moe --moe-cache-mib 7936"
    for setting, size in ((dflash, 7936 - taken), (PLAIN, 7936), (NGRAMS, 7936)):
        command = fitted(room, replace(setting, options=options), words)
        assert re.findall(r"--moe-cache-mib (\d+)", command) == [str(size)]
        assert "--fit-target" not in command


@pytest.mark.parametrize(
    ("words", "mib"),
    [
        ("-c 32768", 2 + 32 + 4 + 32 + 32),
        ("-c 65536", 2 + 64 + 4 + 64 + 32),
        ("-ub 2048", 2 + 32 + 16 + 128 + 32),
        (f"-ub 2048 {SMALL_BATCH}", SHARE),
        (f"{SMALL_BATCH} -fa off", SHARE - 4 + 256),
        (f"{SMALL_BATCH} -nkvo", SHARE - 32),
    ],
)
def test_a_drafter_takes_weights_cache_and_working_memory(room, dflash, words, mib):
    assert room.drafter_mib(dflash, values_of(parse_flags(words.split()))) == mib


def test_the_target_keeps_a_batch_of_features_for_a_block_drafter(room, dflash, tmp_path):
    reading = drafter(tmp_path / "reading.gguf", tensors=(*CACHED, "fc.weight"))
    assert room.drafter_mib(reading, {}) - room.drafter_mib(dflash, {}) == 1 + 2048 * 1024 * 4 // MIB


@pytest.mark.parametrize(
    ("is_unified", "values", "cache_mib"), [(True, {}, 9), (False, {}, 12), (True, {"--swa-full": ""}, 32)]
)
def test_sliding_layers_are_counted_by_their_window(room, dflash, is_unified, values, cache_mib, tmp_path):
    keys = {
        "dflash.attention.sliding_window": scalar(2048),
        "dflash.attention.sliding_window_pattern": array(BOOL, [1]),
    }
    sliding, values = drafter(tmp_path / "sliding.gguf", **keys), values | {"--ubatch-size": "1024"}
    room = replace(room, memory=replace(FULL, is_unified=is_unified))
    assert room.drafter_mib(sliding, values) == room.drafter_mib(dflash, values) - 32 + cache_mib


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("-fitt 256", f"--fit-target 256,{256 + SHARE}"),
        ("--fit-target 256/2048", f"--fit-target 256,{2048 + SHARE}"),
    ],
)
def test_only_the_device_that_gets_the_drafter_gives_room(room, dflash, words, ending):
    memory = replace(FULL, spare_mib={"CUDA0": 0, "CUDA1": 0})
    expected = f"--ctx-size 32768 {SMALL_BATCH} --spec-draft-device CUDA1 {ending}"
    assert fitted(room, dflash, words, memory=memory) == expected
    assert fitted(room, dflash, "-devd CUDA0", memory=memory).endswith(f"64 --fit-target {1024 + SHARE},1024")


def test_the_small_batch_holds_the_blocks_of_all_slots(room, dflash):
    assert "--spec-draft-n-ubatch 128 " in fitted(room, replace(dflash, n_max=15), "-np 8")
    assert "--spec-draft-n-ubatch" not in fitted(room, dflash, "-ub 32")


def test_with_plenty_of_memory_nothing_is_added(room, dflash):
    for setting in (dflash, MTP, NGRAMS):
        assert fitted(room, setting, "-fitt 512", memory=PLENTIFUL) == "-fitt 512"


def test_plenty_is_not_assumed_of_a_start_that_was_not_seen(room, dflash):
    varied = replace(dflash, options={"ctx-size": 32768})
    assert fitted(room, varied, "-c 32768", memory=PLENTIFUL).endswith(f"--fit-target {1024 + SHARE}")
    assert fitted(room, dflash, "-c 32768", memory=Memory()).endswith(f"--fit-target {1024 + SHARE}")
    assert fitted(room, replace(dflash, options={"p-min": 0.5}), memory=PLENTIFUL) == ""


def test_drafting_that_fit_counts_keeps_the_context_too(room, tmp_path):
    model = replace(drafter(tmp_path / "small.gguf", "llama"), method="draft")
    assert [fitted(room, setting) for setting in (model, MTP, NGRAMS)] == ["--ctx-size 32768"] * 3
    assert fitted(room, PLAIN) == ""


@pytest.mark.parametrize("words", ["--fit off", "-fit 0", "-sm tensor"])
def test_no_room_is_left_without_fitting(room, dflash, words):
    assert fitted(room, dflash, words) == words


@pytest.mark.parametrize("words", ["-c 512 -ngld 0", "-c 512 -devd none"])
def test_a_drafter_on_the_cpu_gets_room_for_its_work_on_the_targets_head(room, dflash, words):
    """Without it, a server with a margin of 256 MiB died at its first prompt."""
    assert fitted(room, dflash, words) == f"{words} {SMALL_BATCH} --fit-target {1024 + 1 + 32}"


@pytest.mark.parametrize("words", ["-ngl 99", "-ncmoe 20", "-ts 1,1"])
def test_a_margin_that_would_move_nothing_is_not_raised(room, dflash, words):
    assert fitted(room, dflash, words) == f"{words} --ctx-size 32768 {SMALL_BATCH}"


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
def test_only_what_fit_cant_see_gets_room(room, architecture, tensors, is_unseen, tmp_path):
    setting = drafter(tmp_path / "d.gguf", architecture, (*tensors, *CACHED))
    assert (room.drafter_mib(setting, {}, only_unseen=True) > 32) == is_unseen


@pytest.mark.parametrize("own", [1024, 300, 4096])
def test_a_retuned_entry_gets_no_second_share(room, dflash, own, tmp_path):
    applied, words = replace(room, present=dflash, present_flags=SMALL_BATCH.split()), f"-c 32768 -fitt {own + SHARE}"
    assert fitted(applied, replace(dflash, n_max=7), words) == f"{words} {SMALL_BATCH}"
    larger = drafter(tmp_path / "larger.gguf", tensors=(*CACHED, "blk.0.ffn_up.weight"))
    assert fitted(applied, larger, words) == f"-c 32768 {SMALL_BATCH} --fit-target {own + SHARE + 1}"


def test_a_share_is_given_back_only_if_it_is_known_to_be_one(room, dflash):
    applied = replace(room, present=dflash, present_flags=SMALL_BATCH.split())
    for setting in (PLAIN, NGRAMS, MTP):
        assert fitted(applied, setting, f"-c 32768 -fitt {1024 + SHARE}") == "-c 32768"
        assert fitted(applied, setting, "-c 32768 -fitt 4096") == "-c 32768 -fitt 4096"


@pytest.mark.parametrize(("spare", "snapshots", "longest"), [(9000, 0, 15), (2000, 0, 9), (2000, 3, 12), (-500, 0, 4)])
def test_a_hybrid_drafts_as_long_as_its_states_fit(room, dflash, spare, snapshots, longest):
    room = replace(room, memory=replace(FULL, spare_mib={"CUDA0": spare}, state_mib=200, snapshots=snapshots))
    assert room.longest_draft(replace(dflash, n_max=15), []) == longest
    assert room.longest_draft(replace(NGRAMS, n_max=15), []) == 15


def test_states_count_against_plenty(room):
    memory = replace(FULL, spare_mib={"CUDA0": 2500}, state_mib=200)
    assert [fitted(room, replace(MTP, n_max=n), memory=memory) for n in (2, 8)] == ["", "--ctx-size 32768"]


def test_tune_names_the_lengths_that_do_not_fit_and_never_starts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnosis, "memory", lambda log: replace(FULL, state_mib=600))
    build, model = paced_build(tmp_path / "build"), hollow_gguf(tmp_path / "model.gguf")
    tuned = specdec.tune(model, drafter=[make_drafter(tmp_path / "d", vocab_size=32)], server=build.path)
    lengths = {values_of(parse_flags(start)).get("--spec-draft-n-max") for start in build.starts() if "-md" in start}
    assert max(map(int, lengths)) == 4
    assert any("dflash above n-max 4, since each drafted token takes 600 MiB" in str(each) for each in tuned.untried)


@pytest.mark.parametrize(("original", "self_contained"), [(DEMO, False), (DEMO, True), (SWA, False)])
def test_the_real_server_takes_what_is_counted(original, self_contained, llama_server, smol_gguf, tmp_path):
    file, words = tmp_path / "d.gguf", ["-c", "8192", "-np", "2", *SMALL_BATCH.split()]
    specdec.convert(original, smol_gguf, output=file, self_contained=self_contained)
    command = [llama_server, "-m", smol_gguf, "-md", file, "--spec-type", "draft-dflash", *words, *ONE_THREAD]
    with serving([*command, "--no-repack", "-lv", "4", "--log-file", tmp_path / "log"]):
        pass
    log, setting = (tmp_path / "log").read_text(), Setting("dflash-3", "dflash", 3, file)
    room, values = Room(smol_gguf, Binary(llama_server, "test"), diagnosis.memory(log)), values_of(parse_flags(words))
    buffers = re.findall(r"(KV|compute|layer input) buffer size = +([\d.]+)", log.partition("loading draft model")[2])
    caches = sum(float(size) for kind, size in buffers if kind == "KV")
    uncached = room.drafter_mib(setting, values | {"--no-kv-offload": ""})
    assert room.drafter_mib(setting, values) - uncached == pytest.approx(caches, abs=1)
    weights = sum(tensor.size for name, tensor in header_of(file).tensors.items() if name != TABLES[0]) / MIB
    working = sum(max(float(size) for kind, size in buffers if kind == name) for name in ("compute", "layer input"))
    assert uncached - weights - 32 == pytest.approx(working, rel=0.2)
    is_unseen = room.drafter_mib(setting, values, only_unseen=True) == room.drafter_mib(setting, values)
    assert ("fitting without it" in log, is_unseen) == (not self_contained,) * 2


def test_the_real_server_keeps_a_fitted_context_when_it_drafts(llama_server, smol_gguf, tmp_path):
    def server(margin):
        words = [*ONE_THREAD, "--no-repack", "--fit-target", str(margin)]
        return LlamaServer(Binary(llama_server, "test"), smol_gguf, words, 0, entry=Entry(None, parse_flags(words)))

    roomy, file = server(1024), tmp_path / "d.gguf"
    whole = roomy.inspect().context
    tight = server(1024 + roomy.room.memory.spare_mib[diagnosis.HOST] + 20)
    cut = tight.inspect().context
    specdec.convert(DEMO, smol_gguf, output=file, self_contained=True)
    setting = Setting("dflash-3", "dflash", 3, file)
    with tight.start(setting) as session:
        assert session.served.context == cut < whole
    assert roomy.command(setting)[-2:] == ["--fit-target", "1024"]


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
            "On a full GPU, the difference comes out of the margin or of the target's layers.",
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


def test_pinning_and_a_fitted_cache_each_say_what_they_cost():
    assert not [*costs_of_placement([trial("none", moe_cache_mib=4000)])]
    pinning, cache = costs_of_placement([trial("none", fit="on", load_mode="none", moe_cache_mib=7936)])
    assert ("starts more slowly" in pinning, "Lower it" in cache) == (True, True)
