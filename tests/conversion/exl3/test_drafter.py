"""convert --to exl3, as far as it goes without a GPU."""

import json
import shutil
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

import specdec
from specdec.errors import ExternalError, InputError, RefusedError
from tests.support.cli import specdec as run
from tests.support.cli import specdec_json
from tests.support.exllama import StandIn, wide_drafter, wide_target
from tests.support.models import DEMO, DEMO_EXL3, forget_what_was_written, zero_the_end

LAYERS = [1, 10, 19, 27]


@pytest.fixture(autouse=True)
def exllama(tmp_path, monkeypatch):
    return StandIn(tmp_path / "site", monkeypatch)


@pytest.fixture(scope="module")
def pair(smol_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    return wide_drafter(folder / "drafter", bos_token_id=151643), wide_target(smol_folder, folder / "target")


def config_of(converted):
    return json.loads(Path(converted.output, "config.json").read_text())


def test_the_folder_has_the_weights_the_targets_tokenizer_and_a_pinned_config(pair, tmp_path):
    drafter, target = pair
    out = tmp_path / "out"
    made = specdec_json("convert", drafter, "-t", target, "--to", "exl3", "-o", out)
    assert (made["output"], made["format"], made["bits"], made["tap_shift"]) == (str(out), "exl3", 4, 0)
    assert (out / "model.safetensors").read_bytes() == (DEMO_EXL3 / "model.safetensors").read_bytes()
    assert (out / "tokenizer.json").read_bytes() == (target / "tokenizer.json").read_bytes()
    config = json.loads((out / "config.json").read_text())
    assert config["dflash_config"] == {"mask_token_id": 16, "target_layer_ids": LAYERS, "tap_shift": 0}
    assert (config["bos_token_id"], config["quantization_config"]["quant_method"]) == (1, "exl3")
    findings = specdec.verify(out, target).findings
    assert [finding for finding in findings if finding.severity in ("error", "warning")] == []


def test_the_recipe_and_the_model_card_name_the_options(pair, tmp_path):
    recipe = tmp_path / "recipe.toml"
    made = specdec.convert(*pair, bits=16, tap_shift=1, output=tmp_path / "out", save_recipe=recipe)
    assert "16bpw" in Path(made.output, "README.md").read_text()
    assert tomllib.loads(recipe.read_text())["convert"] == {"to": "exl3", "bits": 16, "tap_shift": 1}


def test_another_tap_shift_is_not_quantised_again(pair, exllama):
    shifts = [config_of(specdec.convert(*pair, tap_shift=shift))["dflash_config"]["tap_shift"] for shift in (0, 1, 0)]
    assert shifts == [0, 1, 0]
    assert exllama.calls("quantise") == ["0", "1", "2", "3"]


@pytest.mark.parametrize("shift", [0, 1])
def test_a_version_that_always_adds_one_still_reads_the_right_layers(pair, exllama, shift):
    exllama.be("1.1.0")
    own = config_of(specdec.convert(*pair, bits=16, tap_shift=shift))["dflash_config"]
    assert own["tap_shift"] == 1
    assert [layer + 1 for layer in own["target_layer_ids"]] == [layer + shift for layer in LAYERS]


def test_unquantised_output_needs_no_gpu_and_leaves_the_repositorys_code_behind(pair, exllama, tmp_path):
    exllama.be(gpus=0)
    drafter = wide_drafter(tmp_path / "sharded", shards=2, auto_map={"AutoModel": "dflash.Model"})
    (drafter / "dflash.py").write_text("raise SystemExit")
    made = specdec.convert(drafter, pair[1], bits=16)
    assert {"auto_map", "quantization_config"}.isdisjoint(config_of(made))
    assert not list(Path(made.output).glob("*.py"))
    assert made.size_bytes == sum(file.stat().st_size for file in drafter.glob("*.safetensors"))
    assert specdec.verify(made.output, pair[1]).compatible


def test_an_exl3_drafter_keeps_its_weights(pair, exllama):
    made = specdec.convert(DEMO_EXL3, pair[1], tap_shift=1)
    assert Path(made.output, "model.safetensors").read_bytes() == (DEMO_EXL3 / "model.safetensors").read_bytes()
    assert (made.bits, config_of(made)["dflash_config"]["tap_shift"], exllama.calls("quantise")) == (4, 1, [])
    with pytest.raises(InputError, match="quantised already"):
        specdec.convert(DEMO_EXL3, pair[1], bits=3)


def test_a_failed_run_goes_on_from_its_last_module(pair, exllama, tmp_path):
    exllama.be(quantiser="memory")
    with pytest.raises(ExternalError, match="memory ran out"):
        specdec.convert(*pair, bits=4, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    exllama.be()
    events = []
    with specdec.listening(events.append):
        specdec.convert(*pair, bits=4, output=tmp_path / "out")
    assert exllama.calls("quantise") == ["0", "1", "2", "3"]
    assert [event.done for event in events if event.kind == "advance" and "Quantising" in event.message] == [2, 3, 4]


@pytest.mark.parametrize(
    ("fault", "words"), [("refuses", "no such codebook"), ("writes nothing", "wrote nothing"), ("cuts off", "cut off")]
)
def test_the_quantisers_output_is_checked_whatever_its_status(pair, exllama, tmp_path, fault, words):
    exllama.be(quantiser=fault)
    with pytest.raises(ExternalError, match=words):
        specdec.convert(*pair, bits=4, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
WHEEL_END = f"-{PYTHON}-{PYTHON}-{sysconfig.get_platform().replace('-', '_')}.whl"


@pytest.mark.parametrize(
    ("told", "words"),
    [
        ({"gpus": 0}, ["needs a GPU", "--to gguf"]),
        ({"version": "1.0.0"}, ["too old", f"exllamav3-1.6.5+cu128.torch2.9.0{WHEEL_END}"]),
        (
            {"version": "1.4.2+cu128.torch2.9.0", "torch": "2.11.0+cu130", "cuda": "13.0"},
            ["can't run with torch 2.11.0", f"exllamav3-1.4.2+cu132.torch2.11.0{WHEEL_END}"],
        ),
        ({"prebuilt": False}, ["no CUDA toolkit", WHEEL_END]),
        ({"prebuilt": False, "toolkit": "/opt/cuda"}, ["compiles its kernels", "--yes"]),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(pair, exllama, home, told, words):
    exllama.be(**told)
    with pytest.raises(specdec.SpecdecError) as raised:
        specdec.convert(*pair, to="exl3")
    assert [word for word in words if word not in str(raised.value)] == []
    assert not list(home.glob("**/*.safetensors"))


def test_a_python_without_the_extra_is_told_how_to_get_it(pair, monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH")
    venv.create(tmp_path / "bare", symlinks=True)
    with pytest.raises(InputError, match=r"bare/bin/python -m pip install .exllamav3"):
        specdec.convert(*pair, python=tmp_path / "bare" / "bin" / "python")


def test_a_size_that_the_kernels_cannot_take_is_refused(smol_folder):
    with pytest.raises(RefusedError, match="multiple of 128"):
        specdec.convert(DEMO, smol_folder, to="exl3")


@pytest.mark.parametrize(
    "flags", ["--bits 0", "--bits 9", "--bits nan", "--tap-shift 2", "--to gguf --bits 4", "--to exl3 --quant q8_0"]
)
def test_wrong_flags(pair, flags):
    assert run("convert", pair[0], "-t", pair[1], *flags.split()).returncode == 2


def test_only_our_own_folder_is_replaced_and_only_by_force(pair, tmp_path):
    out = Path(specdec.convert(*pair, bits=16, output=tmp_path / "models" / "out").output)
    assert specdec.convert(*pair, bits=16, output=out).output == str(out)
    with pytest.raises(InputError, match="--force"):
        specdec.convert(*pair, bits=4, output=out)
    assert config_of(specdec.convert(*pair, bits=4, output=out, force=True))["quantization_config"]["bits"] == 4
    with pytest.raises(InputError, match="inputs"):
        specdec.convert(out, pair[1], tap_shift=1, output=out, force=True)
    with pytest.raises(InputError, match="did not write it"):
        specdec.convert(*pair, bits=16, output=shutil.copytree(pair[0], tmp_path / "other"), force=True)
    inside = specdec.convert(*pair, bits=16, output=out.parent, force=True).output
    assert sorted(out.parent.iterdir()) == [Path(inside), out]


def test_force_deletes_only_what_specdec_wrote(pair, tmp_path):
    out = tmp_path / "out"
    specdec.convert(wide_drafter(tmp_path / "sharded", shards=2), pair[1], bits=16, output=out)
    (out / "notes.txt").write_text("mine")
    (out / "lora.safetensors").write_text("mine")
    with pytest.raises(InputError, match=r"lora\.safetensors"):
        specdec.convert(*pair, bits=16, output=out, force=True)
    (out / "lora.safetensors").unlink()
    specdec.convert(*pair, bits=16, output=out, force=True)
    assert (out / "notes.txt").read_text() == "mine"
    assert [file.name for file in out.glob("model*")] == ["model.safetensors"]


@pytest.mark.parametrize("is_recorded", [True, False])
def test_damaged_weights_are_not_taken_as_done(pair, tmp_path, home, is_recorded):
    sound, out = (DEMO_EXL3 / "model.safetensors").read_bytes(), tmp_path / "out"
    for output in (None, out):
        zero_the_end(Path(specdec.convert(*pair, bits=4, output=output).output, "model.safetensors"))
        if not is_recorded:
            forget_what_was_written(home)
    assert Path(specdec.convert(*pair, bits=4).output, "model.safetensors").read_bytes() == sound
    with pytest.raises(InputError, match="--force"):
        specdec.convert(*pair, bits=4, output=out)
    specdec.convert(*pair, bits=4, output=out, force=True)
    forget_what_was_written(home)
    assert Path(specdec.convert(*pair, bits=4, output=out).output, "model.safetensors").read_bytes() == sound


def test_an_interrupted_folder_is_no_drafter_and_is_finished_by_a_rerun(pair, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    out = Path(specdec.convert(*pair, bits=16, output=tmp_path / "out").output)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfile", interrupt)
        specdec.convert(DEMO_EXL3, pair[1], output=out, force=True)
    assert "hidden_size" not in (out / "config.json").read_text()
    assert config_of(specdec.convert(DEMO_EXL3, pair[1], output=out))["quantization_config"]["bits"] == 4


def test_a_checkpoint_that_is_known_to_need_a_shift_gets_it(pair, tmp_path):
    known = wide_drafter(tmp_path / "gemma-4-31B-it-DFlash")
    assert [specdec.convert(drafter, pair[1], bits=16).tap_shift for drafter in (pair[0], known)] == [0, 1]
