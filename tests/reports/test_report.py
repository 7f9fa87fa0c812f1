import csv
import io
import json
import random
import re
import shlex
import sys
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import specdec
from specdec.commands.report import render
from specdec.errors import InputError
from specdec.quoting import markdown_text
from specdec.reports import charts
from specdec.reports.logs import parse_log
from specdec.results.result import CategoryFigures, Estimate
from tests.support import cli
from tests.support.models import DATA
from tests.support.results import HOSTILE, make_result, saved

LOGS = DATA / "logs"
FORMS = ("html", "md", "csv")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def rendered(result, tmp_path, **options):
    report = specdec.report(saved(result, tmp_path / "r.json"), **options)
    return {form: render(report, form) for form in FORMS}


def test_the_users_logs_give_their_table():
    (section,) = cli.specdec_json("report", *sorted(LOGS.iterdir()))["sections"]
    rows = {row["id"]: row for row in section["trials"]}
    table = [
        (name, row["method"], row["n_max"], *(round(row[key], digits) for key, digits in FIGURES.items()))
        for name, row in rows.items()
        if row["drafted"]
    ]
    assert table == [
        ("mtp-n2-split-tensor", "mtp", 2, 116.47, 0.767, 2.53),
        ("dflash-n4", "dflash", 4, 101.71, 0.612, 3.45),
        ("dflash-n2", "dflash", 2, 89.36, 0.746, 2.49),
        ("dflash-n8", "dflash", 8, 84.89, 0.346, 3.77),
        ("mtp-n2-split-layer", "mtp", 2, 82.93, 0.652, 2.30),
    ]
    assert (section["verdict"], section["best_drafting"]) == ("inconclusive", "mtp-n2-split-tensor")
    assert "no baseline" in section["headline"] and "dflash is dflash-n4" in section["headline"]
    assert "borrows the target's embeddings" in rows["dflash-split-tensor-crash"]["error"]
    # It has no drafting, but other prompts: it is no baseline.
    assert rows["old-timings"]["tokens_per_second"] == pytest.approx(512 / 6.48112)
    assert not any(row["speedup"] for row in rows.values())


FIGURES = {"tokens_per_second": 2, "acceptance_rate": 3, "mean_accepted_length": 2}


def test_a_routers_log_is_split_by_server_and_n_max_follows_from_the_counts(tmp_path):
    logs = [(LOGS / f"dflash-n{n}.log").read_text().splitlines(keepends=True)[-5:] for n in (2, 4, 8)]
    (tmp_path / "router.log").write_text("".join(line for lines in zip(*logs, strict=True) for line in lines))
    rows = specdec.report(tmp_path / "router.log").sections[0].trials
    assert [(row.method, row.n_max, row.accepted) for row in rows] == [
        *(("unknown", 4, 1928), ("unknown", 2, 1501), ("unknown", 8, 1896))
    ]


def test_the_same_prompts_without_drafting_are_a_baseline_but_no_proof(tmp_path):
    lines = (LOGS / "dflash-n8.log").read_text().splitlines(keepends=True)
    (tmp_path / "plain.log").write_text("".join(lines[:-1]))
    (section,) = specdec.report([tmp_path / "plain.log", LOGS / "dflash-n4.log"]).sections
    assert (section.baseline, section.verdict) == ("plain", "inconclusive")
    assert section.trials[0].speedup == pytest.approx(101.71 / 84.89, rel=1e-3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: b"\xe3\x81 half a character\n" + text.encode(),
        lambda text: re.sub(r"(?m)^", "Jun 01 10:00:00 box llama-server[4321]: \x1b[32m", text).encode(),
        lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text).encode(),
    ],
)
def test_a_log_is_read_as_people_save_it(tmp_path, spoil):
    (tmp_path / "dflash-n4.log").write_bytes(spoil((LOGS / "dflash-n4.log").read_text()))
    assert specdec.report(tmp_path / "dflash-n4.log") == specdec.report(LOGS / "dflash-n4.log")


def test_a_prompt_in_a_log_is_neither_a_crash_nor_shared(tmp_path):
    request = 'request: {"messages": [{"content": "Why CUDA error in my secret plan?"}]}\n'
    (tmp_path / "a.log").write_text(request + (LOGS / "dflash-n4.log").read_text())
    (tmp_path / "b.log").write_text("error loading model for my secret plan\n")
    served, failed = specdec.report(tmp_path).sections[0].trials
    assert served.error is None and "could not load" in failed.error and "secret" not in failed.error


