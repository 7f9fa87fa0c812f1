"""Logs as people bring them: failed, wrapped, packed and huge."""

import gzip
import json
import re
import textwrap
import tracemalloc

import pytest
from markdown_it import MarkdownIt

import specdec
from specdec.commands.report import render
from specdec.errors import InputError
from specdec.quoting import markdown_text
from specdec.reports import log_lines, logs
from specdec.toolchain.acceptance import is_near_zero
from specdec.toolchain.llamacpp.symptoms import SYMPTOMS
from tests.support.results import make_result

SLOT = "0.20.000.000 I slot print_timing: id  0 | task 0 | "
TARGET = "0.00.300.100 I srv    load_model: loading model '/home/ann/big.gguf'"
DRAFTER = "0.09.100.200 I common_speculative_init_result: loading draft model '/home/ann/small.gguf'"
FAILED_BATCH = [
    "E srv        decode: failed to process speculative batch",
    "E srv  update_slots: decode() failed: failed to process speculative batch",
    "E srv    send_error: task id = 9, error: decode() failed: failed to process speculative batch",
]


def answer(accepted=200, drafted=400, ending=None):
    rounds = 300 - accepted
    lines = [
        "prompt eval time =      80.00 ms /    40 tokens (    2.00 ms per token,   500.00 tokens per second)",
        "       eval time =    5000.00 ms /   301 tokens (   16.67 ms per token,    60.00 tokens per second)",
        f"draft acceptance = {accepted / (drafted or 1):.5f} ({accepted:5} accepted / {drafted:5} generated), "
        + (ending or f"mean len = {1 + accepted / rounds:5.2f}"),
    ]
    return "\n".join(SLOT + line for line in lines[: 3 if drafted else 2])


@pytest.fixture
def read(tmp_path):
    def section(*lines, name="server.log", **options):
        data = lines[0] if isinstance(lines[0], bytes) else "\n".join([*lines, ""]).encode()
        (tmp_path / name).write_bytes(data)
        return specdec.report(tmp_path / name, **options).sections[0]

    return section


@pytest.mark.parametrize(
    ("line", "advice", "quote"),
    [
        (
            "E llama_model_load: error loading model: unknown model architecture: 'qwen35-dflash-draft'",
            "repair",
            "'qwen35-dflash-draft'",
        ),
        ("llama_model_load: error loading model: unknown model architecture: 'dflash'", "or is a fork", "'dflash'"),
        (
            "E error loading model: done_getting_tensors: wrong number of tensors; expected 81, got 58",
            "DFlash2",
            "got 58",
        ),
        ("CUDA error: invalid argument", "a GPU kernel failed", "CUDA error: invalid argument"),
        ("CUDA error: the resource allocation failed", "out of memory", "resource allocation failed"),
        ("CUDA error: out of memory", "--fit-target", "out of memory"),
        ("E llama_model_load: error loading model: invalid vector subscript", "--fit-target", "vector subscript"),
        (
            r"D:\ann\src\ggml-backend.cpp:898: pre-allocated tensor (output.weight) in a buffer (CUDA1) that can't",
            "--self-contained",
            "ggml-backend.cpp:898: pre-allocated tensor (output.weight) in a buffer (CUDA1) that can't",
        ),
        (
            "/ann/ggml-backend-meta.cpp:543: GGML_ASSERT(a.axis != SPLIT_AXIS_0) failed",
            "--split-mode layer",
            "_0) failed",
        ),
        (
            r"C:\Users\ann\src\models\dflash.cpp:550: invalid DFlash variant",
            "its drafting",
            "550: invalid DFlash variant",
        ),
        ("/home/ann/common/speculative.cpp:608: EAGLE3: target layer id 61 exceeds target n_layer 30", "not fit", "30"),
        ("llama runner terminated: exit status 0xc0000005", "stopped.", "0xc0000005"),
        ("terminate called after throwing an instance of 'std::bad_alloc'", "ran out of memory", "'std::bad_alloc'"),
        (
            "terminate called after throwing an instance of 'vk::E'\n  what():  ErrorDeviceLost",
            "GPU kernel",
            "DeviceLost",
        ),
    ],
)
def test_a_crash_gets_its_cause_whole_and_advice_for_someone_with_a_log(read, line, advice, quote):
    (row,) = read(TARGET, DRAFTER, line, "E srv  llama_server: exiting due to model loading error").trials
    assert advice in row.error.partition("The log says")[0] and row.error.endswith(quote)
    assert not re.search(r"\bann\b|--server|`--`", row.error)


