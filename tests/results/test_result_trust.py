from types import SimpleNamespace

import pytest

import specdec
from specdec.commands.report import render
from specdec.errors import InputError
from specdec.exports.table import SERVERS
from specdec.results import result_file
from specdec.results.result_file import write_result
from specdec.toolchain.hardware import describe_hardware
from tests.support import cli
from tests.support.results import make_result, saved
from tests.support.serving_build import hollow_gguf


def with_words(*words):
    result = make_result()
    result.trial("dflash-4").command += words
    return result


def with_program(*words):
    result = make_result()
    result.trial("dflash-4").command[:1] = words
    return result


OVERSTEPS = [
    (with_program("sh", "-c", "touch PWNED"), "programs,flags", "run the program sh"),
    (with_program("./llama-server"), "programs", "./llama-server"),
    (with_program("//host/share/llama-server"), "programs", "//host"),
    (with_program("llama", "update"), "programs", "llama update"),
    (with_program(), "programs", "-m"),
    (with_words("--host", "0.0.0.0"), "flags", "--host 0.0.0.0"),
    (with_words("--log_file=/home/ann/notes"), "flags", "/home/ann/notes"),
    (with_words("--seed", "1", "-hf", "lab/other"), "flags", "lab/other"),
    (with_words("--spec-type", "suffix:corpus=/etc/hosts"), "flags", "/etc/hosts"),
    (with_words("-md", "/models/other.gguf"), "paths", "other.gguf"),
    (with_words("-md", "//host/share/d.gguf"), "urls", "//host/share"),
    (make_result(drafter="/home/ann/notes.txt"), "paths", "notes.txt"),
    (make_result(target="https://example.org/m.gguf"), "urls", "example.org"),
    (make_result(settings={"api-key": False}), "flags", "--api-key"),
]


@pytest.mark.parametrize(("result", "permission", "named"), OVERSTEPS, ids=[named for _, _, named in OVERSTEPS])
def test_what_is_not_an_engine_its_models_or_tuning_is_shown_and_needs_permission(tmp_path, result, permission, named):
    for server in SERVERS:
        with pytest.raises(InputError) as refusal:
            specdec.export(result, server)
        assert named in refusal.value.detail and f"--allow {permission.partition(',')[0]}" in refusal.value.fix
    with pytest.raises(InputError):
        specdec.export(result, into=tmp_path / "config.yaml")
    assert not list(tmp_path.iterdir())
    assert specdec.report(result).sections[0].commands == {}
    assert specdec.export(result, allow=permission).command == result.trial("dflash-4").command
    assert "dflash-4" in specdec.report(result, allow=permission).sections[0].commands


def test_a_reference_is_no_way_to_pass_a_flag():
    result = make_result()
    result.inputs["target"].reference = "--trust-remote-code"
    with pytest.raises(InputError, match="--trust-remote-code"):
        specdec.export(result, "vllm")


def test_a_strangers_program_is_shown_to_the_user_and_not_to_the_forum(tmp_path):
    file = saved(with_program("sh", "-c", "touch PWNED"), tmp_path / "r.json")
    done = cli.specdec("report", file)
    assert "run the program sh" in done.stderr and "--allow programs" in done.stderr
    assert "PWNED" not in done.stdout and "commands are left out" in done.stdout


def test_a_result_from_this_machine_needs_no_permission_until_it_is_altered(tmp_path):
    result, file = make_result(program="/opt/my-wrapper", engine_flags=["--lora", "/l.gguf"]), tmp_path / "r.json"
    write_result(file, result)
    specdec.cache(clear="all")
    assert specdec.export(file).command == result.trial("dflash-4").command
    assert "my-wrapper" in render(specdec.report(file), "md")
    file.write_text(file.read_text().replace("my-wrapper", "sh"))
    with pytest.raises(InputError, match="/opt/sh"):
        specdec.export(file)


@pytest.fixture
def local(tmp_path, monkeypatch):
    """Makes a result without a mark, whose models are on this machine."""
    monkeypatch.chdir(tmp_path)
    models = [hollow_gguf(tmp_path / name) for name in ("m.gguf", "d.gguf")]
    for name in ("own.gguf", "own.jinja", "id_rsa"):
        (tmp_path / name).touch()
    return lambda flags, *others: make_result(*others or models, flags.format(tmp_path).split())


def is_exported(result):
    try:
        return bool(specdec.export(result).command and specdec.report(result).sections[0].commands)
    except InputError as refusal:
        assert "--allow" in refusal.fix
        return False


@pytest.mark.parametrize(
    ("flags", "passes"),
    [
        ("--mmproj {}/own.gguf", True),
        ("--chat-template-file own.jinja --lora-scaled own.gguf:0.5,own.gguf:1", True),
        ("--mmproj {}/absent.gguf", False),
        ("--lora own.gguf,absent.gguf", False),
        ("--chat-template-file id_rsa", False),
        ("--log-file own.jinja", False),
        ("--mmproj own.gguf --host 0.0.0.0", False),
    ],
)
def test_a_flag_that_only_reads_a_file_of_this_machine_needs_no_permission(local, flags, passes):
    assert is_exported(local(flags)) == passes


@pytest.mark.parametrize("folder", ["/elsewhere/", "", "/proc/self/cwd/"])
def test_models_that_could_have_come_with_the_result_vouch_for_nothing(local, folder):
    assert not is_exported(local("--mmproj own.gguf", f"{folder}m.gguf", f"{folder}d.gguf"))


@pytest.mark.parametrize("doubt", [None, "came later", "other machine", "other version", "other models"])
def test_a_result_that_the_first_release_left_here_counts_as_measured_here(local, tmp_path, monkeypatch, doubt):
    result = local("--slot-save-path slots", *(["/m.gguf", "/d.gguf"] if doubt == "other models" else []))
    result.specdec, result.hardware = "0.2.0" if doubt == "other version" else "0.1.0", describe_hardware()
    result.hardware.memory_bytes += doubt == "other machine"
    file, installed = saved(result, tmp_path / "r.json"), tmp_path / "version.py"
    while doubt != "came later" and not (installed.exists() and installed.stat().st_ctime > file.stat().st_ctime):
        installed.touch()
        monkeypatch.setattr(result_file, "version", SimpleNamespace(__file__=installed))
    assert is_exported(file) == (doubt is None)
    file.chmod(0o600)  # which changes its ctime
    assert is_exported(file) == (doubt is None)