def test_the_rounds_of_ik_follow_from_its_running_totals():
    (row,) = specdec.report(DATA / "ik.log").sections[0].trials
    # The server's replies to these two requests counted 12 and 16 rounds.
    assert (row.method, row.n_max, row.drafted, row.mean_accepted_length) == ("dflash", 4, 107, 1 + 22 / 28)


def test_rounds_are_recovered_from_the_rounded_mean_length():
    for accepted, rounds, undrafted in ((60, 65, 2), (1, 5, 1), (0, 7, 0), (90, 30, 0), (1928, 787, 0)):
        (run,) = parse_log(
            [
                f"eval time = 100.0 ms / {1 + accepted + rounds + undrafted} tokens",
                f"draft acceptance = 0.5 ({accepted} accepted / {4 * rounds} generated), "
                f"mean len = {1 + accepted / rounds:.2f}",
            ]
        )
        assert run.requests[0].rounds == rounds


def test_a_mangled_log_gives_a_report_or_a_refusal(tmp_path):
    chance = random.Random(0)
    lines = [line for file in sorted((*LOGS.iterdir(), DATA / "ik.log")) for line in file.read_text().splitlines()]
    lines += ["acc per pos = (0.700, 0.400)", "- n_max=4, n_min=0", "load_model: loading model '/m/a.gguf'"]
    odd = ["0", "0.00", "1", "1.00", "0.000000001", "999999999999", "9" * 400, "-3", "inf", "nan", "", "٣", "\0"]
    reports = 0
    for _ in range(300):
        start = chance.randrange(len(lines))
        text = "\n".join([*lines[start : start + 14], *chance.sample(lines, 4)])
        text = re.sub(r"[\d.]+", lambda found: chance.choice(odd) if chance.random() < 0.15 else found[0], text)
        (tmp_path / "a.log").write_text(text[: chance.randrange(len(text) // 2, len(text) + 1)], encoding="utf-8")
        with suppress(InputError):
            report = specdec.report(tmp_path / "a.log")
            for row in report.sections[0].trials:
                assert 0 <= (row.acceptance_rate or 0) <= 1 <= (row.mean_accepted_length or 1)
                assert all(0 <= share <= 1 for share in row.accepted_at or ())
            reports += all(render(report, form) for form in FORMS)
    assert reports > 200


def test_the_page_is_self_contained_and_has_every_part(tmp_path):
    html = rendered(make_result(), tmp_path)["html"]
    page = Page(html)
    assert not page.tags & {"script", "link", "img"} and not page.attributes & {"src", "href"} and "url(" not in html
    for part in ("Speed against n-max", "Acceptance by position", "By category", "Recommended, dflash-4", "CPU"):
        assert part in page.text
    assert "prefers-color-scheme: dark" in html


def test_the_chart_puts_points_and_intervals_at_their_values(tmp_path):
    result = make_result()
    chart = charts.speed_chart(specdec.report(saved(result, tmp_path / "r.json")).sections[0])
    top, fastest = chart.y_ticks[-1]

    def speed(y):
        return (charts.BOTTOM - y) / (charts.BOTTOM - top) * float(fastest)

    plain, trial, point = result.trial("none").tokens_per_second, result.trial("dflash-4"), chart.series["dflash"][1]
    drawn = [speed(y) for y in (chart.reference, point.y, *point.span)]
    assert drawn == pytest.approx(
        [plain, trial.tokens_per_second, *(plain * x for x in trial.speedup_interval)], rel=0.01
    )


def test_a_hostile_name_stays_text_in_every_form(tmp_path):
    result = make_result(engine_flags=["--alias", "```\n# x"], warnings=[HOSTILE])
    result.inputs["target"].name = result.engine.version = HOSTILE
    result.trial("dflash-8").id = HOSTILE
    result.trial("dflash-4").categories[HOSTILE] = CategoryFigures(tokens_per_second=1)
    texts = rendered(result, tmp_path, unredacted=True)
    markdown = Page(MarkdownIt("commonmark").enable("table").render(texts["md"]))
    for page in (Page(texts["html"]), markdown):
        assert page.text.count(HOSTILE) >= 5 and not page.tags & {"script", "a", "em"}
    assert "h1" not in markdown.tags
    rows = list(csv.DictReader(io.StringIO(texts["csv"])))
    assert rows[-1]["target"] == rows[-1]["trial"] == f"'{HOSTILE}"


def test_shared_output_holds_no_paths_tokens_or_prompts(tmp_path):
    token, home = "hf_" + "a" * 30, Path.home()
    flags = ["--lora", "/home/ann lee/l.gguf", "--chat-template", "my secret plan", "--api-key=key-one"]
    result = make_result(
        "/Users/ann lee/my big model files here/t.gguf",
        "C:\\Users\\ann\\d.gguf",
        flags,
        program=home / "llama-server",
        warnings=[f"/home/ann/bin/x is slow, {token} at http://ann:word@ann.example/v1, and {home}"],
    )
    result.trial("dflash-8").error = "it failed in '/home/ann lee/models/x.gguf'\nprompt: my secret plan"
    for text in rendered(result, tmp_path).values():
        assert "t.gguf" in text and "x.gguf" in text
        assert not re.findall(rf"\bann\b|\blee\b|secret|key-one|{token}|{home}\b|{tmp_path}", text)
    assert "/Users/ann lee/" in rendered(result, tmp_path, unredacted=True, allow="flags")["md"]


def test_estimates_and_synthetic_results_say_so_in_every_form(tmp_path):
    result = make_result(synthetic=True)
    result.estimates = [
        Estimate(id="dflash-5", method="dflash", n_max=5, estimated_speedup=1.5, estimated_accepted_length=2)
    ]
    texts = rendered(result, tmp_path)
    for form in ("html", "md"):
        assert all(mark in texts[form] for mark in ("Synthetic result", "dflash-5 (estimated)", "≈1.50×"))
    rows = list(csv.DictReader(io.StringIO(texts["csv"])))
    assert [(row["estimated"], row["synthetic"]) for row in rows[-2:]] == [("false", "true"), ("true", "true")]
    assert float(rows[0]["tokens_per_second"]) == result.trials[0].tokens_per_second


def test_servers_held_against_each_other_prove_nothing_about_drafting_and_stay_nameless(tmp_path):
    result = make_result()
    result.trials = result.trials[1:3]
    for trial, host in zip(result.trials, ("ann.example:80", "ann.example:8080"), strict=True):
        trial.id, trial.settings, trial.command = host, {"url": f"http://{host}"}, []
    first, second = (trial.id for trial in result.trials)
    advice = {"trial": second, "leader": second, "best_drafting": second, "baseline": first}
    result.recommendation = result.recommendation.model_copy(update=advice)
    for text in (rendered(result, tmp_path)[form] for form in ("html", "md")):
        assert "Another setting beats server-1: with server-2," in text and "ann." not in text and "pays" not in text


def test_compared_results_say_how_they_differ(tmp_path):
    newer = make_result()
    newer.engine.version = "b9999"
    files = [saved(make_result(), tmp_path / "a.json"), saved(newer, tmp_path / "b.json")]
    text = cli.specdec("report", *files, LOGS).stdout
    assert "They differ in: engine." in text
    assert re.findall(r"(?m)^## (\w+)", text) == ["Comparison", "My", "My", "Server"]


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [
        ("notes.txt", None, "neither a sweep's result nor a log"),
        ("missing.log", None, "is not a file"),
        ("notes.txt", "r.json", "can't be written as 'json'"),
        ("log.md", "log.md", "one of this command's inputs"),
    ],
)
def test_bad_input_is_refused_and_nothing_written(tmp_path, name, output, message):
    for file in ("notes.txt", "log.md"):
        (tmp_path / file).write_text("hello")
    with pytest.raises(InputError, match=message):
        specdec.report(tmp_path / name, output=output and tmp_path / output)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["hello", "hello"]


def log_of(tmp_path, *parts):
    """The section of one log. A number stands for the users' DFlash log at that n-max, and None for no drafting."""

    def text(part):
        if isinstance(part, str):
            return f"{part}\n"
        lines = (LOGS / f"dflash-n{part or 8}.log").read_text().splitlines(keepends=True)
        return "".join(line.partition("] ")[2] for line in (lines if part else lines[:-1]))

    (tmp_path / "server.log").write_text("".join(map(text, parts)))
    return specdec.report(tmp_path / "server.log").sections[0]


START, LOAD = "srv  llama_server: initializing ...", "srv    load_model: loading model '/m/{}.gguf'"
DFLASH = "adding speculative implementation 'draft-dflash'\nimpl: - n_max=4, n_min=0"


@pytest.mark.parametrize("start", [START, ""])
def test_a_start_that_served_nothing_lends_nothing_to_the_next(tmp_path, start):
    section = log_of(tmp_path, start, LOAD.format("a"), DFLASH, start, LOAD.format("b"), None)
    assert ([(row.method, row.n_max) for row in section.trials], section.setup) == ([("none", 0)], {"Model": "b.gguf"})


def test_a_server_that_sleeps_and_wakes_is_one_row(tmp_path):
    serving = (LOAD.format("a"), DFLASH, 4)
    section = log_of(tmp_path, START, *serving, "srv: server is exiting sleeping state", *serving, START, *serving)
    assert [row.requests for row in section.trials] == [2, 1]


def test_a_start_whose_drafting_failed_is_not_a_drafting_run(tmp_path):
    section = log_of(tmp_path, DFLASH, "srv load_model: failed to initialize speculative decoding context: x", None)
    assert (section.trials[0].method, section.best_drafting) == ("none", None)
    assert "Drafting failed to start in server" in section.warnings[0]


@pytest.mark.parametrize("key", ["content", "reasoning_content", "input"])
@pytest.mark.parametrize("wrap", [str, lambda line: json.dumps({"type": "log", "msg": line})])
def test_a_log_pasted_into_a_chat_is_not_read_as_the_servers_own(tmp_path, key, wrap):
    pasted = ("eval time = 1.00 ms / 900 tokens", "load_model: loading model 'a' is my secret, isn't it", "CUDA error")
    chat = [wrap(f"Parsed message: {json.dumps({key: text})}") for text in pasted]
    assert log_of(tmp_path, 4, *chat) == log_of(tmp_path, 4)


def test_dockers_log_of_a_router_is_split_by_server(tmp_path):
    lines = [line for n in (2, 4) for line in (LOGS / f"dflash-n{n}.log").read_text().splitlines(keepends=True)]
    (tmp_path / "a-json.log").write_text("\n".join(json.dumps({"log": line}) for line in lines))
    assert [row.accepted for row in specdec.report(tmp_path / "a-json.log").sections[0].trials] == [1928, 1501]


def test_a_baseline_counts_though_the_fastest_run_had_other_prompts(tmp_path):
    log_of(tmp_path, None)
    (section,) = specdec.report([tmp_path, LOGS]).sections
    assert (section.best_drafting, section.baseline) == ("mtp-n2-split-tensor", "server")
    assert "in dflash-n4 run at 1.16× the baseline, server: it writes at 1.20×" in section.headline
    assert section.row(section.best_drafting).speedup is None


def test_builds_that_differ_only_in_their_folders_stay_apart(tmp_path):
    result = make_result()
    result.trials = result.trials[1:3]
    for trial, folder in zip(result.trials, ("cuda", "vulkan"), strict=True):
        trial.id = trial.command[0] = f"/home/ann/{folder}/llama-server"
    first, second = result.trials
    advice = {"trial": second.id, "leader": second.id, "best_drafting": second.id, "baseline": first.id}
    result.recommendation = result.recommendation.model_copy(update=advice)
    (section,) = specdec.report(saved(result, tmp_path / "r.json")).sections
    assert section.row(section.best_drafting).tokens_per_second == second.tokens_per_second
    assert section.headline.startswith("Another setting beats llama-server #1: with llama-server #2,")
    assert section.commands["llama-server #2"].startswith("llama-server -m")


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("--slot-save-path /home/ann/", "--slot-save-path ~"),
        ("--chat-template-file ../../ann/t.jinja", "--chat-template-file t.jinja"),
        ("--lora ann/a.gguf,ann/b.gguf", "--lora a.gguf,b.gguf"),
        ("--lora-scaled /home/ann/a.gguf:0.5,/home/ann/b.gguf:1", "--lora-scaled a.gguf:0.5,b.gguf:1"),
        ("--mmproj 'D:\\models of ann lee jr\\p.gguf'", "--mmproj p.gguf"),
        ("--reasoning-budget-message '-Enough, ann'", "--reasoning-budget-message [hidden]"),
        ("""--ui-config '{"systemMessage":"ann"}'""", "--ui-config [hidden]"),
        (
            """--chat-template-kwargs '{"who": "I am ann","effort":"high","think":false}'""",
            """--chat-template-kwargs '{"who": [hidden],"effort":"high","think":false}'""",
        ),
        ("--override-kv 'general.name=str:by ann'", "--override-kv general.name=str:[hidden]"),
        ("--rpc ann:50052 -ot exps=RPC0[ann:50052]", "--rpc [hidden] -ot exps=RPC0[server-1]"),
        (r"-ot '\.ffn_.*_exps\.=CPU' -ts 3/1 --cache-prompt", r"-ot '\.ffn_.*_exps\.=CPU' -ts 3/1 --cache-prompt"),
    ],
)
def test_flags_keep_their_settings_and_lose_what_is_private(tmp_path, flags, shown):
    (section,) = specdec.report(saved(make_result(engine_flags=shlex.split(flags)), tmp_path / "r.json")).sections
    assert shlex.split(section.setup["Engine flags"]) == shlex.split(shown)
    assert not re.search(r"\bann\b", section.model_dump_json())


