"""A report's section from servers' logs. A log has no repeated starts, so it can rank but never prove."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from specdec.catalog import NO_DRAFTING, UNKNOWN_METHOD
from specdec.numbering import numbered_apart
from specdec.publish.reports.logs import Run
from specdec.publish.reports.privacy import Redactor
from specdec.publish.reports.summary import Row, Section
from specdec.publish.servers.deployment import file_name
from specdec.textfiles import encodable
from specdec.toolchain.diagnosis import find_symptom
from specdec.toolchain.llamacpp import diagnosis
from specdec.toolchain.llamacpp.drafting import method_of
from specdec.tuning.protocol import Measurement
from specdec.tuning.result import without_n_max

_METHOD_IN_NAME = re.compile(r"(?<![a-z])(dflash|mtp|eagle3|ngram)(?![a-z])")
_N_MAX_IN_NAME = re.compile(r"(?<![a-z0-9])n(?:[-_]?max)?[-_=]?(\d{1,3})(?![a-z0-9])")
# A draft is cut short only at the end of an answer, unless p-min is set.
_FULL_DRAFT_SHARE = 0.97


def logs_section(logs: Sequence[tuple[Path, list[Run]]], *, redact: bool) -> Section:
    runs = dict(_named(logs))
    hide = Redactor((run.model for run in runs.values() if run.model), active=redact)
    rows = [_row(name, run, hide) for name, run in runs.items()]
    rows.sort(key=lambda row: -(row.tokens_per_second or 0))
    timed = [row for row in rows if row.tokens_per_second]
    drafting = [row for row in timed if row.method != NO_DRAFTING]
    plain = [row for row in timed if row.method == NO_DRAFTING]
    best = next(iter(drafting), None)
    baseline = next((base for row in drafting for base in plain if _is_same_work(runs[base.id], runs[row.id])), None)
    for row in timed:
        if baseline and _is_same_work(runs[row.id], runs[baseline.id]):
            row.speedup = (row.tokens_per_second or 0) / (baseline.tokens_per_second or 1)
    models = sorted({file_name(run.model) for run in runs.values() if run.model})
    return Section(
        kind="logs",
        source=encodable(logs[0][0].name) if len(logs) == 1 else f"{len(logs)} logs",
        title="Server logs",
        synthetic=any(run.synthetic for run in runs.values()),
        verdict="inconclusive",
        headline=_headline(timed, best, baseline),
        best_drafting=best.id if best else None,
        baseline=baseline.id if baseline else None,
        trials=rows,
        warnings=list(_doubts(timed, runs, best)),
        setup={"Model": hide.text(", ".join(models))} if models else {},
    )


def log_figures(name: str, method: str, n_max: int | None, requests: Sequence[Measurement]) -> Row:
    """Totals over totals, as in a sweep."""

    def ratio(top: float, bottom: float) -> float | None:
        return top / bottom if bottom else None

    answers = [request for request in requests if request.tokens > 1]
    counted = [request for request in requests if request.rounds]
    positioned = [request for request in counted if request.accepted_at]
    accepted, drafted = sum(r.accepted for r in requests), sum(r.drafted for r in requests)
    gain = ratio(sum(r.accepted for r in counted), sum(r.rounds for r in counted))
    positions = zip_longest(*(request.accepted_at for request in positioned), fillvalue=0)
    return Row(
        id=name,
        series=without_n_max(name, n_max),
        method=method,
        n_max=n_max,
        requests=len(requests),
        tokens_per_second=ratio(sum(r.timed_tokens for r in answers), sum(r.seconds for r in answers)),
        prompt_tokens_per_second=ratio(sum(r.prompt_tokens for r in requests), sum(r.prompt_seconds for r in requests)),
        accepted=accepted if drafted else None,
        drafted=drafted or None,
        acceptance_rate=ratio(accepted, drafted),
        mean_accepted_length=None if gain is None else 1 + gain,
        accepted_at=[sum(counts) / sum(r.rounds for r in positioned) for counts in positions] or None,
    )


def _named(logs: Sequence[tuple[Path, list[Run]]]) -> Iterator[tuple[str, Run]]:
    """By their file, and by number where that is not enough."""
    names = numbered_apart([encodable(path.stem) for path, found in logs for _ in found], " #")
    return zip(names, (run for _, found in logs for run in found), strict=True)


def _row(name: str, run: Run, hide: Redactor) -> Row:
    method = _method(name, run)
    row = log_figures(name, method, 0 if method == NO_DRAFTING else _n_max(name, run), run.requests)
    if run.failure:
        evidence = run.sign if hide.active else run.failure.rpartition("\n")[2].strip()
        row.error = hide.text(f"{_cause(run.failure)} The log says: {evidence}")
    return row


def _cause(log: str) -> str:
    if not (found := find_symptom(diagnosis.without_harmless(log), diagnosis.SYMPTOMS)):
        return "the server stopped."
    symptom, _ = found
    return f"the server stopped: {symptom.cause}. " + re.sub(r" after `--`|`-- |`", "", symptom.fix)


def _method(name: str, run: Run) -> str:
    if run.methods:
        return "+".join(dict.fromkeys(map(method_of, run.methods)))
    if run.requests and not any(request.drafted for request in run.requests):
        return NO_DRAFTING
    found = _METHOD_IN_NAME.search(name.lower())
    return found[1] if found else UNKNOWN_METHOD


def _n_max(name: str, run: Run) -> int | None:
    if run.n_max is not None:
        return run.n_max
    if listed := max((len(request.accepted_at) for request in run.requests), default=0):
        return listed
    if found := _N_MAX_IN_NAME.search(name.lower()):
        return int(found[1])
    counted = [request for request in run.requests if request.rounds]
    mean = run.mean_draft or sum(r.drafted for r in counted) / (sum(r.rounds for r in counted) or 1)
    return round(mean) if round(mean) and _FULL_DRAFT_SHARE <= mean / round(mean) <= 1.005 else None


def _prompt_sizes(run: Run) -> list[int]:
    return sorted(request.prompt_tokens for request in run.requests)


def _is_same_work(run: Run, other: Run) -> bool:
    """Logs hold no prompts, but equal lengths throughout are hardly chance."""
    models = {file_name(model) for model in (run.model, other.model) if model}
    return len(models) < 2 and any(_prompt_sizes(run)) and _prompt_sizes(run) == _prompt_sizes(other)


def _headline(timed: Sequence[Row], best: Row | None, baseline: Row | None) -> str:
    if best is None:
        return "No request in these logs was drafted." if timed else "These logs hold no finished request."
    leaders = {row.method: row for row in reversed(timed) if row.method not in (NO_DRAFTING, best.method)}
    text = f"The fastest drafting run is {best.id} at {best.tokens_per_second:.2f} tokens/s"
    text += "".join(
        f"; the fastest with {method} is {row.id} at {row.tokens_per_second:.2f}" for method, row in leaders.items()
    )
    if baseline:
        compared = next(row for row in timed if row.speedup and row.method != NO_DRAFTING)
        gain = f"{compared.id} is {compared.speedup:.2f}× the baseline, {baseline.id}"
        return f"{text}. On the same prompts, {gain}, but single starts give no interval."
    return f"{text}. There is no baseline (the same prompts without drafting), so no speed-up can be stated."


def _doubts(timed: Sequence[Row], runs: dict[str, Run], best: Row | None) -> Iterator[str]:
    if best and (
        others := [row.id for row in timed if not _is_same_work(runs[row.id], runs[best.id]) and row is not best]
    ):
        yield f"Other prompts or another model than in {best.id}, so not a fair comparison: {', '.join(others)}."
    if failed := [row.id for row in timed if runs[row.id].drafting_failed]:
        yield f"Drafting failed to start in {', '.join(failed)}, so it ran without. Run specdec verify on the pair."
    if timed and all(row.requests == 1 for row in timed):
        yield "Each row is a single request."
    if any(row.method != NO_DRAFTING and (not runs[row.id].methods or runs[row.id].n_max is None) for row in timed):
        yield "Where a log states no method or n-max, they come from the file's name or from the drafted counts."
    if timed:
        yield "To settle it, run specdec sweep with your own prompts."
