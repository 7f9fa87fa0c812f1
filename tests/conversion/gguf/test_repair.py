import shlex
import struct

import numpy as np
import pytest
from gguf import GGMLQuantizationType

import specdec
from specdec.commands.repair import repair
from specdec.conversion.gguf.drafter import GgufOptions, require_splittable, write_gguf_drafter
from specdec.conversion.gguf.tensors import OutputTensor
from specdec.conversion.gguf.writer import write_gguf
from specdec.errors import InputError, RefusedError
from specdec.formats.gguf_values import INT32, Value, array, scalar
from specdec.pairing.pairs import open_pair
from tests.support import dialects
from tests.support.cli import specdec as run
from tests.support.cli import specdec_json
from tests.support.findings import checks
from tests.support.models import (
    DEMO,
    SWA,
    edit_json,
    header_of,
    make_drafter,
    rewrite_gguf,
    save_weights,
    tensor_bytes,
    write_json,
)
from tests.support.peer import differences
from tests.support.servers import ONE_THREAD, chat, serving
from tests.support.variants import as_dflash2, copy_of

UNLOADABLE = {
    "no value length": {"dflash.attention.value_length": None},
    "a signed mask token": {"tokenizer.ggml.mask_token_id": Value(INT32, struct.pack("<i", 16))},
    "a signed last token": {"tokenizer.ggml.eos_token_id": Value(INT32, struct.pack("<i", 2))},
    "a 64-bit rope base": {"dflash.rope.freq_base": Value(12, struct.pack("<d", 1e5))},
    "64-bit layer ids": {"dflash.target_layers": array(11, [3, 16, 27])},
    "a pattern of bytes": {"dflash.attention.sliding_window_pattern": array(0, [1, 0])},
    "three rope sections": {"dflash.rope.dimension_sections": array(INT32, [32, 0, 0])},
    "no kind of tokenizer": {"tokenizer.ggml.model": None},
    "no merges": {"tokenizer.ggml.merges": None},
    "the target's MTP key": {"dflash.nextn_predict_layers": scalar(1)},
}


@pytest.fixture
def direct(smol_gguf):
    return specdec.convert(SWA, smol_gguf).output


@pytest.mark.parametrize("dialect", dialects.WRITERS)
def test_each_dialect_is_named_and_repaired_to_a_direct_conversion(direct, smol_gguf, tmp_path, dialect):
    broken = dialects.in_dialect(direct, tmp_path / "fork.gguf", dialect)
    before = broken.read_bytes()
    verification = specdec.verify(broken, smol_gguf)
    assert (verification.dialect, verification.complete) == (dialect, False)
    assert "dialect" in checks(verification)
    assert "llama.cpp" not in verification.loads_in
    repaired = repair(broken, smol_gguf, source=SWA)
    assert differences(repaired.output, direct) == []
    assert header_of(repaired.output).get("dflash.attention.causal", bool) is True
    assert f"dialect: {dialect} → llama.cpp" in repaired.changes
    assert checks(specdec.verify(repaired.output, smol_gguf), "unchecked") == set()
    assert broken.read_bytes() == before


def drafting(server, drafter, target):
    flags = ["--spec-type", "draft-dflash", "-c", "256", "-np", "1", "--fit", "off", *ONE_THREAD]
    with serving([server, "-m", target, "-md", drafter, *flags]) as client:
        timings = chat(client)["timings"]
    return timings["draft_n"], timings["draft_n_accepted"]


@pytest.mark.parametrize("fault", UNLOADABLE)
def test_a_header_that_llama_server_rejects_is_refused_and_repaired(direct, smol_gguf, llama_server, tmp_path, fault):
    broken = dialects.as_strangers(direct, tmp_path / "x.gguf", UNLOADABLE[fault])
    with pytest.raises(AssertionError, match="the server exited"):
        drafting(llama_server, broken, smol_gguf)
    assert checks(specdec.verify(broken, smol_gguf)) == {"header"}
    repaired = repair(broken, smol_gguf)
    assert repaired.changes
    assert differences(repaired.output, direct) == []


def test_norms_in_16_bits_are_widened(direct, smol_gguf, tmp_path):
    header, tensors = header_of(direct), []
    for name, tensor in header.tensors.items():
        data, kind = tensor_bytes(direct, tensor), GGMLQuantizationType[tensor.dtype]
        if "norm" in name:  # exact, since the checkpoint is in bf16
            data, kind = np.frombuffer(data, "<u2")[1::2].tobytes(), GGMLQuantizationType.BF16
        tensors.append(OutputTensor(name, tensor.shape, kind, len(data), [data]))
    write_gguf(tmp_path / "x.gguf", header.values, tensors)
    assert checks(specdec.verify(tmp_path / "x.gguf", smol_gguf)) == {"tensors"}
    assert differences(repair(tmp_path / "x.gguf", smol_gguf).output, direct) == []