def test_a_varied_setting_is_hidden_in_the_trials_ids_too(tmp_path):
    result = make_result()
    for text in ("my secret plan", "my other secret"):
        changes = {"id": f"dflash-2,reasoning-budget-message={text}", "settings": {"reasoning-budget-message": text}}
        result.trials.append(result.trial("dflash-2").model_copy(update=changes))
    ids = [row.id for row in specdec.report(saved(result, tmp_path / "r.json")).sections[0].trials[-2:]]
    assert ids == [f"dflash-2,reasoning-budget-message=[hidden] #{number}" for number in (1, 2)]


def test_results_of_one_name_are_told_apart_without_the_users_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "ann"))
    files = [home / folder / "result.json" for folder in ("a/out", "b/out", ".")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        saved(make_result(), file)
    sections = specdec.report([*files, home / "a" / ".." / "result.json"]).sections
    assert [section.source for section in sections] == ["a/out/result.json", "b/out/result.json", "~/result.json"]


def test_compared_results_name_another_drafter_as_a_difference(tmp_path):
    other = make_result()
    other.inputs["drafter"].identity = "another"
    (warning,) = specdec.report([saved(make_result(), tmp_path / "a.json"), saved(other, tmp_path / "b.json")]).warnings
    assert warning.endswith("They differ in: drafter.")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep names in Unicode")
def test_a_files_name_need_not_be_utf_8(tmp_path):
    (tmp_path / "caf\udce9.log").write_bytes((LOGS / "dflash-n4.log").read_bytes())
    saved(make_result(), tmp_path / "caf\udce9.json")
    made = specdec.report(tmp_path, output=tmp_path / "r.html")
    assert [section.source for section in made.sections] == ["caf?.json", "caf?.log"]


def test_a_full_stop_is_escaped_only_where_it_would_start_a_list():
    assert markdown_text("1. It ran at 101.71. So (at 4) it pays") == r"1\. It ran at 101.71. So (at 4) it pays"


def test_a_failure_without_a_known_cause_is_quoted_in_full(tmp_path):
    (row,) = log_of(tmp_path, "E srv  server_run_i: exiting due to model loading error").trials
    assert row.error.endswith("The log says: exiting due to model loading error")


@pytest.mark.parametrize("in_a_list", [False, True], ids=["alone", "in a list"])
def test_report_takes_a_result_as_export_does(in_a_list, tmp_path):
    result = make_result()
    (from_file,) = specdec.report(saved(result, tmp_path / "result.json")).sections
    (section,) = specdec.report([result] if in_a_list else result).sections
    assert (section.headline, section.trials) == (from_file.headline, from_file.trials)


def test_the_page_breaks_no_flag_at_its_dashes(tmp_path):
    result = make_result()
    result.warnings = ["Try --n-max 4, <b>or</b> -ngl 0."]
    body = rendered(result, tmp_path)["html"].partition("<body>")[2]
    assert "Try --n-max 4, <b>or</b> -ngl 0." in Page(body).text
    assert "--spec-draft-n-max" in Page(body).text
    assert re.findall(r"\s--?[a-z]", Page(re.sub(r'<span class="flag">.*?</span>', "", body)).text) == []
