import os
import re
import shlex
from types import SimpleNamespace

import pytest
import yaml

import specdec
from specdec import quoting
from specdec.errors import InputError, RefusedError
from tests.support import cli
from tests.support.results import COMMIT, make_result, saved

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


def updated(tmp_path, text, server, result=None, **options):
    file = tmp_path / "config"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    specdec.export(result or make_result(), server, into=file, **options)
    once = file.read_bytes()
    specdec.export(result or make_result(), server, into=file, **options)
    assert file.read_bytes() == once
    return once


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "cp1252")])
def test_an_ini_changes_only_in_the_models_own_keys(tmp_path, newline, encoding):
    expected = (
        INI.replace("draft-mtp", "draft-dflash")
        .replace("draft-p-min", "; draft-p-min")
        .replace("0.6\n", "0.6\nspec-draft-model = /models/d.gguf\nspec-draft-n-max = 4\n")
    )
    before, after = (text.replace("\n", newline).encode(encoding) for text in (INI, expected))
    assert updated(tmp_path, before, "router-ini") == after


def test_a_new_section_goes_after_an_unfinished_last_line(tmp_path):
    section = specdec.export(make_result(), "router-ini", name="new").text
    assert updated(tmp_path, INI, "router-ini", name="new").decode() == f"{INI}\n\n{section}"


def test_of_a_repeated_section_the_one_in_effect_is_updated(tmp_path):
    first = "[a]\nspec-draft-n-max = 1\n"
    text = updated(tmp_path, f"{first}[a]\nspec-draft-n-max = 2\n", "router-ini", name="a").decode()
    assert text.startswith(f"{first}[a]\nspec-draft-n-max = 4\nmodel = ")


def test_an_entry_is_found_by_its_hub_name(tmp_path):
    result = make_result("/cache/Y-Q8_0.gguf")
    result.inputs["target"].reference = f"lab/Y-GGUF/Y-Q8_0.gguf@{COMMIT}"
    assert updated(tmp_path, INI, "router-ini", result).decode().startswith(f"{INI}\nspec-draft-model = ")


def test_the_baseline_turns_inherited_drafting_off(tmp_path):
    assert updated(tmp_path, "[*]\nspec-type = draft-mtp\n", "router-ini", trial="none").endswith(b"spec-type = none\n")


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_llama_swap_file_changes_only_in_the_models_own_flags(tmp_path, newline, encoding):
    added = "".join(f"{' ' * 12}{flag}\n" for flag in ("-md /models/d.gguf", "--spec-draft-n-max 4"))
    expected = SWAP.replace(f"draft-mtp\n{' ' * 12}--draft-p-min 0.3\n", f"draft-dflash\n{added}")
    before, after = (text.replace("\n", newline).encode(encoding) for text in (SWAP, expected))
    assert updated(tmp_path, before, "llama-swap") == after


def test_a_one_line_command_keeps_its_macro_and_comment(tmp_path):
    text = updated(tmp_path, SWAP, "llama-swap", name="other").decode()
    command = '"${server} -m /models/other.gguf -md /models/d.gguf --spec-type draft-dflash --spec-draft-n-max 4"'
    assert text == SWAP.replace("${server} -m /models/other.gguf", command)


@pytest.mark.parametrize("before", [SWAP, "", "models:", "# nothing yet\nmacros: {}"])
def test_a_new_llama_swap_entry_is_one_insertion(tmp_path, before):
    text = updated(tmp_path, before, "llama-swap", name="new: #1").decode()
    assert "draft-dflash" in shlex.split(yaml.safe_load(text)["models"]["new: #1"]["cmd"])
    head, mark, tail = before.partition("# all of them\n")
    assert text.startswith(head + mark) and text.endswith(tail)


@pytest.mark.parametrize(
    "text",
    [
        SWAP.replace("-m /models/other.gguf", "${mtp}"),
        "models:\n  other:\n    cmd: docker run -t -m 8g image\n",
        "models:\n  other: &base\n    cmd: llama-server\n  copy: *base\n",
        "models:\n  base: &base\n    cmd: llama-server\n  other:\n    <<: *base\n",
        "models: {a: {cmd: llama-server}}\n",
    ],
)
def test_an_entry_that_cannot_be_changed_alone_is_refused(tmp_path, text):
    with pytest.raises(RefusedError):
        updated(tmp_path, text, "llama-swap", name="other")
    assert (tmp_path / "config").read_text() == text