@pytest.mark.parametrize(
    ("key", "value", "check"),
    [
        ("block_size", None, "header"),
        ("rope.dimension_count", scalar(32), "rope"),
        ("selector_top_k", scalar(8), "unsupported"),
    ],
)
def test_a_size_that_stops_llama_cpp_needs_the_source(tiny_target, tmp_path, key, value, check):
    original = as_dflash2(make_drafter(tmp_path / "original"))
    sound = specdec.convert(original, tiny_target).output
    broken = dialects.as_strangers(sound, tmp_path / "x.gguf", {f"dflash.{key}": value})
    assert checks(specdec.verify(broken, tiny_target)) == {check}
    with pytest.raises((InputError, RefusedError)):
        repair(broken, tiny_target)
    assert differences(repair(broken, tiny_target, source=original).output, sound) == []


def test_sizes_may_be_listed_for_each_layer(direct, smol_gguf, tmp_path):
    listed = dialects.as_strangers(
        direct, tmp_path / "x.gguf", {"dflash.attention.head_count_kv": array(INT32, [2, 2])}
    )
    assert specdec.verify(listed, smol_gguf, source=SWA).compatible


def test_a_rope_factor_without_a_kind_stays_in_force(direct, smol_gguf, llama_server, tmp_path):
    scaled = dialects.as_strangers(direct, tmp_path / "x.gguf", {"dflash.rope.scaling.factor": scalar(8.0)})
    before, after, plain = (
        drafting(llama_server, file, smol_gguf) for file in (scaled, repair(scaled, smol_gguf).output, direct)
    )
    assert before == after != plain


@pytest.mark.parametrize("mark", ["hyper_connection.count", "attention.kv_lora_rank"])
def test_other_attention_needs_no_pattern_and_keeps_its_keys(direct, smol_gguf, tmp_path, mark):
    own = {mark: scalar(4), "attention.value_length": scalar(48), "nextn_predict_layers": scalar(1)}
    own |= dict.fromkeys(("attention.sliding_window_pattern", "attention.causal", "feed_forward_length"))
    marked = dialects.as_strangers(direct, tmp_path / "x.gguf", {f"dflash.{key}": value for key, value in own.items()})
    file = rewrite_gguf(marked, tmp_path / "y.gguf", rename=lambda name: name.replace("attn_k.", "attn_kv."))
    verification = specdec.verify(file, smol_gguf)
    assert checks(verification) == checks(verification, "warning") == set()
    assert differences(repair(file, smol_gguf).output, file) == []


def test_causality_survives_the_forks_dialect(tiny_target, tmp_path):
    sound = specdec.convert(make_drafter(tmp_path / "original", is_causal=True), tiny_target).output
    for_ik = repair(sound, tiny_target, engine="ik")
    assert checks(for_ik.verification, "warning") == {"causality"}
    assert differences(repair(for_ik.output, tiny_target).output, sound) == []


@pytest.mark.parametrize("kind", ["llama3", "dynamic"])
def test_a_source_whose_rope_cannot_be_written_is_refused(direct, smol_gguf, tmp_path, kind):
    source = copy_of(SWA, tmp_path / "source")
    edit_json(source / "config.json", rope_scaling={"rope_type": kind, "factor": 2})
    with pytest.raises(RefusedError, match="rope scaling") as refusal:
        repair(direct, smol_gguf, source=source)
    assert "specdec repair" not in refusal.value.fix


