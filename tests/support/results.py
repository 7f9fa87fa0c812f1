"""Results to publish, varied from one that a real sweep wrote (with its paths shortened)."""

import json
import math
import subprocess

from specdec.results.result import SweepResult
from specdec.results.statistics import Comparison, Observation
from specdec.results.verdict import judged
from specdec.toolchain.llamacpp.drafting import llama_flags
from specdec.toolchain.llamacpp.flags import option_flags, variables_of, with_variables
from tests.support.models import DATA

COMMIT = "0123456789abcdef0123456789abcdef01234567"
HOSTILE = "=cmd|'/c calc'!A1 <script>alert(\"x\")</script> `id` $(id) *a* [b](c) &amp;"
GAINING = {"none": [26, 26.2], "dflash-2": [32, 32.1], "dflash-4": [39, 39.4], "dflash-8": [30, 30.3]}
LOSING = {"none": [26, 26.2], "dflash-2": [18, 18.1], "dflash-4": [20, 20.2], "dflash-8": [15, 15.1]}
NOISY = {"none": [26, 26.2], "dflash-2": [18, 27], "dflash-4": [31, 19], "dflash-8": [15, 22]}


def make_result(
    target="/models/My Model-Q4_K_M.gguf",
    drafter="/models/d.gguf",
    engine_flags=("-c", "4096", "-np", "1"),
    program="/opt/llama-server",
    settings=None,
    speeds=GAINING,
    **changes,
):
    """The trials are none and dflash-2, -4 and -8. dflash-4 leads."""
    stored = json.loads((DATA / "result.json").read_text()) | changes
    result = SweepResult.model_validate(stored)
    result.inputs["target"].name = str(target).rpartition("/")[2]
    result.inputs["target"].reference = result.inputs["target"].file = str(target)
    result.inputs["drafter"].reference, result.inputs["drafter"].file = f"lab/X-DFlash@{COMMIT}", str(drafter)
    result.engine.flags = list(engine_flags)
    for trial in result.trials:
        trial.drafter, trial.settings = str(drafter) if trial.n_max else None, settings or {}
        drafting = llama_flags(trial.method, trial.n_max, trial.drafter) if trial.n_max else []
        varied = option_flags(trial.settings)
        words = [str(program), "-m", str(target), *drafting, *engine_flags, *varied]
        trial.command = with_variables(variables_of(trial.settings), words)
    advice = {"leader": "dflash-4", "best_drafting": "dflash-4", "others_ruled_out": True, "ties": []}
    result.recommendation = result.recommendation.model_copy(update=advice)
    set_speeds(result.trials, speeds)
    return judged(result)


def set_speeds(trials, speeds, prompt_speeds=None):
    """Each trial's tokens a second, in its two starts. The first trial is the baseline."""
    starts = [Observation(t.id, number, math.log(speed)) for t in trials for number, speed in enumerate(speeds[t.id])]
    comparison, baseline = Comparison(starts), trials[0].id
    for trial in trials:
        trial.speed_by_start, trial.tokens_per_second = [*speeds[trial.id]], comparison.speed(trial.id)
        trial.speedup = comparison.ratio(trial.id, baseline)
        trial.speedup_interval = comparison.interval(trial.id, baseline)
        trial.prompt_tokens_per_second = (prompt_speeds or {}).get(trial.id, 500)
        for sample in trial.samples:
            sample.seconds = sample.timed_tokens / trial.speed_by_start[sample.start]
            sample.prompt_seconds = sample.prompt_tokens / trial.prompt_tokens_per_second
        trial.request_seconds = sum(s.seconds + s.prompt_seconds for s in trial.samples) / len(trial.samples)


def saved(result, path):
    path.write_text(result.model_dump_json())
    return path


def words_seen_by_sh(text):
    """The arguments that a real shell passes on."""
    *marks, line = text.splitlines()
    script = "\n".join([*marks, f"printf '%s\\0' {line}"])
    return subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout.split("\0")[:-1]


def drafting_by(result, method, drafter=None):
    """The same trials, under the same ids, with another method and the drafter that `drafter` names."""
    for trial in result.trials:
        if trial.n_max:
            trial.method, trial.drafter = method, trial.drafter if drafter else None
            trial.drafter_input = "drafter" if drafter else None
    if drafter:
        result.inputs["drafter"].reference = drafter
    return result
