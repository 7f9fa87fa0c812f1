"""A report finds what a log's totals hide, and takes its advice from the name in the telling line."""

import html

import pytest

import specdec
from specdec.commands.report import render
from tests.support.models import DATA

REPORTED = DATA / "reported"
MTP = "I common_speculative_init: adding speculative implementation 'draft-mtp'"


def request(prompt=100, accepted=150, drafted=200, *, cached=0, reading=1000, writing=50, tokens=251):
    """`reading` and `writing` are in tokens a second."""

    def timing(count, speed):
        return f"{1000 * count / speed:.2f} ms / {count} tokens (1.00 ms per token, {speed} tokens per second)"

    lines = [
        f"prompt eval time = {timing(prompt, reading)}",
        f"       eval time = {timing(tokens, writing)}",
        *[f"draft acceptance = 0.5 ({accepted} accepted / {drafted} generated)"] * bool(drafted),
        f"slot release: id 0 | task 0 | stop processing: n_tokens = {cached + prompt + tokens - 1}, truncated = 0",
    ]
    return "\n".join(lines)


def plain(prompt=100, **pace):
    return request(prompt, 0, 0, **pace)


@pytest.fixture
def report(tmp_path):
    def made(*lines, **others):
        logs = {"server": lines, **others}
        for name, its_lines in logs.items():
            (tmp_path / f"{name}.log").write_text("\n".join(its_lines))
        return specdec.report([tmp_path / f"{name}.log" for name in logs])

    return made


@pytest.mark.parametrize(
    ("logs", "answers"),
    [
        ("prefill-plain prefill-mtp", ["run at 0.89× the baseline", "writes at 1.03× and reads prompts 20% slower"]),
        ("mtp-long-prompts", ["0% was accepted on long prompts (4,600 tokens or more), against 75%", "a fault"]),
        ("dflash-invalid-logits", ["12 errors", "a fault", "the fork", "invalid reduced-logits token -1"]),
        ("dspark-architecture", ["made for a fork", "specdec convert", "'dspark'"]),
        ("tensor-offset", ["quant type", "a fork's", "'dspark.fc.weight' has offset 270172160, expected 286064640"]),
        ("split-inputs-assert", ["several GPUs", "Update llama.cpp", "GGML_SCHED_MAX_SPLIT_INPUTS"]),
        ("ngram-context-shift", ["Leave out --context-shift", "idx_last_check"]),
        ("no-mmap", ["For --no-mmap, use --load-mode none", "for both, --load-mode mlock"]),
        ("mtp-one-accepted", ["Almost nothing was accepted", "specdec verify", "unquantised cache"]),
        ("recurrent-not-supported", ["take back the target's rejected tokens", "Update llama.cpp"]),
    ],
)
def test_a_reported_fault_gets_its_answer(logs, answers):
    made = specdec.report([REPORTED / f"{name}.log" for name in logs.split()])
    text = html.unescape(render(made, "md"))
    assert [answer for answer in answers if answer not in text] == []


def test_a_collapse_is_shown_by_length_and_by_request():
    made = specdec.report(REPORTED / "mtp-long-prompts.log")
    by_length, by_request = made.sections[0].breakdowns
    assert [(group.label, group.accepted) for group in by_length.groups] == [
        *(("60–120", 481), ("900", 238), ("4,600", 0), ("9,200", 0))
    ]
    assert [group.prompt_tokens for group in by_request.groups] == [60, 900, 4600, 9200, 120]
    for form in ("md", "html"):
        assert all(part in render(made, form) for part in ("By prompt length", "By request", "241 / 318"))


@pytest.mark.parametrize(
    ("requests", "finding"),
    [
        ([request(), *[request(accepted=1)] * 40], "from request 2 on, against 75% before it. That points to a fault"),
        ([request(900), request(300), request(500, 0), request(400, 0)], "0% was accepted from request 3 on"),
        ([request(), request(), plain(), plain()], "0% was accepted from request 3 on"),
        ([request(), request(20, 0, cached=8000), request()], "on long prompts (8,020 tokens or more)"),
        ([request(5000, 40), request(), request(6000, 44)], "21% was accepted on long prompts (5,000 tokens or more)"),
        ([request(accepted=0), request()] * 3, "almost nothing was accepted in 3 of 6 requests, against 75%"),
    ],
)
def test_each_kind_of_collapse_is_named(report, requests, finding):
    (section,) = report(MTP, *requests).sections
    assert finding in section.reasons[0] and 1 < len(section.breakdowns[-1].groups) <= 20
    assert sum(group.requests for group in section.breakdowns[-1].groups) == len(requests)
    assert not any("Almost nothing" in warning for warning in section.warnings)


