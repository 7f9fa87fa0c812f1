"""An entry is read as its server would run it."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import specdec
from specdec.engines.llamacpp.flags import check_user_flags
from specdec.engines.options import parse_options
from specdec.entries.entry import entry_of
from specdec.entries.flag_keys import flag_of_key, on_command_line
from specdec.entries.isolation import isolated
from specdec.entries.settings_file import open_settings
from specdec.errors import InputError
from specdec.search.entry_options import with_entry
from specdec.sources.resolve import open_source
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, usual_name
from tests.support.hub import use_in_process

SWAP = """\
macros:
  server: /opt/llama serve --port ${PORT} --host 0.0.0.0
  context: 8192
models:
  other:
    cmd: docker start image -m x.gguf
  daily:
    macros: {slots: 2}
    env: ["CUDA_VISIBLE_DEVICES=${env.GPU}", "LLAMA_ARG_N_PARALLEL=${slots}", "LLAMA_ARG_JINJA=0", "LLAMA_API_KEY=pw"]
    cmd: |
      ${server}
      # -c 1
      -m target.gguf -c ${context} --temp 0.6
      --spec-type ngram-mod --spec-ngram-mod-n-max 32
"""
INI = """\
version = 1
[*]
c = 4096
np = 2
jinja = off
spec-type = ngram-mod
[daily]
m = target.gguf  ; the small one
ctx-size = 8192
temp = 0.6
mlock = false
load-on-startup = true
spec-ngram-mod-n-max = 32
"""
SCRIPT = """\
#!/bin/bash
set -euo pipefail
cd "$(dirname "$0")"
export CUDA_VISIBLE_DEVICES=$GPU  # the fast one
SLOTS="--parallel 2 --no-jinja"
exec /opt/llama serve $SLOTS \\
    -m "${MODEL:-target.gguf}" -c 8192 --temp 0.6 --api-key "$(cat key | head -1)" \\
    --spec-type ngram-mod --spec-ngram-mod-n-max 32 "$@" 2>&1 | tee server.log
"""


@pytest.fixture
def read(tmp_path, gguf_target):
    def setup_of(text, name=None, file="settings", encoding="utf-8"):
        (tmp_path / file).write_bytes(text.encode(encoding))
        entry, events = open_settings(tmp_path / file).entry(name), []
        with specdec.listening(events.append), with_entry(parse_options(), entry) as options:
            return SimpleNamespace(
                program=next(iter(options.servers), None),
                model=options.target,
                flags=tuple(options.engine_flags),
                drafting=tuple(options.entry.drafting),
                environment=options.entry.environment,
                notes=[event.message for event in events if event.kind == "note"],
            )

    return setup_of


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (SWAP, "--parallel 2 --no-jinja -c 8192 --temp 0.6"),
        (INI, "--ctx-size 8192 --parallel 2 --no-jinja --temp 0.6"),
        (SCRIPT, "--parallel 2 --no-jinja -c 8192 --temp 0.6"),
    ],
    ids=["swap", "ini", "script"],
)
def test_each_kind_of_file_gives_the_same_setup(read, gguf_target, monkeypatch, text, flags, newline, encoding):
    monkeypatch.setenv("GPU", "1")
    setup = read(text.replace("\n", newline), "daily", encoding=encoding)
    assert (setup.model, " ".join(setup.flags)) == (str(gguf_target), flags)
    assert " ".join(setup.drafting) == "--spec-type ngram-mod --spec-ngram-mod-n-max 32"
    expected = (None, {}) if text == INI else ("/opt/llama", {"CUDA_VISIBLE_DEVICES": "1"})
    assert (setup.program, setup.environment) == expected


def test_a_macro_that_is_no_string_stands_for_what_the_engine_takes(read, gguf_target):
    setup = read("macros: {fa: on, more: }\nmodels:\n  a:\n    cmd: llama-server -m target.gguf -fa ${fa} ${more}\n")
    assert " ".join(setup.flags) == "-fa true"


@pytest.mark.parametrize(
    "flags",
    [
        *("--api-key SECRET", "--api_key -SECRET", "--api-key=SECRET", "-hft SECRET", "--connect-code SECRET"),
        *('--ui-config \'{"apiKey": "SECRET"}\'', "--mcp-servers-json SECRET", "--admin-password SECRET"),
    ],
)
def test_no_secret_is_among_the_words(read, flags):
    setup = read(f"LLAMA_API_KEY=SECRET OTHER_KEY=SECRET llama-server {flags} -m target.gguf --no-host")
    assert "SECRET" not in repr((setup.drafting, setup.notes)) and setup.flags == ("--no-host",)


def test_a_token_for_the_hub_goes_to_the_environment(read):
    setup = read("[a]\nm = target.gguf\nhft = SECRET\n")
    assert (setup.flags, setup.environment) == ((), {"HF_TOKEN": "SECRET"})


def test_a_file_that_the_server_writes_is_a_copy(tmp_path):
    (tmp_path / "seen.bin").write_text("n-grams")
    (file := tmp_path / "run.sh").write_text("llama-server -lcd seen.bin --log-file a --slot-save-path b")
    with isolated(open_settings(file).entry(None)) as private:
        (flag,) = private.flags
        copy = Path(*flag.values)
        assert copy.read_text() == "n-grams"
        copy.write_text("more")
    assert (copy.exists(), (tmp_path / "seen.bin").read_text()) == (False, "n-grams")
    assert "--log-file, --slot-save-path" in private.notes[0]


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        (SWAP, None, "2 entries\nChoose with --name: other, daily"),
        (INI, "dayly", "no entry dayly\nChoose with --name: daily"),
        (SWAP, "other", "starts docker,"),
        (SWAP, "daily", "CUDA_VISIBLE_DEVICES needs ${env.GPU}"),
        ("sleep 1\nlauncher -N 0 llama-server -m target.gguf", None, "starts launcher,"),
        ("sh -c 'llama-server -m target.gguf'", None, "starts sh,"),
        ("llama-server -m target.gguf -t $(touch ran)", None, "-t comes from a command"),
        ("llama-server -m target.gguf -t `touch ran`", None, "-t comes from a command"),
        ("llama-server -m $NO_SUCH_VARIABLE", None, "needs ${NO_SUCH_VARIABLE}"),
        ("llama-server -m target.gguf \\\n# -np 2 \\\n-c 8", None, "Line 3 starts with a flag"),
        ("if true; then llama-server -m target.gguf; fi", None, "Line 1 takes effect only under a condition"),
        ("llama-server -m 'target.gguf", None, "Line 1 has a"),
        ("llama-server -m a.gguf &\nllama-server -m b.gguf", None, "several servers"),
        ("A=aaaaaaaaaa\n" + "A=$A$A$A$A\n" * 30, None, "expand to more than"),
        ("A=" + "a" * 1000 + "\necho" + " $A" * 1000, None, "1,000,000 characters"),
        ("A=a\n" * 2001, None, "over 2,000 commands"),
        ("llama-server --models-preset a.ini", None, "name its INI"),
        ("llama-server -m targte.gguf", None, "targte.gguf does not exist"),
        ("llama-server -m target.gguf --embeddings", None, "writes no text"),
        ("llama-server -m target.gguf -mmu https://me:SECRET@example.invalid/a", None, "-mmu holds what looks like"),
        ("", None, "has no entry"),
    ],
)
def test_what_cannot_be_measured_as_it_is_gets_one_message(read, tmp_path, monkeypatch, text, name, said):
    monkeypatch.delenv("GPU", raising=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=re.escape(said)) as caught:
        read(text, name)
    assert "SECRET" not in str(caught.value) and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "words",
    [
        r"""'a $B' "a $B \$ \" \n" $B x${B}y a\ b "" ${UNSET:-c$B} "${UNSET:-${B}/c}" ${B:-${B}c}""",
        r"""~/d a#b '{"k": 1}' 'blk\.(1|2)=CPU'""",
        "$EMPTY a \\\nb",
    ],
)
def test_words_are_split_as_a_shell_does(read, words):
    start = "B='1  2'; EMPTY=\n"
    printed = subprocess.check_output(["sh", "-c", f"{start}printf '%s\\0' {words}"], text=True)
    assert list(read(f"{start}llama-server -m target.gguf --x {words}").flags[1:]) == printed.split("\0")[:-1]


