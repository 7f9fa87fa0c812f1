"""The table of symptoms, held against llama.cpp's source and its real server."""

import fnmatch
import re
import subprocess

import pytest

import specdec
from specdec.errors import OutOfMemoryError
from specdec.formats.gguf_values import scalar
from specdec.toolchain.llamacpp import diagnosis, symptoms
from tests.support import servers, troubleshooting
from tests.support.models import DEMO, rewrite_gguf

# Words that llama.cpp's own source does not spell.
FROM_ELSEWHERE = {
    *("bad allocation", "_M_range_check", "invalid vector subscript"),  # C++ libraries
    *("Insufficient Memory", "Illegal instruction"),  # Metal, and shells
    *("error: unknown argument: ", "unable to load model"),  # ik_llama.cpp and old builds
    "encoder requires n_ubatch >= n_tokens",  # forks
    "the resource allocation failed",  # cuBLAS
    *("blobs/sha256-", "blobs\\sha256-"),  # the paths of Ollama's models
}
SOURCE_FILES = {sign for symptom in symptoms.SYMPTOMS for sign in symptom.signs if sign.endswith(".cpp:")}
# Words with a value filled in, and the format that gives them.
FILLED_IN = {
    **dict.fromkeys(SOURCE_FILES, '"%s:%d: "'),
    "router models: option '": "option '%s' not recognized in preset",
    "pre-allocated tensor (output.weight)": "pre-allocated tensor (%s)",
    "pre-allocated tensor (token_embd.weight)": "pre-allocated tensor (%s)",
    "CUDA error": 'GGML_CUDA_NAME " error',
    "ROCm error": 'GGML_CUDA_NAME "ROCm"',
    "architecture: 'dflash-draft'": "unknown model architecture: '",
    "-dflash-draft'": "unknown model architecture: '",
    "unknown model architecture: 'dflash'": "unknown model architecture: '",
}


def test_every_sign_is_in_the_pinned_source(llama_tree):
    folders = ("common", "src", "tools/server", "ggml/src", "ggml/include")
    files = [file for folder in folders for file in (llama_tree / folder).rglob("*.[ch]*") if file.is_file()]
    source = "\n".join(file.read_text(errors="replace") for file in files)
    signs = {words for symptom in symptoms.SYMPTOMS for words in (*symptom.signs, *symptom.given)}
    signs |= {*symptoms.HARMLESS, symptoms.DRAFTING_FAILED}
    assert signs >= FROM_ELSEWHERE | FILLED_IN.keys()
    assert [sign for sign in sorted(signs - FROM_ELSEWHERE) if FILLED_IN.get(sign, sign) not in source] == []
    assert {f"{file.name}:" for file in files} >= SOURCE_FILES


def test_the_pinned_source_has_each_successor_and_no_dropped_flag(llama_tree):
    known = set(re.findall(r'"(--?[a-z][\w-]*)"', (llama_tree / "common" / "arg.cpp").read_text()))
    dropped = [symptom for symptom in symptoms.SYMPTOMS if symptom.names and "older builds had" in symptom.cause]
    names = [name for symptom in dropped for name in symptom.names]
    assert "mlock" in names and not any(fnmatch.filter({flag.lstrip("-") for flag in known}, name) for name in names)
    advised = {flag for symptom in dropped for flag in re.findall(r"--[\w-]+", symptom.fix) if flag[2:] not in names}
    assert "--load-mode" in advised and advised <= known


def test_no_row_is_hidden_by_an_earlier_one():
    for symptom in symptoms.SYMPTOMS:
        for sign in symptom.signs:
            for name in symptom.names or [""]:
                line = f"E main: {sign}{re.sub('[*?]', 'x', name)}"
                assert diagnosis.diagnose([*symptom.given[:1], line]).symptom is symptom


def test_the_troubleshooting_page_has_the_table():
    page = troubleshooting.PAGE.read_text()
    assert page == troubleshooting.render(), "Run: python -m tests.support.troubleshooting"
    assert all(symptom.signs[0].strip() in page for symptom in symptoms.SYMPTOMS)