@pytest.mark.parametrize(
    ("text", "server"),
    [
        (SWAP, "router-ini"),
        (INI, "llama-swap"),
        ("services: {}", "llama-swap"),
        (INI, "ollama"),
        ("GGUF\0", "router-ini"),
    ],
)
def test_another_kind_of_file_is_left_alone(tmp_path, text, server):
    with pytest.raises(InputError):
        updated(tmp_path, text, server)
    assert (tmp_path / "config").read_text() == text


def test_two_entries_of_one_model_need_a_name(tmp_path):
    with pytest.raises(InputError, match="other and as daily"):
        updated(tmp_path, INI.replace("other.gguf", "My Model-Q4_K_M.gguf"), "router-ini")


def test_a_link_stays_a_link_and_a_private_file_private(tmp_path):
    real, link = tmp_path / "real.ini", tmp_path / "link.ini"
    real.write_text(INI)
    real.chmod(0o600)
    link.symlink_to(real)
    specdec.export(make_result(), "router-ini", into=link)
    assert link.is_symlink() and "draft-dflash" in real.read_text() and real.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file to another user")
def test_another_users_file_stays_theirs(tmp_path):
    (path := tmp_path / "models.ini").write_text(INI)
    os.chown(path, 1234, 5678)
    specdec.export(make_result(), "router-ini", into=path)
    assert "draft-dflash" in path.read_text() and (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_key_from_the_environment_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "correct-horse")
    entry = "models:\n  a:\n    cmd: llama-server --port ${PORT} -m /x.gguf --api-key ${env.KEY}\n"
    (path := tmp_path / "config.yaml").write_text(entry)
    specdec.export(make_result(), "llama-swap", name="a", into=path)
    assert "--api-key ${env.KEY}" in path.read_text() and "correct-horse" not in path.read_text()


def warnings_of(tmp_path, text, server, result=None, **options):
    (file := tmp_path / "config").write_text(text)
    return "\n".join(specdec.export(result or make_result(), server, into=file, **options).warnings)


@pytest.mark.parametrize(("text", "server"), [(INI, "router-ini"), (SWAP, "llama-swap")])
def test_an_entry_that_differs_may_not_fit_and_can_be_measured_as_it_is(tmp_path, text, server):
    warnings = warnings_of(tmp_path, text, server)
    assert "--ctx-size is 2048 (measured: 4096)" in warnings and "may not fit" in warnings
    assert "replaces the entry's drafting by draft-mtp, which was not measured" in warnings
    options, _, flags = re.search(r"sweep with: (.*) N ", warnings)[1].partition(" -- ")
    assert options == "--temperature 0.6" and "--ctx-size 2048" in flags and "--temp" not in flags
    assert ("--n-gpu-layers 99" in flags) == (server == "router-ini")


def test_an_entry_that_was_measured_as_it_is_gets_no_warning(tmp_path):
    result = make_result("/m.gguf", engine_flags=["-c", "8192", "-np", "2", "--mlock"])
    text = "[a]\nm = /m.gguf\nc = 8192\nnp = 2\nmlock = true\ntemp = 0.70\napi-key = secret\n"
    assert "--temp is 0.70 (measured: 0)" in (warning := warnings_of(tmp_path, text, "router-ini", result))
    assert "may not fit" not in warning and "secret" not in warning
    result.workload.temperature = 0.7
    assert warnings_of(tmp_path, text, "router-ini", result) == ""


@pytest.mark.parametrize(
    ("text", "server"),
    [("[m]\nmodel = {}\n", "router-ini"), ("models:\n  m:\n    cmd: llama-server -m {}\n", "llama-swap")],
)
def test_another_model_is_not_replaced_for_having_the_targets_name(tmp_path, text, server):
    result = make_result("/models/m.gguf")
    with pytest.raises(InputError, match=r"loads /old/big\.gguf"):
        updated(tmp_path, text.format("/old/big.gguf"), server, result)
    assert (tmp_path / "config").read_text() == text.format("/old/big.gguf")
    assert "keeps /old/big.gguf" in warnings_of(tmp_path, text.format("/old/big.gguf"), server, result, name="m")
    assert re.findall(r"/\S+gguf", (tmp_path / "config").read_text()) == ["/old/big.gguf", "/models/d.gguf"]