@pytest.mark.parametrize(
    "lines",
    [
        [MTP, request(100, 170), request(4000, 80)],
        [MTP, *[request(accepted=accepted) for accepted in (190, 40, 180, 170, 45)]],
        [MTP, request(), request(5000, 0, 4, tokens=3)],
        [MTP, request(accepted=1), request(5000, 0)],
        ["adding speculative implementation 'ngram-mod'", request(), request(5000, 0), plain()],
    ],
    ids=["code and prose", "one poor answer", "too few to tell", "poor throughout", "n-grams"],
)
def test_an_ordinary_spread_is_no_collapse(report, lines):
    (section,) = report(*lines).sections
    assert (section.reasons, section.breakdowns) == ([], [])


def test_runs_are_ranked_by_whole_requests_of_the_baselines_lengths(report):
    (section,) = report(
        plain(10_000, tokens=500),
        writer=[request(10_000, reading=500, writing=100, tokens=200)],
        reader=[request(10_000, writing=80, tokens=900)],
    ).sections
    gains = {row.id: row.whole_requests_speedup for row in section.trials}
    assert gains == pytest.approx({"server": 1, "writer": 20 / 25, "reader": 20 / 16.25})
    assert (section.best_drafting, section.whole_requests.speedup) == ("reader", gains["reader"])
    assert "writer writes faster than reader, but its whole requests take longer." in section.warnings


def test_a_gain_that_hides_a_loss_on_long_prompts_says_so(report):
    drafting = [request(prompt, reading=500, writing=100, tokens=500) for prompt in (10_000, 100, 200)]
    (section,) = report(*(plain(prompt, tokens=500) for prompt in (100, 200, 10_000)), mtp=drafting).sections
    assert section.whole_requests.speedup > 1
    assert "run at 0.80× on long prompts (10,000 tokens or more), against 1.92×" in section.reasons[0]


def test_a_routers_rows_are_named_by_their_entries_though_a_port_is_used_again(report):
    def served(entry, port, *requests):
        lines = "\n".join(requests).splitlines()
        yield f"I srv load: spawning server instance with name={entry} on port {port}"
        yield from (f"[{port}] {line}" for line in ("I srv  llama_server: initializing ...", *lines))

    log = [*served("chat", 40001, plain()), *served("my coder", 40002, request()), *served("big", 40001, plain(9))]
    assert {row.id for row in report(*log).sections[0].trials} == {"chat", "my coder", "big"}
    assert {row.id for row in report(*log, old=log).sections[0].trials} >= {"chat (server)", "chat (old)"}


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("error loading model: unknown model architecture: 'qwen3-domino'", "no update helps"),
        ("error loading model: unknown model architecture: 'gemma4_mtp'", "no update helps"),
        ("error loading model: unknown model architecture: 'eagle3'", "architecture. Update"),
        ("llama-mtp[7]: error loading model: unknown model architecture: 'qwen9'", "architecture. Update"),
        ("tensor 'fc.weight' has invalid ggml type 142. should be in [0, 42)\nfailed to load model", "quant type"),
        ("error: invalid argument: --direct-io", "--load-mode dio"),
        ("error: invalid argument: -cd", "Leave it out"),
        ("error: invalid argument: -rtr", "ik_llama.cpp's"),
        ("error: invalid argument: --spec-type", "a newer build"),
        ("error: invalid argument: --mmap-all", "it rejected a flag. Check"),
        ("failed to initialize router models: option 'typo' not recognized in preset 'mlock'", "a flag. Check"),
        ("/src/common/ngram-map.cpp:257: map.size_last_begin > cur_len: 9 > 8", "another kind of n-gram"),
        ("/src/ggml.c:3000: GGML_ASSERT(ggml_can_repeat(b, a)) failed", "run it without drafting"),
    ],
)
def test_the_name_in_the_telling_line_chooses_the_advice(report, line, advice):
    assert advice in report(line).sections[0].trials[0].error


@pytest.mark.parametrize(
    ("line", "quote"),
    [
        ("0.01.000.000 E spec        draft: llama_process[2] returned -1", "llama_process[2] returned -1"),
        ("W dspark: non-finite logits in row 3 after 'my secret'", "dspark: non-finite logits in row 3 after"),
        ("W spec common_specu: backend offload failed for seq_id=0; using CPU sampler", None),
        ("D spec        draft:  - seq_id 0, draft candidate 0, pos 1: 77 (0.9) ' invalid'", None),
        ("W srv operator(): got exception: draft: invalid secret", None),
    ],
)
def test_a_drafters_errors_are_counted_in_any_words(report, line, quote):
    warnings = report(MTP, line, line, request()).sections[0].warnings
    found = [warning for warning in warnings if warning.startswith("The drafter logged 2 errors")]
    assert [warning.endswith(quote) for warning in found] == ([True] if quote else [])