@pytest.fixture(scope="module")
def drafter(smol_gguf, tmp_path_factory):
    folder = tmp_path_factory.mktemp("Ann's drafters")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECDEC_HOME", str(folder / "cache"))
        specdec.convert(DEMO, smol_gguf, output=folder / "d.gguf")
    return folder / "d.gguf"


def changed(values):
    return lambda drafter, path: rewrite_gguf(drafter, path, values)


def cut(drafter, path):
    path.write_bytes(drafter.read_bytes()[:-100_000])


@pytest.mark.parametrize(
    ("flags", "spoil", "cause", "quote"),
    [
        ("--no-such-flag", None, "rejected a flag", "invalid argument: --no-such-flag"),
        ("--draft-max 4", None, "older builds had", "the argument has been removed"),
        ("--no-mmap --mlock", None, "older builds had", "invalid argument: --no-mmap"),
        ("-fa --jinja", None, "took no value", 'argument "-fa"'),
        ("", changed({"general.architecture": scalar("dspark")}), "no update helps", "architecture: 'dspark'"),
        ("--spec-type dflash", None, "that kind of drafting", "unknown speculative type"),
        ("--spec-type draft-mtp", None, "has no MTP head", "MTP layers"),
        ("-fa off -ctv q8_0", None, "needs flash attention", "flash_attn"),
        (
            "",
            changed({"general.architecture": scalar("dflash-draft")}),
            "made for a fork",
            "architecture: 'dflash-draft'",
        ),
        ("", changed({"dflash.target_layers": None}), "name the target's layers", "'target_layers' in GGUF metadata"),
        ("", changed({"dflash.block_count": None}), "lacks something", "dflash.block_count"),
        ("", cut, "is cut off", "not within the file bounds"),
    ],
)
def test_a_real_failure_has_one_cause_in_a_report_and_in_a_sweep(
    llama_server, smol_gguf, drafter, tmp_path, flags, spoil, cause, quote
):
    command = [llama_server, "-m", smol_gguf, "-c", "256", "--port", str(servers.free_port()), "-t", "1"]
    if spoil:
        spoil(drafter, spoilt := drafter.with_name("spoilt.gguf"))
        command += ["-md", spoilt, "--spec-type", "draft-dflash", "--log-verbosity", "4"]
    with (log := tmp_path / "server.log").open("w") as output:
        subprocess.run([*command, *flags.split()], stdout=output, stderr=output, timeout=120)
    (row,) = specdec.report(log).sections[0].trials
    advice, _, said = row.error.partition("The log says: ")
    assert cause in advice and quote in said and "Ann" not in said and "`--`" not in advice
    assert cause in diagnosis.explain("it stopped", log.read_text(errors="replace")).message


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("-md DRAFTER --spec-type draft-dflash", None),
        ("-md DRAFTER --spec-type draft-eagle3", "Drafting failed to start in server, so it ran without: --spec-type"),
        ("-md TARGET", "A drafter was loaded in server, and never drafted"),
    ],
)
def test_a_real_server_that_runs_on_shows_its_faults(llama_server, smol_gguf, drafter, tmp_path, flags, warning):
    words = [{"DRAFTER": drafter, "TARGET": smol_gguf}.get(word, word) for word in flags.split()]
    log = tmp_path / "server.log"
    command = [llama_server, "-m", smol_gguf, "-c", "256", "-np", "1", "-t", "1", "--log-file", log, *words]
    with servers.serving(command) as client:
        servers.chat(client, max_tokens=6)
        assert "error" in servers.chat(client, messages=[{"role": "user", "content": "my secret " * 300}])
        servers.wait_for(lambda: "send_error" in log.read_text(errors="replace"))
    (section,) = specdec.report(log).sections
    assert [(row.requests, row.error) for row in section.trials] == [(1, None)]
    faults = [text for text in section.warnings if not text.startswith(("Each row", "Where a log", "To settle"))]
    (too_long,) = [text for text in faults if text.startswith("A request failed in server: a prompt is longer")]
    assert too_long.endswith("exceeds the available context size (256 tokens)")
    assert [text[: len(warning or "")] for text in faults if text != too_long] == ([warning] if warning else [])


