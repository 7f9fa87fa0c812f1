"""tune: from a model, or from a server's entry, to the fastest way to run it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specdec import progress, storage
from specdec.engines.options import parse_options
from specdec.errors import InputError, RefusedError
from specdec.exports.applying import Applied, apply_result
from specdec.exports.entry_options import options_from
from specdec.results.next_step import NextStep, next_step
from specdec.results.result import SweepResult
from specdec.results.result_file import require_result_file
from specdec.results.whole_requests import RequestGain, request_gain
from specdec.search.candidates import gather
from specdec.search.sweep import prepared_sweep
from specdec.search.tuned_sweep import measure_tuned
from specdec.sources.reference import ModelName

_NO_OPTIONS = ("model", "from_file", "name", "apply", "output", "yes")


class Tuning(SweepResult):
    """A sweep's result, and what follows from it."""

    whole_requests: RequestGain | None = None  # where something was faster
    change: Applied | None = None  # of the entry that --from names
    next_step: NextStep | None = None  # where nothing was


def tune(
    model: ModelName | None = None,
    *,
    drafter: ModelName | Sequence[ModelName] | None = None,
    from_file: str | Path | None = None,
    name: str | None = None,
    apply: bool = False,
    prompts: str | Path | Sequence[Any] | None = None,
    budget: str | float | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    thinking: bool | None = None,
    fresh: bool = False,
    server: str | Path | None = None,
    engine_flags: Sequence[str] | None = None,
    output: str | Path | None = None,
    yes: progress.Consent = False,
) -> Tuning:
    """Find what may draft for the model, choose the most promising, and measure that against how it runs now.

    The arguments are the command's flags; `from_file` is --from.
    """
    given = {key: value for key, value in locals().items() if key not in _NO_OPTIONS} | {"target": model}
    if not (model or from_file):
        raise InputError("there is no model to tune", fix="Name it, or your server's settings with --from.")
    if apply and not from_file:
        raise InputError("--apply changes the entry that --from names", fix="Add --from FILE in place of the model.")
    is_as_served = not (engine_flags or server) and temperature is None and thinking is None
    if apply and not is_as_served:
        raise InputError(
            "with engine flags, --server, --temperature or --thinking, the entry is not measured as it will be served",
            fix="Put them into the entry, or leave out --apply.",
        )
    parsed, result_file = parse_options(**given), storage.user_path(output) if output else None
    if result_file:
        require_result_file(result_file)
    with options_from(from_file, name, parsed) as options:
        gathered = gather(options, yes)
        with prepared_sweep(gathered.options, yes) as ready:
            result = measure_tuned(ready, gathered, result_file, keeps_a_gain=bool(from_file) and not apply)
    tuning = Tuning(**dict(result))
    if result.recommendation.verdict == "faster":
        tuning.whole_requests = request_gain(result)
    elif not result.has_too_many_failures:
        tuning.next_step = next_step(result, has_own_prompts=prompts is not None, lacks_consent=gathered.lacks_consent)
    if from_file and is_as_served and tuning.whole_requests and tuning.whole_requests.holds:
        try:
            tuning.change = apply_result(result, storage.user_path(from_file), name, write=apply, consent=yes)
        except RefusedError as error:
            if apply:
                progress.note("What was measured is kept: see `specdec report`.")
                raise
            tuning.warnings = [*tuning.warnings, f"specdec can't change this entry: {error.message}. {error.fix}"]
    return tuning
