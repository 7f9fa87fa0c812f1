"""MTP heads, Gemma assistants and EAGLE-3 drafters in files of their own, through every command."""

import re
from pathlib import Path

import pytest

import specdec
from specdec.commands.inspect import inspect
from specdec.commands.repair import repair
from specdec.errors import InputError, RefusedError
from specdec.formats.gguf_values import STRING, array, scalar
from specdec.formats.sidecars import SEPARATE_HEADS
from tests.support import servers, sidecars
from tests.support.cli import specdec_json
from tests.support.findings import checks
from tests.support.lettered import TOKENS, lettered_drafter, lettered_target
from tests.support.models import header_of, rewrite_gguf
from tests.support.peer import Converter, differences
from tests.support.serving_build import LLAMA_CPP, ServingBuild

QUICK = {"prompts": ["one", "Two words"], "max_tokens": 40, "passes": 2, "n_max": "3"}


@pytest.fixture
def whole(tmp_path):
    return sidecars.with_head(tmp_path / "whole.gguf")


@pytest.fixture
def headless(whole, tmp_path):
    (tmp_path / "models").mkdir()
    return sidecars.without_head(whole, tmp_path / "models" / "tuned-F32.gguf")


@pytest.fixture
def head(whole, headless):
    return sidecars.head_alone(whole, headless.with_name("mtp-tuned-F32.gguf"))


@pytest.fixture
def stand_in(tmp_path):
    return ServingBuild(tmp_path / "build", LLAMA_CPP.replace("none,", "none,draft-mtp,")).path


@pytest.fixture
def sweep(llama_server):
    def run(drafters, target):
        result = specdec.sweep(drafters, target, server=llama_server, engine_flags=servers.ONE_THREAD, **QUICK)
        assert [trial.error for trial in result.trials] == [None] * len(result.trials)
        return result

    return run


def counts(trial):
    return [(sample.rounds, sample.drafted, sample.accepted, sample.text_digest) for sample in trial.samples]


def test_a_head_that_was_taken_out_drafts_as_it_did_inside(sweep, whole, headless):
    inside = sweep(None, whole).trial("mtp-3")
    result = sweep(specdec.convert(whole, headless).output, headless)
    assert 0.05 < inside.acceptance_rate < 0.9
    assert counts(result.trial("mtp-3")) == counts(inside)
    with servers.serving(specdec.export(result, trial="mtp-3").command) as client:
        assert servers.chat(client)["timings"]["draft_n_accepted"] > 0


def test_a_gemma_assistant_is_swept(sweep, tmp_path):
    result = sweep(sidecars.assistant(tmp_path / "assistant.gguf"), sidecars.gemma(tmp_path / "gemma.gguf"))
    assert 0.1 < result.trial("mtp-3").acceptance_rate < 0.9


def test_every_kind_beside_a_model_is_found_and_swept_together(sweep, head, headless, tmp_path):
    config = {"num_target_layers": 2, "dflash_config": {"mask_token_id": 1, "target_layer_ids": [-1, 0]}}
    original = lettered_drafter(tmp_path / "original", **config)
    specdec.convert(original, headless, output=headless.with_name("dflash-tuned-Q8_0.gguf"))
    sidecars.eagle3(headless.with_name("eagle3-tuned-F32.gguf"))
    sidecars.assistant(headless.with_name("mtp-gemma.gguf"))
    found = specdec.fetch(None, headless).drafters
    assert [drafter.method for drafter in found] == ["dflash", "eagle3", "mtp"]
    result = sweep([drafter.name for drafter in found], headless)
    assert [trial.id for trial in result.trials] == ["none", "dflash-3", "eagle3-3", "mtp-3"]
    assert [result.inputs[trial.drafter_input].file for trial in result.trials[1:]] == [d.name for d in found]
    assert all(sample.drafted for trial in result.trials[1:] for sample in trial.samples)


def test_a_head_equals_the_converters(llama_tree, smol_folder, tmp_path):
    folder, converter = sidecars.qwen_checkpoint(smol_folder, tmp_path / "qwen"), Converter(llama_tree)
    for name, flags in {"whole.gguf": [], "theirs.gguf": ["--mtp"]}.items():
        converter.run(folder, "--outtype", "bf16", "--outfile", tmp_path / name, *flags)
    converter.close()
    ours = specdec.convert(tmp_path / "whole.gguf")
    assert (Path(ours.output).name, ours.quant) == ("mtp-whole.gguf", "bf16")
    assert len(header_of(ours.output).tensors) == 18
    assert differences(ours.output, tmp_path / "theirs.gguf") == []