def test_an_entry_is_found_through_the_environment_and_its_own_id(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELS", "/models")
    line = "      llama-server -m ${dir}/${MODEL_ID}/x.gguf -c 4096 -np 1\n"
    text = f'macros:\n  dir: "${{env.MODELS}}"\nmodels:\n  daily:\n    cmd: |\n{line}'
    assert updated(tmp_path, text, "llama-swap", make_result("/models/daily/x.gguf"), trial="none").decode() == text


def test_a_macro_after_a_changed_value_is_never_lost(tmp_path, monkeypatch):
    monkeypatch.delenv("MORE", raising=False)
    text = 'macros:\n  more: ""\nmodels:\n  a:\n    cmd: llama-server --draft-max 1 ${more}\n'
    assert re.search(r"--draft-max 4 \$\{more\}", updated(tmp_path, text, "llama-swap", name="a").decode())
    with pytest.raises(RefusedError):
        updated(tmp_path, text.replace("{more}", "{env.MORE}"), "llama-swap", name="a")


def test_a_command_that_has_the_settings_keeps_its_layout(tmp_path):
    text = "models:\n  a:\n    cmd: llama-server -m /m.gguf\n      -c 4096 -np 1\n"
    assert updated(tmp_path, text, "llama-swap", make_result("/m.gguf"), trial="none").decode() == text


def test_on_windows_a_command_is_quoted_as_llama_swap_splits_it_there(tmp_path, monkeypatch):
    monkeypatch.setattr(quoting, "os", SimpleNamespace(name="nt"))
    result = make_result(r"C:\models\m.gguf", r"C:\my models\d.gguf", program=r"C:\llama-server.exe")
    start = r"C:\llama-server.exe --port ${PORT}"
    text = updated(tmp_path, f"models:\n  a:\n    cmd: {start} -m C:\\models\\m.gguf\n", "llama-swap", result)
    for written in (text, specdec.export(result, "llama-swap", name="a").text):
        line = " ".join(yaml.safe_load(written)["models"]["a"]["cmd"].split())
        assert line.startswith(rf'{start} -m C:\models\m.gguf -md "C:\my models\d.gguf" ')


@pytest.mark.parametrize("hub_name", ["lab/Y-GGUF:Q4_K_M", "lab/Y-GGUF"])
def test_a_hub_name_is_the_file_that_it_left_in_the_cache(tmp_path, hub_name):
    result = make_result(f"/hub/models--lab--Y-GGUF/snapshots/{COMMIT}/Y-Q4_K_M.gguf")
    text = f"[y]\nhf-repo = {hub_name}\n"
    assert updated(tmp_path, text, "router-ini", result).decode().startswith(f"{text}spec-draft-model = ")


def test_a_section_answers_to_the_name_that_the_router_lists(tmp_path):
    text = updated(tmp_path, "[lab/Y:UD-Q4_K_XL]\nm = /y.gguf\n", "router-ini", name="lab/Y:Q4_K_XL").decode()
    assert re.findall(r"\[.*\]", text) == ["[lab/Y:UD-Q4_K_XL]"] and "spec-draft-n-max = 4" in text


def test_a_key_may_be_the_flags_variable(tmp_path):
    text = updated(tmp_path, "[a]\nLLAMA_ARG_SPEC_DRAFT_N_MAX = 9\n", "router-ini", name="a").decode()
    assert "LLAMA_ARG_SPEC_DRAFT_N_MAX = 4\n" in text and "n-max" not in text


def test_an_entry_may_start_llama_serve(tmp_path):
    text = "models:\n  big:\n    cmd: |\n      llama serve --port ${PORT}\n      -m /m.gguf -c 65536\n"
    added = "      -md /models/d.gguf\n      --spec-type draft-dflash\n      --spec-draft-n-max 4\n"
    assert updated(tmp_path, text, "llama-swap", make_result("/m.gguf")).decode() == text + added


def test_a_new_section_inherits_the_files_context_and_n_grams(tmp_path):
    text = updated(tmp_path, "[*]\nc = 32768\nspec-type = ngram-mod\n", "router-ini").decode()
    assert "4096" not in text and "spec-type = ngram-mod,draft-dflash\n" in text


def with_verdict(verdict):
    result = make_result("/m.gguf")
    result.recommendation.trial, result.recommendation.verdict = "none", verdict
    return result


@pytest.mark.parametrize(
    ("drafting", "stays"),
    [
        ("spec-type = ngram-mod\ndraft-max = 64\n", True),
        ("spec-type = draft-mtp\nspec-draft-n-max = 2\n", True),
        ("md = /other.gguf\n", True),
        ("md = /other.gguf\nspec-type = draft-dflash\n", True),
        ("md = /models/d.gguf\nspec-type = draft-dflash\n", False),
    ],
)
def test_no_gain_removes_only_the_drafting_that_was_measured(tmp_path, drafting, stays):
    start = "[a]\nm = /m.gguf\n"
    expected = drafting if stays else "".join(f"; {line}\n" for line in drafting.splitlines())
    assert updated(tmp_path, start + drafting, "router-ini", with_verdict("no-gain")).decode() == start + expected


def test_an_inconclusive_result_changes_nothing_unless_a_trial_is_named(tmp_path):
    text = "[a]\nm = /m.gguf\nspec-type = draft-dflash\n"
    with pytest.raises(RefusedError, match="--trial dflash-4"):
        updated(tmp_path, text, "router-ini", with_verdict("inconclusive"))
    assert [file.read_text() for file in tmp_path.iterdir()] == [text]
    assert b"n-max = 2" in updated(tmp_path, text, "router-ini", with_verdict("inconclusive"), trial="dflash-2")


@pytest.mark.parametrize(
    ("own", "expected"), [("", "1600"), ("512", "1600"), ("2048", "2048"), ("512,4096", "1600,4096")]
)
def test_the_drafters_room_only_grows(tmp_path, own, expected):
    result = make_result("/m.gguf")
    result.trial("dflash-4").command += ["--fit-target", "1600"]
    text = "[a]\nm = /m.gguf\n" + (own and f"fit-target = {own}\n")
    assert f"\nfit-target = {expected}\n" in updated(tmp_path, text, "router-ini", result).decode()


@pytest.mark.parametrize(("drafter", "expected"), [("d.gguf", 1600), ("smaller.gguf", 2176)])
def test_a_second_sweep_with_the_entrys_margin_adds_room_only_for_another_drafter(tmp_path, drafter, expected):
    result = make_result("/m.gguf", engine_flags=["-fitt", "1600"])
    result.trial("dflash-4").command += ["--fit-target", "2176"]
    text = f"models:\n  a:\n    cmd: llama serve -m /m.gguf -fitt 1600 -md /models/{drafter}\n"
    assert f" -fitt {expected} " in updated(tmp_path, text, "llama-swap", result).decode()


def test_experts_come_back_to_the_gpu_only_if_that_was_compared(tmp_path):
    result, text = make_result("/m.gguf", settings={"n-cpu-moe": 20}), "[a]\nm = /m.gguf\nncmoe = 30\n"
    assert b"ncmoe = 30" in updated(tmp_path, text, "router-ini", result)
    result.trials.append(result.trial("dflash-4").model_copy(update={"id": "other", "settings": {"n-cpu-moe": 25}}))
    assert b"ncmoe = 20" in updated(tmp_path, text, "router-ini", result)


def test_a_switch_that_lost_is_turned_off_even_if_inherited(tmp_path):
    result = make_result("/m.gguf", settings={"mlock": False})
    assert b"\n; mlock = true\n" in updated(tmp_path, "[a]\nm = /m.gguf\nmlock = true\n", "router-ini", result)
    assert b"\nmlock = false\n" in updated(tmp_path, "[*]\nmlock = true\n[a]\nm = /m.gguf\n", "router-ini", result)


def test_a_change_is_shown_first_and_the_old_file_kept(tmp_path):
    result, file = saved(make_result(), tmp_path / "r.json"), tmp_path / "config.yaml"
    file.write_text(SWAP)
    file.chmod(0o600)
    (tmp_path / "config.yaml.1.bak").write_text("mine")
    shown = cli.specdec("export", result, "--into", file, "--dry-run").stdout
    assert re.search(r"\n- +--spec-type draft-mtp\n", shown) and re.search(r"\n\+ +-md /models/d.gguf\n", shown)
    assert file.read_text() == SWAP and len(list(tmp_path.iterdir())) == 3
    done = specdec.export(result, into=file)
    backup = tmp_path / "config.yaml.2.bak"
    assert shown.startswith(done.diff) and done.backup == str(backup) and "draft-dflash" in file.read_text()
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (SWAP, 0o600)
    assert (tmp_path / "config.yaml.1.bak").read_text() == "mine"
    assert specdec.export(result, into=file).backup is None