def test_a_real_router_names_its_entries_and_a_dropped_key(llama_server, smol_gguf, tmp_path):
    presets, log = tmp_path / "models.ini", tmp_path / "router.log"
    shared = f"[*]\nmodel = {smol_gguf}\nctx-size = 256\nthreads = 1\n"
    presets.write_text(f"{shared}[chat]\n[coder]\nspec-type = ngram-simple\n")
    command = [llama_server, "--models-preset", presets, "--log-file", log]
    with servers.serving(command) as client:
        for entry in ("chat", "coder", "coder"):
            servers.chat(client, model=entry, max_tokens=4)
        servers.wait_for(lambda: log.read_text(errors="replace").count("total time") == 3)
    assert {row.id: row.requests for row in specdec.report(log).sections[0].trials} == {"chat": 1, "coder": 2}

    presets.write_text(f"{shared}[chat]\nno-mmap = on\n")
    subprocess.run([*command, "--port", str(servers.free_port())], capture_output=True, timeout=120)
    (row,) = specdec.report(log).sections[0].trials
    assert "--load-mode none" in row.error and row.error.endswith("option 'no-mmap' not recognized in preset")


def test_a_failed_start_names_the_successor_of_a_dropped_flag():
    assert "for both, --load-mode mlock" in diagnosis.explain("it stopped", "error: invalid argument: --mlock").fix


def test_memory_that_runs_out_with_a_drafter_names_the_margin_of_fit():
    full = "E alloc_buffer: allocating 1751.00 MiB on device 0: cudaMalloc failed: out of memory"
    left_out = "W fit: failed to measure the memory of the extra model, fitting without it: no context"
    with_drafter, without = (diagnosis.explain("it stopped", log) for log in (f"{left_out}\n{full}", full))
    assert isinstance(with_drafter, OutOfMemoryError) and isinstance(without, OutOfMemoryError)
    assert "--fit-target" in with_drafter.fix and "--fit-target" not in without.fix and "after `--`" in without.fix
    assert isinstance(diagnosis.explain("it stopped", left_out, -9), OutOfMemoryError)
    assert not isinstance(
        diagnosis.explain("it stopped", "W failed to allocate 9 MiB of pinned memory"), OutOfMemoryError
    )


def test_an_abort_is_explained_by_its_message_and_not_by_its_backtrace():
    frames = ["/bin/llama-server(+0x1412e3b)[0x555db3106e3b]", "/lib/libc.so.6(__libc_start_main+0x8b)[0x7f8d3e02a28b]"]
    log = "\n".join(["ggml-cuda/mmvq.cu:1192: fatal error", *frames * 8])
    assert diagnosis.explain("it stopped", log, -6).detail == "ggml-cuda/mmvq.cu:1192: fatal error"


def loading(layers, **mib):
    lines = [f"load_tensors: offloaded {layers} layers to GPU"]
    lines += [f"load_tensors: {name:>12} model buffer size = {size:8.2f} MiB" for name, size in mib.items()]
    return "\n".join([*lines, "llama_context: constructing", ""])


def test_placement_shows_moved_experts_and_nothing_of_the_drafter():
    plain = loading("41/41", CPU_Mapped=9000, CUDA0=8192, CUDA1=2048)
    assert diagnosis.placement(plain) == "41/41 layers on GPU, 10.00 GiB of weights off the CPU"
    assert diagnosis.placement(loading("41/41", CPU_Mapped=9000, CUDA0=7700, CUDA1=2048)) != diagnosis.placement(plain)
    unused_head = f"W model has unused tensor blk.40.nextn.eh_proj.weight (size = {2**29} bytes) -- ignoring\n"
    alike = (
        plain + loading("6/6", CUDA0=1751),
        loading("0/41", CUDA0=0) + plain,
        unused_head + loading("41/41", CUDA_Host=9000, CUDA0=8192, CUDA1=1536),
    )
    assert {diagnosis.placement(log) for log in alike} == {diagnosis.placement(plain)}
    assert diagnosis.placement("load_tensors:   CPU_Mapped model buffer size =   256.63 MiB\n") is None
