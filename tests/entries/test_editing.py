"""An edit changes the entry's own flags, and no other byte."""

import os
import re
import shlex
import struct
import subprocess

import pytest
import yaml

from specdec.entries.change import Change
from specdec.entries.settings_file import FORMATS, open_settings
from specdec.errors import InputError, RefusedError
from specdec.toolchain.llamacpp.flags import Flag, values_of
from tests.support.entries import DFLASH, TEMPLATES, entry_file, settings_with, with_drafting

NGRAMS = "--spec-type ngram-mod --spec-ngram-mod-n-max 32"
COMMAND = ["/opt/llama-server", "-m", "/models/new.gguf", *DFLASH.split(), "-c", "4096"]
INI = """\
version = 1

; shared by all
[*]
n-gpu-layers = 99   # every layer

[other]
model = /models/other.gguf
spec-draft-n-max = 9

# the daily one
[daily] ; fast
model=/models/My Model-Q4_K_M.gguf
c = 2048  ; was 1024
spec-type = draft-mtp
draft-p-min = 0.3
temp = 0.6

; café
[last]
hf-repo = lab/Y-GGUF:Q8_0"""

SWAP = """\
# my models 🦙
macros:
  "server": >
    /opt/llama-server --port ${PORT}
  "mtp": --spec-type draft-mtp

models:   # all of them
    other:
        cmd: ${server} -m /models/other.gguf   # plain
        ttl:   60

    'daily':
        aliases: [ "d" ]
        cmd: |  # tuned
            # keep this comment, and ${server} -c 1 in it
            ${server}
            --model "/models/My Model-Q4_K_M.gguf"
            -c 2048 --temp 0.6
            --spec-type draft-mtp
            --draft-p-min 0.3

        # after
        ttl: 0x10
groups: {}
"""


@pytest.fixture
def edited(tmp_path):
    def bytes_after(text, name=None, drafting=DFLASH):
        once = with_drafting(settings_with(tmp_path / "config", text), name, drafting)
        assert with_drafting(once, name, drafting).text == once.text
        return once.text.encode(errors="surrogateescape")

    return bytes_after


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "cp1252")])
def test_an_ini_changes_only_in_the_models_own_keys(edited, newline, encoding):
    expected = (
        INI.replace("draft-mtp", "draft-dflash")
        .replace("draft-p-min", "; draft-p-min")
        .replace("0.6\n", "0.6\nspec-draft-model = /models/d.gguf\nspec-draft-n-max = 4\n")
    )
    before, after = (text.replace("\n", newline).encode(encoding) for text in (INI, expected))
    assert edited(before, "daily") == after


def test_a_last_line_without_an_end_gets_one(edited, tmp_path):
    assert edited(INI, "last").decode().startswith(f"{INI}\nspec-draft-model = ")
    added = settings_with(tmp_path / "a.ini", INI).with_new_entry("new", COMMAND)
    assert added.text.startswith(f"{INI}\n\n[new]\nmodel = /models/new.gguf\n")


def test_of_a_repeated_section_the_one_in_effect_is_updated(edited):
    first = "[a]\nspec-draft-n-max = 1\n"
    assert edited(f"{first}[a]\nspec-draft-n-max = 2\n").decode().startswith(f"{first}[a]\nspec-draft-n-max = 4\n")


def test_no_drafting_turns_inherited_drafting_off(edited):
    assert edited("[*]\nspec-type = draft-mtp\n[a]\n", drafting="").endswith(b"[a]\nspec-type = none\n")


def test_a_new_section_inherits_the_files_context_but_not_its_drafting(tmp_path):
    settings = settings_with(tmp_path / "a.ini", "[*]\nc = 32768\nspec-type = ngram-mod\n")
    for command, drafting in ((COMMAND, "draft-dflash"), (COMMAND[:3], "none")):
        values = values_of(settings.with_new_entry("new", command).entry("new").flags)
        assert (values["--ctx-size"], values["--spec-type"]) == ("32768", drafting)


def test_a_switch_is_turned_off_even_if_inherited(tmp_path):
    def without_mlock(text):
        return settings_with(tmp_path / "a.ini", text).with_change("a", Change(dropped={"--mlock"})).text

    assert without_mlock("[a]\nmlock = true\n") == "[a]\n; mlock = true\n"
    assert without_mlock("[*]\nmlock = true\n[a]\n").endswith("[a]\nmlock = false\n")


def test_a_section_answers_to_the_name_that_the_router_lists(edited):
    text = edited("[lab/Y:UD-Q4_K_XL]\nm = /y.gguf\n", "lab/Y:Q4_K_XL").decode()
    assert re.findall(r"\[.*\]", text) == ["[lab/Y:UD-Q4_K_XL]"] and "spec-draft-n-max = 4" in text