def test_a_hub_entry_gets_the_files_that_the_server_takes(read, gguf_target, hub, home, monkeypatch):
    use_in_process(hub, monkeypatch, home)
    names = ("X-F16.gguf", "X-Q8_0.gguf", "mmproj-F16.gguf", "mtp-X-Q8_0.gguf")
    hub.publish("lab/X", **dict.fromkeys(names, gguf_target.read_bytes()))
    assert read("[lab/X:F16]\nc = 8\n").model == "lab/X:F16"
    assert read("[a]\nhf-repo = lab/X\nhf-file = X-F16.gguf\n").model == "lab/X/X-F16.gguf"
    command = "llama-server -hf lab/X --spec-type draft-mtp"
    setup = read(command)
    assert (setup.model, setup.flags, len(setup.notes)) == ("lab/X:Q8_0", (), 2)
    projector, head = (str(open_source(f"lab/X/{name}").path(name)) for name in names[2:])
    setup = read(command)
    assert (setup.flags, setup.drafting) == (("--mmproj", projector), ("--spec-type", "draft-mtp", "-md", head))
    assert read(f"{command} --no-mmproj").flags == ("--no-mmproj",)


def test_every_key_of_the_real_server_becomes_its_flag(llama_server):
    blocks = re.split(r"\n(?=-)", subprocess.check_output([llama_server, "--help"], text=True))
    checked = 0
    for block in blocks:
        found, variable = re.match(r"((?:-[\w.-]+,\s+)*-[\w.-]+)( \S)?", block), re.search(r"env: (LLAMA_\w+)", block)
        if not found or block.startswith("---") or "has been removed" in block:
            continue
        spellings = re.split(r",\s+", found[1])
        names = {*map(usual_name, spellings)}
        long = usual_name(next(spelling for spelling in spellings if spelling.startswith("--")))
        if long not in ("--help", "--cache-list"):
            assert {flag_of_key(spelling.lstrip("-")) for spelling in spellings} <= names
        assert not variable or flag_of_key(variable[1]) in names
        with isolated(entry_of(["llama-server", long, "1"], {})) as launch:
            if not launch.flags or not variable:
                continue
        checked += 1
        assert on_command_line(long, "1") == [Flag(long, ("1",) if found[2] else ())]
        if not found[2]:
            opposites = [flag.name for flag in on_command_line(long, "0")]
            assert {*opposites} <= names and bool(opposites) == any("--no-" in name for name in names - {long})
        with suppress(InputError):  # a setup takes these out itself
            check_user_flags([long])
            continue
        assert long in (*MODEL_FLAGS, "--temp", "--top-p") or long.startswith("--spec-")
    assert checked > 80