def test_the_offered_command_mends_the_file(direct, smol_gguf, tmp_path):
    broken = dialects.in_dialect(direct, tmp_path / "it's a fork.gguf", "lucebox Qwen")
    (fix,) = {f.fix for f in specdec.verify(broken, smol_gguf, source=SWA).findings if f.severity == "error"}
    done = run(*shlex.split(fix)[2:], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for change in ("dflash.rope.freq_base: 1e+06 → 100000", "tokenizer: copied", "target_layers: absent → [3, 16, 27]"):
        assert change in done.stdout
    assert run("verify", done.stdout.splitlines()[-1], "--target", smol_gguf, "--source", SWA).returncode == 0


@pytest.mark.parametrize(("dialect", "lacking"), [("lucebox Qwen", "target layers"), ("lucebox Gemma", "layers slide")])
def test_what_only_the_source_has_is_not_guessed(direct, smol_gguf, tmp_path, dialect, lacking):
    broken = dialects.in_dialect(direct, tmp_path / "fork.gguf", dialect)
    fixes = [f.fix for f in specdec.verify(broken, smol_gguf).findings if f.severity == "error"]
    assert fixes
    assert all("--source" in fix for fix in fixes)
    with pytest.raises(InputError, match=f"(?s){lacking}.*--source"):
        repair(broken, smol_gguf, output=tmp_path / "out.gguf")
    assert not (tmp_path / "out.gguf").exists()


def test_a_forks_file_needs_no_source_and_stays_unconfirmed(direct, smol_gguf, tmp_path):
    repaired = repair(dialects.in_dialect(direct, tmp_path / "fork.gguf", "dflash-draft"), smol_gguf)
    assert differences(repaired.output, direct) == ["dflash.rope.dimension_count"]
    assert "dflash.attention.causal: absent → True" in repaired.changes
    assert "source" in checks(repaired.verification, "unchecked")


def test_ik_gets_what_its_own_converter_writes(direct, smol_gguf, tmp_path):
    theirs = dialects.in_dialect(direct, tmp_path / "fork.gguf", "dflash-draft")
    converted = write_gguf_drafter(open_pair(SWA, smol_gguf), GgufOptions(engine="ik_llama.cpp"))
    for ours in (repair(direct, smol_gguf, engine="ik").output, converted):
        # Neither matters to it: it takes the first from the head's size, and has a key of its own for the second.
        assert differences(ours, theirs) == ["dflash-draft.rope.dimension_count", "tokenizer.ggml.mask_token_id"]
        assert specdec.verify(ours, smol_gguf, engine="ik").complete
    assert checks(specdec.verify(direct, smol_gguf, engine="ik")) == {"dialect"}


def test_biases_go_to_the_engine_that_has_a_place_for_them(tiny_target, tmp_path):
    drafter = make_drafter(tmp_path / "drafter", attention_bias=True, tensors={"layers.0.self_attn.q_proj.bias": (64,)})
    assert specdec.verify(drafter, tiny_target).loads_in == ["ik_llama.cpp"]
    for_ik = write_gguf_drafter(open_pair(drafter, tiny_target), GgufOptions(engine="ik_llama.cpp"))
    assert specdec.verify(for_ik, tiny_target, engine="ik").compatible
    with pytest.raises(RefusedError, match="attention biases"):
        repair(for_ik, tiny_target)


def test_what_cannot_be_mended_is_refused(direct, smol_gguf, tiny_target, tmp_path):
    broken = dialects.in_dialect(direct, tmp_path / "fork.gguf", "dflash-draft")
    with pytest.raises(RefusedError, match="another model"):
        repair(broken, tiny_target)
    with pytest.raises(RefusedError, match="no tensors"):
        repair(rewrite_gguf(broken, tmp_path / "empty.gguf", rename=lambda name: None), smol_gguf)
    with pytest.raises(InputError, match="was not made from"):
        repair(broken, smol_gguf, source=DEMO)
    with pytest.raises(InputError, match="inputs"):
        repair(broken, smol_gguf, output=broken, force=True)
    with pytest.raises(InputError, match="specdec convert"):
        repair(SWA, smol_gguf)


def test_unknown_keys_are_kept_and_a_rerun_finds_its_output(direct, smol_gguf, tmp_path):
    extra = {"general.license": scalar("mit"), "dflash.attention.scale": scalar(0.5)}
    file = dialects.as_strangers(direct, tmp_path / "theirs.gguf", extra)
    for _ in range(2):
        values = header_of(repair(file, smol_gguf, output=tmp_path / "out.gguf").output).values
        assert {key: values[key] for key in extra} == extra


def test_a_split_by_tensor_needs_a_self_contained_drafter(direct, smol_gguf):
    for drafter, command in ((SWA, "convert --self-contained"), (direct, "repair .* --self-contained")):
        require_splittable(open_pair(drafter, smol_gguf), "layer")
        with pytest.raises(RefusedError, match=command):
            require_splittable(open_pair(drafter, smol_gguf), "tensor")
    whole = repair(direct, smol_gguf, self_contained=True).output
    require_splittable(open_pair(whole, smol_gguf), "tensor")
    table = tensor_bytes(smol_gguf, header_of(smol_gguf).tensors["token_embd.weight"])
    assert all(tensor_bytes(whole, header_of(whole).tensors[f"{n}.weight"]) == table for n in ("token_embd", "output"))


def test_a_remote_targets_tables_are_read_by_range(hub, tiny_target, tmp_path):
    rng = np.random.default_rng(0)
    shards = {
        "a.safetensors": {"model.embed_tokens.weight": rng.normal(size=(49152, 64)), "model.x": np.zeros(10**6)},
        "b.safetensors": {"model.y": np.zeros(10**6)},
        "c.safetensors": {"lm_head.weight": rng.normal(size=(49152, 64))},
    }
    for file, arrays in shards.items():
        save_weights(tiny_target / file, arrays)
    places = {name: file for file, arrays in shards.items() for name in arrays}
    write_json(tiny_target / "model.safetensors.index.json", {"weight_map": places})
    hub.publish("some/target", tiny_target)
    options = ["--target", "some/target", "--self-contained", "--quant", "bf16"]
    output = specdec_json("convert", make_drafter(tmp_path / "drafter"), *options, env=hub.env)["output"]
    for name, file in (("token_embd.weight", "a.safetensors"), ("output.weight", "c.safetensors")):
        table = tensor_bytes(output, header_of(output).tensors[name])
        assert (tiny_target / file).read_bytes().find(table) > 0
        assert len(table) <= hub.bytes_sent(file) < len(table) + 10**5
    assert hub.bytes_sent("b.safetensors") == 0
