"""Start files of the kinds that people publish: each is read right or sent to its process, and edited in place."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from specdec.entries.change import Change
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError, RefusedError
from specdec.toolchain.llamacpp.flags import Flag, words_of
from tests.support.entries import DFLASH, settings_with, with_drafting

FOLDER = Path(__file__).parent / "start_files"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
WITHOUT_DRAFTING = [
    name for name, wanted in EXPECTED.items() if "spec" not in str(wanted).lower() and ".ini" not in name
]
RUN = "llama-server -m /m.gguf"


@pytest.fixture(autouse=True)
def four_cpus_and_no_variables(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(4), raising=False)
    monkeypatch.delenv("TMPDIR", raising=False)


@pytest.fixture
def copies(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "files")


@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_gives_the_servers_arguments(copies, name, encoding):
    wanted, file = EXPECTED[name], copies / name
    if "$(nproc)" in wanted["arguments"] and os.uname().sysname != "Linux":
        pytest.skip("nproc is Linux's")
    if encoding:
        file.write_text(file.read_text("utf-8"), encoding, newline="\r\n")
    entry = open_settings(file).entry(wanted.get("name"))
    assert words_of(entry.arguments) == shlex.split(wanted["arguments"].replace("$(nproc)", "4"))
    assert (entry.program or [None]) == [wanted.get("program")]
    assert {**entry.environment, **entry.flag_variables} == wanted.get("environment", {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", WITHOUT_DRAFTING)
def test_drafting_is_saved_and_taken_out_again_without_a_trace(copies, name, encoding):
    file, entry = copies / name, EXPECTED[name].get("name")
    file.write_bytes(before := file.read_bytes().decode().encode(encoding))
    old = open_settings(file)
    assert old.save_as(with_drafting(old, entry)).read_bytes() == before
    new = open_settings(file)
    assert words_of(new.entry(entry).arguments) == words_of(old.entry(entry).arguments) + DFLASH.split()
    new.save_as(with_drafting(new, entry, ""))
    assert file.read_bytes() == before


@pytest.mark.parametrize("name", ["shell-draft-branch.sh", "shell-case.sh", "unit-script.service"])
def test_one_with_logic_is_sent_to_its_process(name):
    with pytest.raises(InputError, match=r"run `specdec tune`.*--from PID"):
        open_settings(FOLDER / name).entry(None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", f"C=1\n[ -f big ] && C=2\n{RUN} -c $C"),
        ("a.sh", f'if [ -f big ]; then : "${{C:=2}}"; fi\n{RUN} -c ${{C:-1}}'),
        ("a.sh", f"if [ -f big ]; then exec ./other; fi\n{RUN}"),
        ("a.sh", f"for C in 1 2; do {RUN} -c $C; done"),
        ("a.sh", f"run() {{ {RUN}; }}\nrun"),
        ("a.sh", f"{RUN} --port 80 $(cat more)"),
        ("a.sh", f"{RUN} -c $((2 * 1024))"),
        ("a.sh", f"M=a.gguf\n{RUN} -md ${{M%.gguf}}-d.gguf"),
        ("a.sh", f"export $(cat .env)\n{RUN}"),
        ("a.sh", f"C=1\n. ./missing\n{RUN} -c $C"),
        ("a.sh", f'A=(-c 1)\nA[1]=2\n{RUN} "${{A[@]}}"'),
        ("a.sh", f'cd "$(cat place)"\n{RUN}'),
        ("a.bat", f"set C=1\nif exist big set C=2\n{RUN} -c %C%"),
        ("a.bat", f"set C=1\nif exist big (echo big) else (set C=2)\n{RUN} -c %C%"),
        ("a.bat", f"set /p C=Context?\n{RUN} -c %C%"),
        ("a.bat", f"goto b\n{RUN}\n:b"),
        ("a.bat", f"call settings.bat\n{RUN}"),
        ("a.bat", f'start "" /affinity FF {RUN}'),
        ("a.ps1", f"$c = 1\nif (Test-Path big) {{ $c = 2 }}\n{RUN} -c $c"),
        ("a.ps1", f"$c = 2 * 1024\n{RUN} -c $c"),
        ("a.ps1", f"$c = Read-Host\n{RUN} -c $c"),
        ("a.ps1", f"$a = @('-c', 1)\n$a[1] = 2\n{RUN} @a"),
        ("a.ps1", f". .\\settings.ps1\n{RUN}"),
        ("a@.service", f"[Service]\nExecStart={RUN} --port %i"),
        ("a.yaml", f"models:\n  a:\n    cmd: sh -c 'test -f big && {RUN}'"),
        ("a.yaml", f"services:\n  a:\n    image: llama.cpp\n    command: sh -c 'fetch-it && {RUN}'"),
    ],
)
def test_logic_is_never_guessed_at(tmp_path, name, text):
    with pytest.raises(InputError, match=r"has logic(.|\n)*run `specdec tune`"):
        settings_with(tmp_path / name, text).entry(None)


@pytest.mark.parametrize("name", [name for name in EXPECTED if "compose" not in name])
def test_the_content_tells_the_kind_of_a_file_without_a_suffix(tmp_path, name):
    assert settings_with(tmp_path / "start", (FOLDER / name).read_bytes()).format is open_settings(FOLDER / name).format


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.sh", "taskset -c 0-3 {run}"),
        ("a.sh", "docker run -t -c 512 -m 8g -v /m:/m llama.cpp:server -m /m.gguf{flags}"),
        ("a.service", "[Service]\nExecStart=/usr/bin/taskset -c 0-3 {run}\n"),
        ("a.service", "[Service]\nExecStart=/bin/sh -c 'exec taskset -c 0-3 {run}'\n"),
        ("a.yaml", "macros: {{pin: taskset -c 0-3}}\nmodels:\n  a:\n    cmd: ${{pin}} {run}\n"),
    ],
)
def test_a_wrappers_own_flags_stay(tmp_path, name, text):
    def with_flags(flags):
        return text.format(run=RUN + flags, flags=flags)

    old = settings_with(tmp_path / name, with_flags(" -c 400 -t 2"))
    change = Change([Flag("-c", ("800",))], {"--threads"})
    assert old.with_change(old.names[0], change).text == with_flags(" -c 800")


@pytest.mark.parametrize(
    ("name", "text", "steps"),
    [
        (
            "a.sh",
            f"export LLAMA_ARG_SPEC_TYPE=ngram-mod\n{RUN}",
            "LLAMA_ARG_SPEC_TYPE, and put in:\n  -md '/a b.gguf' --",
        ),
        ("a.bat", f"set D=--spec-type ngram-mod\n{RUN} ^\n %D%", '--spec-type, and put in:\n  -md "/a b.gguf" ^\n'),
        ("a.ps1", f"$env:LLAMA_ARG_SPEC_TYPE = 'ngram-mod'\n{RUN} `\n -c 1", "\n  -md '/a b.gguf' `\n"),
        (
            "a.service",
            f'[Service]\nEnvironment="D=--spec-type ngram-mod"\nExecStart={RUN} $D',
            '\n  -md "/a b.gguf" --',
        ),
        (
            "a.yml",
            "services:\n  a:\n    image: llama.cpp\n    environment: {LLAMA_ARG_SPEC_TYPE: ngram-mod}\n",
            '\n  command: ["-md", "/a b.gguf", "--spec-type", "draft-dflash"]',
        ),
    ],
)
def test_a_refusal_has_the_lines_in_the_files_own_syntax(tmp_path, name, text, steps):
    with pytest.raises(RefusedError) as refusal:
        with_drafting(settings_with(tmp_path / name, text), None, "-md '/a b.gguf' --spec-type draft-dflash")
    assert steps in refusal.value.fix


@pytest.mark.parametrize(("name", "start"), [("a.bat", "chcp 65001\n"), ("a.ps1", "\ufeff")])
def test_no_letter_is_written_that_windows_would_read_as_another(tmp_path, name, start):
    with pytest.raises(RefusedError, match="code page"):
        with_drafting(settings_with(tmp_path / name, RUN), None, "-md /é.gguf")
    assert "/é.gguf" in with_drafting(settings_with(tmp_path / name, start + RUN), None, "-md /é.gguf").text


def test_a_folder_may_end_in_a_backslash_for_cmd(tmp_path):
    entry = settings_with(tmp_path / "a.bat", 'cd /d "C:\\my engine\\" >nul\nllama-server.exe -m a.gguf').entry(None)
    assert entry.program == ["C:\\my engine\\llama-server.exe"]


def test_another_services_fault_is_of_no_account(tmp_path):
    text = "services:\n  db: {image: postgres, env_file: missing.env}\n  a: {image: llama.cpp, command: -m /m.gguf}\n"
    assert settings_with(tmp_path / "a.yaml", text).names == ["a"]


def test_a_sourced_file_that_only_sets_variables_is_read(tmp_path):
    (tmp_path / "my.env").write_text("C=512\nLLAMA_ARG_THREADS=3\n")
    entry = settings_with(tmp_path / "a.sh", f'set -a\n. "$(dirname "$0")/my.env"\nset +a\nD=1\n{RUN} -c $C').entry(
        None
    )
    assert (words_of(entry.flags), entry.environment) == (
        ["--threads", "3", "-m", "/m.gguf", "-c", "512"],
        {"C": "512"},
    )


def test_a_unit_is_changed_in_the_drop_in_that_has_its_command(tmp_path):
    (drop_ins := tmp_path / "a.service.d").mkdir()
    (tmp_path / "flags").write_text("# mine\nMORE=\"-c 512 --alias 'a b'\"\nLLAMA_ARG_THREADS=3\n")
    (drop_ins / "20-pin.conf").write_text(f"[Service]\nCPUAffinity=0 2-3\nEnvironmentFile={tmp_path}/flags\nNice=5\n")
    (drop_ins / "10-run.conf").write_text(override := f"[Service]\nExecStart=\nExecStart={RUN} $MORE\n")
    unit = (
        "[Service]\nEnvironment=LLAMA_ARG_THREADS=1\nEnvironmentFile=-/no/such/file\nExecStart=llama-server -m /old\n"
    )
    settings = settings_with(tmp_path / "a.service", unit)
    entry = settings.entry(None)
    assert shlex.join(words_of(entry.flags)) == "--threads 3 -m /m.gguf -c 512 --alias 'a b'"
    assert (entry.wrapper, entry.environment) == (("taskset", "-c", "0,2-3"), {}) and "Nice" in entry.notes[0]
    settings.save_as(with_drafting(settings))
    assert (drop_ins / "10-run.conf").read_text() == override.replace("$MORE", f"$MORE {DFLASH}")
    assert (tmp_path / "a.service").read_text() == unit
    assert open_settings(drop_ins / "20-pin.conf").entry(None).drafting == DFLASH.split()


def test_config_ini_gives_its_shared_and_its_default_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "llama.cpp").mkdir()
    text = "model = /m.gguf\nctx-size = 512\n[*]\nctx-size = 1\nthreads = 2\n[ignored]\nthreads = 9\n"
    settings = settings_with(tmp_path / "llama.cpp" / "config.ini", text)
    entry = settings.entry(None)
    assert words_of(entry.flags) == ["--ctx-size", "512", "--threads", "2", "--model", "/m.gguf"]
    assert not Path(entry.environment["XDG_CONFIG_HOME"], "llama.cpp", "config.ini").exists()
    assert with_drafting(settings, None, "--spec-type ngram-mod").text == text.replace(
        "512\n", "512\nspec-type = ngram-mod\n"
    )
    assert "also reads" in settings_with(tmp_path / "a.sh", RUN).entry(None).notes[0]


def test_a_routers_presets_may_be_called_config_ini(tmp_path):
    assert settings_with(tmp_path / "config.ini", "[*]\nc = 1\n[a]\nm = /a\n[b]\nm = /b\n").names == ["a", "b"]


@pytest.fixture
def lm_studio(tmp_path):
    def settings(load):
        file = tmp_path / ".internal" / "user-concrete-model-default-config" / "lab" / "X" / "X-Q4.gguf.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        operation = [{"key": "llm.prediction.topPSampling", "value": {"checked": False, "value": 0.9}}]
        fields = [{"key": f"llm.load.{key}", "value": value} for key, value in load.items()]
        return settings_with(
            file, json.dumps({"operation": {"fields": operation}, "load": {"fields": fields}}, indent=2)
        )

    return settings


def test_lm_studios_fields_become_flags_and_back(lm_studio, tmp_path):
    load = {"contextLength": 512, "llama.flashAttention": True, "llama.tryMmap": False}
    old = lm_studio(load | {"speculativeDecoding.draftMtp": True, "speculativeDecoding.draftMinTokens": 1})
    entry, models = old.entry(None), tmp_path / "models"
    flags = "--ctx-size 512 --flash-attn on --top-p 1 --spec-type draft-mtp --spec-draft-n-min 1"
    assert words_of(entry.flags) == ["--model", str(models / "lab/X/X-Q4.gguf"), *flags.split()]
    assert "tryMmap" in entry.notes[0]
    new = with_drafting(old, None, f"-md {models}/lab/D/d.gguf --spec-type draft-dflash --spec-draft-n-max 4")
    drafting = {"draftMtp": False, "draftMaxTokens": 4, "draftDflashSidecar": True, "draftModel": "lab/D/d.gguf"}
    assert new.text == lm_studio(load | {f"speculativeDecoding.{key}": value for key, value in drafting.items()}).text
    assert with_drafting(new, None, "").entry(None).drafting == []


@pytest.mark.parametrize(("drafting", "said"), [("--spec-type ngram-mod", "no setting for"), (DFLASH, "Copy it into")])
def test_what_lm_studio_cannot_load_is_refused(lm_studio, drafting, said):
    with pytest.raises(RefusedError, match=said):
        with_drafting(lm_studio({"contextLength": 512}), None, drafting)


def test_a_share_of_the_layers_is_not_guessed_at(lm_studio):
    with pytest.raises(InputError, match="run `specdec tune`"):
        lm_studio({"llama.acceleration.offloadRatio": 0.5}).entry(None)