def test_the_architectures_with_separate_heads_are_the_engines(llama_tree):
    names = dict(re.findall(r'(LLM_ARCH_\w+), +"([^"]+)"', (llama_tree / "src" / "llama-arch.cpp").read_text()))
    made = re.findall(r"case (\w+):\s+return new (\w+)\(", (llama_tree / "src" / "llama-model.cpp").read_text())
    code = "".join(file.read_text() for file in (llama_tree / "src" / "models").glob("*.cpp"))
    assert {names[name] for name, model in made if f"{model}::graph_mtp" in code} == SEPARATE_HEADS


def test_a_head_is_taken_from_the_hub_once_and_replaces_nothing(hub, whole, tmp_path):
    hub.publish("org/m-GGUF", **{"m-F32.gguf": whole.read_bytes()})
    made = [specdec_json("convert", "org/m-GGUF:F32", "-o", tmp_path, env=hub.env)["output"] for _ in range(2)]
    assert made == [str(tmp_path / "mtp-m-F32.gguf")] * 2
    assert differences(made[0], sidecars.head_alone(whole, tmp_path / "expected.gguf")) == []
    for output, options in ((made[0], {}), (whole, {"force": True})):
        before = Path(output).read_bytes()
        with pytest.raises(InputError):
            specdec.convert(whole, output=output, **options)
        assert Path(output).read_bytes() == before


def test_what_convert_can_not_do_with_a_head(whole, head, headless, tmp_path):
    for option in ({"quant": "q8_0"}, {"draft_vocab": 2048}, {"to": "exl3"}, {"save_recipe": tmp_path / "r.toml"}):
        with pytest.raises(InputError, match="does not apply to an MTP head"):
            specdec.convert(whole, **option)
    with pytest.raises(RefusedError, match="can't draft for"):
        specdec.convert(whole, lettered_target(tmp_path / "llama.gguf"))
    with pytest.raises(RefusedError, match="can't take the MTP head out"):
        specdec.convert(rewrite_gguf(whole, tmp_path / "folded.gguf", {"prism.hadamard.version": scalar(1)}))
    for command in (specdec.convert, repair):
        with pytest.raises(InputError, match="runs as it is"):
            command(head, headless)


@pytest.mark.parametrize(
    ("values", "check"),
    [
        ({"qwen35.embedding_length": scalar(128)}, "hidden-size"),
        ({"tokenizer.ggml.tokens": array(STRING, TOKENS[::-1])}, "vocabulary"),
        ({"tokenizer.ggml.tokens": array(STRING, [*TOKENS, "x1"]), "tokenizer.ggml.token_type": None}, "vocabulary"),
    ],
)
def test_a_head_for_another_model_is_refused(whole, head, stand_in, tmp_path, values, check):
    other = sidecars.without_head(whole, tmp_path / "other.gguf", values)
    assert checks(specdec.verify(head, other)) == {check}
    with pytest.raises(RefusedError, match="can't draft for"):
        specdec.sweep(head, other, server=stand_in, **QUICK)


def test_the_other_checks(whole, head, headless, tmp_path):
    def errors(drafter, target=headless, **options):
        return checks(specdec.verify(drafter, target, **options))

    file, gemma = tmp_path / "x.gguf", sidecars.gemma(tmp_path / "gemma.gguf")
    assistant, fitting = sidecars.assistant(tmp_path / "assistant.gguf"), specdec.verify(head, headless, deep=True)
    assert (fitting.verdict, fitting.compatible, fitting.complete) == ("not ruled out", True, False)
    assert errors(head, gemma) == errors(assistant) == {"architecture"}
    assert errors(assistant, sidecars.gemma(file, **{"attention.head_count_kv": [1, 2]})) == {"shared-cache"}
    assert errors(sidecars.head_alone(whole, file, without="hnorm")) == {"tensors"}
    assert errors(rewrite_gguf(head, file, {"tokenizer.ggml.model": scalar("bpe")})) == {"header"}
    assert errors(rewrite_gguf(head, file, {"qwen35.rope.freq_base": scalar(0.0)})) == {"rope"}
    assert errors(sidecars.eagle3(file, target_layers=[0, 1, 3])) == {"layer-ids"}
    assert errors(sidecars.eagle3(file, target_layers=[0, 1])) == {"layer-ids"}
    assert errors(sidecars.eagle3(file, target_hidden_size=32)) == {"hidden-size"}
    assert errors(head, engine="exllamav3") == {"format"}
    assert errors(head, server=ServingBuild(tmp_path / "without-mtp").path) == {"engine"}
    assert errors(rewrite_gguf(assistant, file, {"general.architecture": scalar("gemma4_mtp")})) == {"unsupported"}
    deeper = sidecars.without_head(whole, file, {"qwen35.block_count": scalar(4)})
    assert checks(specdec.verify(head, deeper), "warning") == {"depth"}
    file.write_bytes(head.read_bytes()[:-100])
    assert errors(file) == {"cut-off"}