def test_a_key_may_be_the_flags_variable(edited):
    text = edited("[a]\nLLAMA_ARG_SPEC_DRAFT_N_MAX = 9\n").decode()
    assert "LLAMA_ARG_SPEC_DRAFT_N_MAX = 4\n" in text and "n-max" not in text


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_llama_swap_file_changes_only_in_the_models_own_flags(edited, newline, encoding):
    added = "".join(f"{' ' * 12}{flag}\n" for flag in ("-md /models/d.gguf", "--spec-draft-n-max 4"))
    expected = SWAP.replace(f"draft-mtp\n{' ' * 12}--draft-p-min 0.3\n", f"draft-dflash\n{added}")
    before, after = (text.replace("\n", newline).encode(encoding) for text in (SWAP, expected))
    assert edited(before, "daily") == edited(before, "d") == after


def test_a_one_line_command_keeps_its_macro_and_comment(edited):
    own = "${server} -m /models/other.gguf"
    assert edited(SWAP, "other").decode() == SWAP.replace(own, f"{own} {DFLASH}")


@pytest.mark.parametrize("before", [SWAP, "", "models:", "# nothing yet\nmacros: {}"])
def test_a_new_llama_swap_entry_is_one_insertion(tmp_path, before):
    text = settings_with(tmp_path / "a.yaml", before).with_new_entry("new: #1", COMMAND).text
    assert "draft-dflash" in shlex.split(yaml.safe_load(text)["models"]["new: #1"]["cmd"])
    head, mark, tail = before.partition("# all of them\n")
    assert text.startswith(head + mark) and text.endswith(tail)


@pytest.mark.parametrize(
    "text",
    [
        SWAP.replace("-m /models/other.gguf", "${mtp}"),
        "models:\n  other: &base\n    cmd: llama-server\n  copy: *base\n",
        "models:\n  base: &base\n    cmd: llama-server\n  other:\n    <<: *base\n",
        "models:\n  other:\n    env: [LLAMA_ARG_SPEC_TYPE=ngram-mod]\n    cmd: llama-server\n",
        f"DRAFT='{NGRAMS}'\nllama-server -m target.gguf $DRAFT\n",
        "[*]\ndraft-p-min = 0.5\n[other]\n",
    ],
)
def test_an_entry_that_cannot_be_changed_alone_is_refused_with_the_steps_by_hand(edited, text):
    with pytest.raises(RefusedError) as refusal:
        edited(text, "other")
    assert re.search(r"put in:\n  (-md|spec-draft-model =) /models/d.gguf", refusal.value.fix)


def test_no_entry_is_added_to_a_table_on_one_line(tmp_path):
    with pytest.raises(RefusedError, match="can't be added"):
        settings_with(tmp_path / "a.yaml", "models: {a: {cmd: llama-server}}\n").with_new_entry("b", COMMAND)


def test_a_key_from_the_environment_is_not_written(edited, monkeypatch):
    monkeypatch.setenv("KEY", "correct-horse")
    text = edited("models:\n  a:\n    cmd: llama-server --port ${PORT} -m /x.gguf --api-key ${env.KEY}\n").decode()
    assert "--api-key ${env.KEY}" in text and "correct-horse" not in text


def test_a_macro_after_a_changed_value_is_never_lost(edited, monkeypatch):
    monkeypatch.delenv("MORE", raising=False)
    text = 'macros:\n  more: ""\nmodels:\n  a:\n    cmd: llama-server --draft-max 1 ${more}\n'
    assert b"--draft-max 4 ${more}" in edited(text)
    with pytest.raises(RefusedError):
        edited(text.replace("{more}", "{env.MORE}"))


def test_a_command_that_has_the_settings_keeps_its_layout(edited):
    text = "models:\n  a:\n    cmd: llama-server -m /m.gguf\n      -c 4096 -np 1\n"
    assert edited(text, drafting="").decode() == text


def test_an_entry_may_start_llama_serve(edited):
    text = "models:\n  big:\n    cmd: |\n      llama serve --port ${PORT}\n      -m /m.gguf -c 65536\n"
    added = "      -md /models/d.gguf\n      --spec-type draft-dflash\n      --spec-draft-n-max 4\n"
    assert edited(text).decode() == text + added