@pytest.mark.parametrize(
    "line",
    [
        "error loading model: llama_model_loader: failed to load model from my secret plans of old/a/x.gguf",
        "error loading model: failed to open 'my secret plan/x.gguf'",
        r"error loading model: failed to open C:\my big old secret plan\x.gguf: no such file",
        "terminate called after throwing an instance of 'E'\n  what():  Failed to parse: error loading model: secret",
        "E srv    send_error: task id = 1, error: Failed to parse input: CUDA error: my secret",
        "error: invalid argument: secret",
    ],
)
def test_a_quote_holds_no_folder_or_prompt_unless_asked(read, line):
    assert "secret" not in read(line).model_dump_json()
    assert "secret" in read(line, unredacted=True).model_dump_json()


def test_what_the_server_survived_is_no_crash_and_no_cause(read):
    survived = (
        "E llama_init_from_model: failed to initialize the context: dflash requires ctx_other to be set",
        "W ggml_cuda_host_malloc: failed to allocate 512.00 MiB of pinned memory: out of memory",
        "W srv  alloc: failed to allocate memory for prompt cache state: std::bad_alloc",
        "W srv  operator(): got exception: Failed to parse input: Segmentation fault",
        "src/main.cpp:12: a compiler's message in a prompt",
    )
    assert read(*survived, answer()) == read(answer())
    assert read(*survived, answer(), "Aborted (core dumped)").trials[0].error.startswith("the server stopped. ")


def test_failed_requests_are_counted_once_each(read):
    section = read(TARGET, DRAFTER, "I srv load_model: loaded multimodal model, 'p.gguf'", answer(), *FAILED_BATCH * 2)
    assert section.trials[0].error is None
    assert re.match(r"2 requests failed in server: .* images\. .* leave out --mmproj", section.warnings[0])


def test_a_log_in_which_every_request_failed_is_reported(read):
    head = "E llama_init_from_model: Gemma4Assistant requires ctx_other to be set"
    lost = "E init: the tokens of sequence 3 in the input batch have inconsistent sequence positions:"
    section = read(TARGET, DRAFTER, head, lost, FAILED_BATCH[0])
    assert section.trials[0].error and "Pass --spec-type draft-mtp" in section.warnings[0]


def test_every_sign_reaches_a_report(read):
    for symptom in SYMPTOMS:
        for sign in symptom.signs:
            name = re.sub("[*?]", "x", "".join(symptom.names[:1]))
            section = read(*symptom.given[:1], f"E main: {sign}{name}", "main: exiting due to model loading error")
            assert symptom.cause in " ".join([section.trials[0].error, *section.warnings])


def test_acceptance_near_zero_is_a_fault(read):
    assert "--source" in read(answer(10, 4350)).warnings[0]
    assert not any("Almost nothing" in warning for warning in read(answer()).warnings)
    assert is_near_zero("dflash", 0, 50, 13) and is_near_zero("dflash", 2, 43, 11)
    # Too few to tell; long drafts that yield 1.7 tokens a round; text without repeats.
    assert not any(is_near_zero(*counts) for counts in (("dflash", 0, 8), ("dflash", 70, 1500, 100), ("ngram", 0, 99)))


def test_the_other_wording_of_acceptance_is_read(read):
    ending = "mean acceptance length =  3.00, acceptance rate per position = (0.800, 0.600, 0.400, 0.200)"
    (row,) = read(answer(ending=ending)).trials
    assert (row.mean_accepted_length, row.n_max, row.accepted_at) == (3, 4, [0.8, 0.6, 0.4, 0.2])


def test_another_servers_log_is_named(read):
    with pytest.raises(InputError, match=r"(?s)log of vLLM.*sweep --url"):
        read("INFO [metrics.py:101] SpecDecoding metrics: Mean acceptance length: 2.37, Accepted: 89 tokens")