def test_each_is_known_by_its_content(whole, head, tmp_path):
    files = [head.rename(tmp_path / "1.gguf"), sidecars.assistant(tmp_path / "2"), sidecars.eagle3(tmp_path / "3")]
    assert [(found.role, found.details["kind"], found.details["method"]) for found in map(inspect, files)] == [
        ("drafter", "MTP head", "mtp"),
        ("drafter", "Gemma assistant", "mtp"),
        ("drafter", "EAGLE-3 drafter", "eagle3"),
    ]
    assert inspect(whole.rename(tmp_path / "mtp-whole.gguf")).role == "target"


def test_a_file_in_the_wrong_place_is_sent_to_the_right_one(whole, head, headless, stand_in):
    with pytest.raises(InputError, match="is a drafter, not a target"):
        specdec.sweep(None, head, server=stand_in)
    with pytest.raises(InputError, match="drafts by MTP"):
        specdec.sweep(None, headless, draft_model=head, server=stand_in)
    with pytest.raises(InputError, match="is not a DFlash drafter") as caught:
        specdec.verify(whole, headless)
    assert f"specdec convert {whole}" in caught.value.detail


def test_a_folder_names_its_model_and_its_drafters(head, headless):
    assert specdec.verify(head.parent, head.parent).drafter == head.name
    assert specdec.fetch(head.parent, head.parent).drafter.files == [str(head)]
    eagle3 = sidecars.eagle3(head.with_name("eagle3-tuned-F32.gguf"))
    assert [each.drafter for each in specdec.verify(head.parent, head.parent).files] == [eagle3.name, head.name]


@pytest.mark.parametrize(("methods", "files"), [(None, [True, False]), ("mtp", [True, False]), ("ngram", [True])])
def test_a_named_head_and_the_targets_own(whole, head, stand_in, methods, files):
    result = specdec.sweep(head, whole, methods=methods, server=stand_in, **QUICK)
    assert ["-md" in trial.command for trial in result.trials if trial.method == "mtp"] == files


def test_a_head_of_several_layers_drafts_one_token_with_each(headless, stand_in, tmp_path):
    whole = sidecars.with_head(tmp_path / "chained.gguf", head_layers=2)
    for models in ((None, whole), (sidecars.head_alone(whole, tmp_path / "head.gguf"), headless)):
        with pytest.raises(InputError, match="can't draft 3 tokens"):
            specdec.sweep(*models, server=stand_in, **QUICK)
        result = specdec.sweep(*models, server=stand_in, **QUICK | {"n_max": None})
        assert [trial.n_max for trial in result.trials] == [0, 2]


def test_an_export_names_the_heads_file_or_is_refused(head, headless, stand_in):
    result = specdec.sweep(head, headless, methods="mtp", server=stand_in, **QUICK)
    for server in ("llama-server", "router-ini", "llama-swap", "ollama"):
        assert str(head) in specdec.export(result, server, trial="mtp-3").text
    for server in ("vllm", "sglang", "tabbyapi"):  # they would look for a head in the target
        with pytest.raises(RefusedError):
            specdec.export(result, server, trial="mtp-3")


def test_a_sweep_of_them_is_saved_and_run_as_a_recipe(head, headless, stand_in, tmp_path):
    eagle3, recipe = sidecars.eagle3(tmp_path / "eagle3.gguf"), tmp_path / "recipe.toml"
    (tmp_path / "prompts.txt").write_text("one\ntwo\n")
    options = QUICK | {"prompts": tmp_path / "prompts.txt"}
    specdec.sweep(head, headless, eagle3=eagle3, server=stand_in, save_recipe=recipe, **options)
    assert [t.id for t in specdec.run(recipe, server=stand_in).result.trials] == ["none", "mtp-3", "eagle3-3"]