def test_a_command_for_windows_is_quoted_as_llama_swap_splits_it_there(tmp_path):
    command, drafter = r"C:\llama-server.exe --port ${PORT} -m C:\models\m.gguf", r"C:\my models\d.gguf"
    settings = settings_with(tmp_path / "a.yaml", f"models:\n  a:\n    cmd: {command}\n")
    settings = settings.with_change("a", Change([Flag("-md", (drafter,))]))
    assert yaml.safe_load(settings.text)["models"]["a"]["cmd"] == f'{command} -md "{drafter}"'


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("own", [NGRAMS, "--spec-type draft-mtp --spec-draft-p-min 0.5", "-md old.gguf"])
def test_the_drafting_is_replaced_whole_and_nothing_else(tmp_path, name, own):
    old = open_settings(entry_file(tmp_path / name, f"-m target.gguf -c 8192 {own} -np 2 --temp 0.6"))
    new = with_drafting(old).entry(None)
    others = {"--model": "target.gguf", "--ctx-size": "8192", "--parallel": "2", "--temp": "0.6"}
    drafting = {"--spec-draft-model": "/models/d.gguf", "--spec-type": "draft-dflash", "--spec-draft-n-max": "4"}
    values = {name: value for name, value in values_of(new.flags).items() if name != "--port"}
    assert (new.program, values) == (old.entry(None).program, others | drafting)


def test_a_script_keeps_its_layout(tmp_path):
    script = open_settings(entry_file(tmp_path / "start.sh", f"-m target.gguf {NGRAMS}"))
    assert with_drafting(script).text == (
        "#!/bin/sh\n/opt/llama-server \\\n\t-m target.gguf --spec-type draft-dflash \\\n"
        "\t-md /models/d.gguf \\\n\t--spec-draft-n-max 4 > server.log &\necho started\n"
    )


@pytest.mark.parametrize("pasted", ["# pasted\r\n{command}\n", "{command}\n# pasted\r\n", "# pasted\r\n{command}"])
def test_a_shell_runs_a_script_with_one_crlf_as_it_was_read(edited, tmp_path, pasted):
    (program := tmp_path / "llama-server").write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"\n")
    program.chmod(0o755)
    script = edited(pasted.format(command=f"{program} \\\n  -m /m.gguf \\\n  -c 400"))
    words = subprocess.run(["sh"], input=script, capture_output=True, check=True).stdout.decode().split("\0")
    assert words[:-1] == f"-m /m.gguf -c 400 {DFLASH}".split()


@pytest.mark.parametrize(
    ("text", "kind"),
    [(SWAP, "ini"), (INI, "llama-swap"), ("services: {}", "llama-swap"), ("GGUF\0", "ini"), ("GGUF\0", "command")],
)
def test_another_kind_of_file_is_named_as_such(tmp_path, text, kind):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=f"can't be read as {FORMATS[kind].kind}"):
        open_settings(tmp_path / "config", FORMATS[kind]).entry(None)


def saved_with_drafting(file):
    old = open_settings(file)
    return old.save_as(with_drafting(old, "daily"))


@pytest.fixture
def ini(tmp_path):
    (file := tmp_path / "models.ini").write_text(INI)
    return file


def test_links_stay_links_and_a_private_file_and_its_backup_private(ini, tmp_path):
    link, hard_link, taken = tmp_path / "link.ini", tmp_path / "hard.ini", tmp_path / "models.ini.1.bak"
    ini.chmod(0o600)
    link.symlink_to(ini)
    hard_link.hardlink_to(ini)
    taken.write_text("mine")
    backup = saved_with_drafting(link)
    assert link.is_symlink() and hard_link.samefile(ini) and "draft-dflash" in hard_link.read_text()
    assert (backup.name, backup.read_text(), taken.read_text()) == ("models.ini.2.bak", INI, "mine")
    assert [file.stat().st_mode & 0o777 for file in (ini, backup)] == [0o600, 0o600]


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python reads an ACL only on Linux")
def test_a_file_and_its_backup_keep_the_acl(ini):
    """As after `chmod 600; setfacl -m u:1234:r`."""
    rules = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)
    os.setxattr(ini, "system.posix_acl_access", acl)
    backup = saved_with_drafting(ini)
    assert [os.getxattr(file, "system.posix_acl_access") for file in (ini, backup)] == [acl, acl]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file to another user")
def test_another_users_file_stays_theirs(ini):
    os.chown(ini, 1234, 5678)
    saved_with_drafting(ini)
    assert "draft-dflash" in ini.read_text() and (ini.stat().st_uid, ini.stat().st_gid) == (1234, 5678)


def test_an_edit_since_the_file_was_read_is_not_lost(ini):
    old = open_settings(ini)
    ini.write_text(f"{INI}\n; more")
    with pytest.raises(InputError, match="changed while"):
        old.save_as(with_drafting(old, "daily"))
    assert ini.read_text().endswith("; more") and not list(ini.parent.glob("*.bak"))
