"""The whole command, on the real engine."""

import json
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import specdec
from specdec import own_files
from specdec.adaptation.result import compare
from specdec.adaptation.states import StatesReader
from specdec.errors import ExternalError, InputError, RefusedError
from specdec.formats.gguf_values import STRING, array
from tests.support import cli
from tests.support.adapting import steps_until_killed, tiny_drafter, varied_prompts
from tests.support.models import DEMO, rewrite_gguf


@pytest.fixture
def job(tiny_gguf, llama_server, tmp_path):
    (tmp_path / "prompts.txt").write_text("\n".join(varied_prompts(30)))
    paths = {"drafter": tiny_drafter(tmp_path / "drafter"), "target": tiny_gguf, "server": llama_server}
    paths |= {"prompts": tmp_path / "prompts.txt", "output": tmp_path / "adapted"}
    return {name: str(path) for name, path in paths.items()} | {"max_tokens": 12, "engine_flags": ["-t", "1"]}


def test_the_demo_drafter_at_a_tiny_budget(llama_server, smol_gguf, tmp_path, home):
    original, out, prompts = (
        shutil.copytree(DEMO, tmp_path / "original"),
        tmp_path / "adapted",
        tmp_path / "prompts.txt",
    )
    (original / "README.md").write_text("---\nlicense: mit\n---\n")
    prompts.write_text("\n".join(f"Say zanzibar {prompt}" for prompt in varied_prompts(15)))
    flags = ["--prompts", prompts, "-o", out, "--budget", "5s", "--max-tokens", 12, "--server", llama_server, "--json"]
    flags += ["--system", "Help.", "--", "-t", 1, "-c", 256, "-np", 8]
    done = cli.specdec("adapt", original, "--target", smol_gguf, *flags, env={"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["output"] == str(out)
    assert all(1 < result[when]["mean_accepted_length"] < 5 for when in ("before", "after"))
    assert (out / "model.safetensors").read_bytes() != (original / "model.safetensors").read_bytes()
    assert (result["held_out"]["prompts"], result["general"]["prompts"]) == (3, 10)

    ours, served = map(float, re.search(r"length of ([\d.]+), and the server counts (\d\.\d+)", done.stderr).groups())
    assert ours == pytest.approx(served, rel=0.08)
    assert served > 1.2
    assert "-c is not used" in done.stderr
    assert re.search(r"That is few(.|\n)*takes about .* of disk.* of memory to train every weight", done.stderr)

    card = (out / "README.md").read_text()
    assert all(part in card for part in ("license: mit", "| original |", smol_gguf.name, "have seen that user's text"))
    assert str(tmp_path) not in card
    assert {file.name for file in out.iterdir()} == {"README.md", "config.json", "model.safetensors"}
    kept = [file for folder in (out, home) for file in folder.rglob("*") if file.is_file()]
    assert not [file for file in kept if b"zanzibar" in file.read_bytes() or "adapting" in file.parts]
    assert specdec.verify(out, smol_gguf).compatible


def test_a_run_that_is_killed_in_each_step_goes_on_from_there(job, home, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    job["budget"] = "1h"  # so that the prompts and the epochs end the steps, and never the clock

    def killed_in(step, signs):
        return [word for word in steps_until_killed(job, step, signs) if word not in ("Writing", "Choosing")]

    def recorded():
        (journal,) = home.glob("*/adapting/*/journal.jsonl")
        return [json.loads(line)[0] for line in journal.read_text().splitlines() if line]

    def states():
        return {file: file.stat().st_mtime_ns for file in home.glob("*/adapting/*/*.bf16")}

    assert killed_in("Reading", 2) == ["Checking", "Reading"]
    assert killed_in("Collecting", 2) == ["Checking", "Reading", "Collecting"]
    assert "answered" not in recorded() != ["check"]
    assert killed_in("Reading", 3) == ["Collecting", "Reading"]
    read = states()
    assert killed_in("Training", 20) in (["Reading", "Training"], ["Training"])  # the reader may have been ahead
    assert read.items() <= states().items()
    assert {kind.name: kind.size_bytes for kind in specdec.cache().kinds}["adapting"] > 10**5
    assert killed_in("Measuring the adapted", 2) == ["Training", "Measuring", "Measuring"]
    assert len(recorded()) == len(set(recorded()))
    assert not (tmp_path / "adapted").exists()

    events = []
    with specdec.listening(events.append):
        result = specdec.adapt(**job)
    steps = [
        (event.message, event.total) for event in events if event.kind == "start" and "Writing" not in event.message
    ]
    assert steps == [("Measuring the adapted drafter", 14)]
    assert (result.training.answers, result.held_out.verdict) == (24, "gain")
    assert not states()

    with pytest.raises(InputError, match="--force"):
        specdec.adapt(**job)


def test_dflash2_from_its_gguf_with_a_prompt_that_is_too_long(job, tmp_path):
    original = tiny_drafter(tmp_path / "second", dflash2=True)
    job |= {"drafter": specdec.convert(original, job["target"]).output, "budget": "1h", "max_tokens": 8}
    with pytest.raises(InputError, match="--source"):
        specdec.adapt(**job)
    job["prompts"] = [*varied_prompts(20), "9 8 7 " * 2000]
    earlier = tiny_drafter(tmp_path / "adapted", shards=2)
    (earlier / "README.md").write_text("<!-- Written by specdec adapt. -->")
    for file in earlier.iterdir():
        own_files.adopt(file)
    (earlier / "notes.txt").write_text("mine")
    events = []
    with specdec.listening(events.append):
        result = specdec.adapt(**job, source=original, force=True)
    assert {file.name for file in earlier.iterdir()} == {"README.md", "config.json", "model.safetensors", "notes.txt"}
    assert result.drafter == "second"
    assert result.after.mean_accepted_length > result.before.mean_accepted_length
    assert any("exceeds the available context" in event.message for event in events)


def when(step, action):
    return specdec.listening(lambda event: event.kind == "start" and event.message.startswith(step) and action())


def interrupt():
    raise KeyboardInterrupt


def test_a_model_that_came_meanwhile_stays_and_the_work_is_not_lost(job, tmp_path):
    weights = Path(job["output"], "model-00001-of-00002.safetensors")

    def put_it_there():
        weights.parent.mkdir()
        weights.write_text("mine")

    job |= {"prompts": varied_prompts(15), "max_tokens": 8, "budget": "1h", "force": True}
    with when("Measuring the adapted", put_it_there), pytest.raises(InputError, match="exists already"):
        specdec.adapt(**job)
    assert [(file, file.read_text()) for file in weights.parent.iterdir()] == [(weights, "mine")]
    with when("Training", interrupt):
        elsewhere = Path(specdec.adapt(**job | {"output": tmp_path / "elsewhere"}).output)

    shutil.copy(weights, elsewhere)
    with when("Checking", interrupt), pytest.raises(InputError, match="no record of writing it"):
        specdec.adapt(**job | {"output": elsewhere})


def test_a_resumed_run_uses_a_larger_budget(job):
    with when("Measuring the original", interrupt), pytest.raises(KeyboardInterrupt):
        specdec.adapt(**job, budget="1s")
    training = specdec.adapt(**job, budget="1h").training
    assert (training.answers, training.steps) == (24, 56)  # as in a new run


def test_a_worse_drafter_is_a_failure_and_replaces_nothing(job, home, monkeypatch):
    earlier = tiny_drafter(Path(job["output"]))
    (earlier / "README.md").write_text("<!-- Written by specdec adapt. -->")
    before = {file: file.read_bytes() for file in earlier.iterdir()}
    counts = {"original": [(10, 6)] * 16, "adapted": [(10, 4), (10, 7)] * 8}  # too noisy to prove a loss
    monkeypatch.setattr("specdec.adaptation.job.Job.measure", lambda self, work, name: counts[name])
    with pytest.raises(RefusedError, match=r"(?s)worse.*1\.60 before, 1\.55 after") as refusal:
        specdec.adapt(**job, budget="1s", force=True)
    facts = refusal.value.facts
    assert [facts[moment]["mean_accepted_length"] for moment in ("before", "after")] == [1.6, 1.55]
    assert facts["output"] is None
    assert {file: file.read_bytes() for file in earlier.iterdir()} == before
    assert not list(home.glob("*/adapting/*"))


def test_states_that_are_not_the_servers_stop_it_before_the_long_work(job, smol_gguf, monkeypatch):
    def backwards(program, target, flags, layers, *rest):
        return StatesReader(program, target, flags, layers[::-1], *rest)

    monkeypatch.setattr("specdec.adaptation.job.StatesReader", backwards)
    events = []
    with pytest.raises(RefusedError, match="and the server counts"), specdec.listening(events.append):
        specdec.adapt(**job | {"drafter": DEMO, "target": smol_gguf, "budget": "1s"})
    assert not any("answers" in event.message for event in events if event.kind == "start")


def test_what_can_not_work_is_refused_before_any_work(job, tmp_path, home, monkeypatch):
    def refused(error, message, **changes):
        with pytest.raises(error, match=message):
            specdec.adapt(**job | changes)
        assert not list(home.glob("*/adapting/*/*"))

    markov = {f"markov_head.markov_w{i}.weight": (49152, 8) for i in (1, 2)}
    refused(RefusedError, "the method dspark", drafter=tiny_drafter(tmp_path / "dspark", tensors=markov))
    refused(RefusedError, "the activation gelu", drafter=tiny_drafter(tmp_path / "gelu", hidden_act="gelu"))
    folded = {"prism.hadamard.weight_names": array(STRING, ["output.weight"])}
    refused(RefusedError, "can't read the embeddings", target=rewrite_gguf(job["target"], tmp_path / "h.gguf", folded))
    refused(InputError, "made-up acceptance", engine_flags=["--spec-synth-rates", "1,1"])
    refused(InputError, "drafts 1 to 7", n_max=8)
    refused(InputError, "one of this command's inputs", output=job["drafter"], force=True)
    refused(InputError, "a new or an empty folder", output=tmp_path / "gelu", force=True)
    refused(InputError, "can't be written", output=tmp_path / "h.gguf")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
        refused(ExternalError, "not enough disk space")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**8))
    refused(ExternalError, "not enough memory")
    monkeypatch.setitem(sys.modules, "torch", None)
    refused(ExternalError, "-m pip install .torch")


@pytest.mark.parametrize(
    ("after", "verdict"),
    [([(8, 12), (9, 11)], "gain"), ([(8, 12), (11, 9)], "unclear"), ([(12, 8), (11, 9)], "loss")],
)
def test_a_gain_must_hold_over_the_prompts(after, verdict):
    change = compare([(10, 10)] * 4 + [None], [*after, *after, (1, 4)])
    assert (change.verdict, change.prompts, change.before) == (verdict, 4, 2)