def test_a_log_that_a_terminal_wrapped_reads_as_the_whole_one(read):
    lines = "\n".join([TARGET, answer(), answer(100, 800), answer(150, 600)]).splitlines()
    whole = read(*lines)
    for width in range(60, 160):
        assert read(*(line[at : at + width] for line in lines for at in range(0, len(line), width))) == whole, width


def test_figures_that_stay_cut_are_said_to_be(read):
    lines = answer().splitlines()
    assert "Lines are cut off in server" in read(*(line[:120] for line in lines)).warnings[0]
    with pytest.raises(InputError, match="cut off"):
        read(*(part for line in lines for part in textwrap.wrap(line, 80)))


def test_packed_logs_read_as_plain_ones(read):
    text = f'{TARGET}\n{answer()}\nggml.c:12: a "quoted" <cause>\n'
    plain = read(text).trials
    docker = [json.dumps({"log": line, "stream": "stderr"}) for line in text.splitlines(keepends=True)]
    assert read(gzip.compress(text.encode()), name="server.log.gz").trials == plain
    assert read(*docker).trials == plain
    assert read(b"\0" * 5000 + text.encode()).trials == plain
    with pytest.raises(InputError, match="damaged gzip"):
        read(gzip.compress(text.encode())[:-20])


def test_figures_across_the_edge_of_a_block_are_read(read):
    text = (answer() + "\n") * 6000
    (row,) = read(text.replace("\n", "\r\n").encode("utf-16")).trials
    assert (row.requests, row.accepted, row.tokens_per_second) == (6000, 6000 * 200, 60)


def test_long_lines_and_idle_ones_take_no_memory(tmp_path):
    idle = "I srv  update_slots: all slots are idle\n" * 500_000
    (tmp_path / "a.log").write_text(
        f"{answer()}\n{idle}{'statistics a: #calls #gen drafts = 1 ' * 500_000}\n{answer()}"
    )
    tracemalloc.start()
    try:
        (run,) = logs.read_log(tmp_path / "a.log")
        assert len(run.requests) == 2 and tracemalloc.get_traced_memory()[1] < 15 * 10**6
    finally:
        tracemalloc.stop()


def test_each_limit_refuses(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.log").open("wb") as file:
        file.truncate(log_lines.MOST_BYTES + 1)
    with pytest.raises(InputError, match=r"at most 1\.0 GB"):
        specdec.report(tmp_path / "huge.log")
    with pytest.raises(InputError, match="200 times"):
        read(gzip.compress(b"a" * 30 * 10**6))
    with pytest.raises(InputError, match="is a model"):
        read(b"GGUF\3\0\0\0")
    monkeypatch.setattr(logs, "MOST_STARTS", 2)
    with pytest.raises(InputError, match="and 2 starts"):
        read(*(f"[{port}] CUDA error" for port in range(8080, 8083)))
    monkeypatch.setattr(logs, "MOST_REQUESTS", 2)
    with pytest.raises(InputError, match="at most 2 requests"):
        read(*[answer()] * 3)
    with pytest.raises(InputError, match="at most 2 requests"):
        read("\n".join([answer()] * 3).encode("utf-16"))
    assert read(*[answer()] * 2).trials[0].requests == 2


@pytest.mark.parametrize("form", ["html", "md", "csv"])
def test_no_form_holds_a_character_that_steers_the_reader(form):
    steering = "\x1b\x07\x9b\u202e\u2066"
    result = make_result(engine_flags=["--alias", f"a{steering}\rb"], warnings=[f"a{steering}b"])
    result.inputs["target"].name = result.trial("dflash-8").error = f"نموذج{steering}"
    text = render(specdec.report(result, unredacted=True), form)
    assert "نموذج" in text and not re.search(rf"[{steering}]|\r(?!\n)", text)


def test_a_dash_is_escaped_only_where_it_would_be_markup():
    assert [markdown_text(text) for text in ("-c 4096", "--metrics")] == ["-c 4096", "--metrics"]
    for text in ("- a", "+ a", "-", "--", "---", "- - -", "-c 4096"):
        assert MarkdownIt().render(f"- {markdown_text(text)}") == f"<ul>\n<li>{text}</li>\n</ul>\n"
