"""A report's section from servers' logs. A log has no repeated starts, so it can rank but never prove."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from specdec.catalog import NO_DRAFTING, UNKNOWN_METHOD
from specdec.numbering import numbered_apart
from specdec.quoting import file_name
from specdec.reports import by_request
from specdec.reports.log_failures import Failure
from specdec.reports.logs import LoggedRequest, Run
from specdec.reports.privacy import Redactor
from specdec.reports.summary import Row, Section
from specdec.results.result import Gain, without_n_max
from specdec.textfiles import encodable
from specdec.toolchain.acceptance import is_near_zero, near_zero_warning
from specdec.toolchain.llamacpp.drafting import method_of

_METHOD_IN_NAME = re.compile(r"(?<![a-z])(dflash|mtp|eagle3|ngram)(?![a-z])")
_N_MAX_IN_NAME = re.compile(r"(?<![a-z0-9])n(?:[-_]?max)?[-_=]?(\d{1,3})(?![a-z0-9])")
# A draft is cut short only at the end of an answer, unless p-min is set.
_FULL_DRAFT_SHARE = 0.97
_SLOWER_READING = 0.95


@dataclass(frozen=True)
class _Work:
    """Logs hold no prompts, but equal lengths throughout are hardly chance."""

    model: str | None
    prompt_sizes: int | None  # their hash

    def is_same(self, other: "_Work") -> bool:
        models = {self.model, other.model} - {None}
        return self.prompt_sizes is not None and self.prompt_sizes == other.prompt_sizes and len(models) < 2


def logs_section(logs: Sequence[tuple[Path, list[Run]]], *, redact: bool) -> Section:
    runs = dict(_named(logs))
    work = {name: _work(run) for name, run in runs.items()}
    rows = [_row(name, run, redact) for name, run in runs.items()]
    rows.sort(key=lambda row: -(row.tokens_per_second or 0))
    timed = [row for row in rows if row.tokens_per_second]
    drafting = [row for row in timed if row.method != NO_DRAFTING]
    plain = [row for row in timed if row.method == NO_DRAFTING]
    best = _best(drafting, runs, work)
    baseline = _baseline(drafting, plain, work)
    for row in timed:
        if baseline and work[row.id].is_same(work[baseline.id]):
            row.speedup = (row.tokens_per_second or 0) / (baseline.tokens_per_second or 1)
            row.whole_requests_speedup = _seconds(baseline, runs[baseline.id]) / _seconds(row, runs[baseline.id])
    compared = max((row for row in drafting if row.speedup), key=lambda r: r.whole_requests_speedup or 0, default=None)
    hidden = {row.id: found for row in timed if (found := list(_hidden(row, runs, baseline)))}
    models = sorted({file_name(run.model) for run in runs.values() if run.model})
    return Section(
        kind="logs",
        source=encodable(logs[0][0].name) if len(logs) == 1 else f"{len(logs)} logs",
        title="Server logs",
        synthetic=any(run.synthetic for run in runs.values()),
        verdict="inconclusive",
        whole_requests=Gain(speedup=compared.whole_requests_speedup or 0, interval=None) if compared else None,
        headline=f"{_headline(timed, best)} {_comparison(compared, baseline) if best else ''}".strip(),
        reasons=[sentence for sentences in hidden.values() for sentence in sentences],
        best_drafting=best.id if best else None,
        baseline=baseline.id if baseline else None,
        trials=rows,
        breakdowns=[each for name in hidden for each in by_request.breakdowns(name, runs[name].requests)],
        warnings=[*_faults(rows, runs, hidden, redact), *_caveats(timed, runs, work, best)],
        setup={"Model": Redactor(active=redact).text(", ".join(models))} if models else {},
    )


def log_figures(name: str, method: str, n_max: int | None, requests: Sequence[LoggedRequest]) -> Row:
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
    """By their entry in a router or by their file, and by number where that is not enough."""

    def name(path: Path, run: Run) -> str:
        file = encodable(Path(path.name.removesuffix(".gz")).stem)
        if run.entry is None:
            return file
        return run.entry if len(logs) == 1 else f"{run.entry} ({file})"

    names = numbered_apart([name(path, run) for path, found in logs for run in found], " #")
    return zip(names, (run for _, found in logs for run in found), strict=True)


def _row(name: str, run: Run, redact: bool) -> Row:
    method = _method(name, run)
    row = log_figures(name, method, 0 if method == NO_DRAFTING else _n_max(name, run), run.requests)
    if stop := run.failures.stop():
        row.error = _told("the server stopped", stop, redact)
    elif not run.requests:
        row.error = "it finished no request."
    return row


def _told(what_happened: str, failure: Failure, redact: bool) -> str:
    quote = Redactor(active=redact).text(failure.shareable if redact else failure.line)
    if failure.symptom is None:
        return f"{what_happened}. The log says: {quote}"
    return f"{what_happened}: {failure.symptom.cause}. {failure.symptom.fix} The log says: {quote}"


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


def _work(run: Run) -> _Work:
    sizes = tuple(sorted(request.prompt_tokens for request in run.requests))
    return _Work(file_name(run.model) if run.model else None, hash(sizes) if any(sizes) else None)


def _baseline(drafting: Sequence[Row], plain: Sequence[Row], work: dict[str, _Work]) -> Row | None:
    """The fastest run without drafting, for the fastest drafting run that has one."""
    by_prompts: dict[int | None, dict[_Work, Row]] = {}
    for row in plain:
        by_prompts.setdefault(work[row.id].prompt_sizes, {}).setdefault(work[row.id], row)
    for wanted in dict.fromkeys(work[row.id] for row in drafting):
        for done, row in by_prompts.get(wanted.prompt_sizes, {}).items():
            if done.is_same(wanted):
                return row
    return None


def _seconds(row: Row, work: Run) -> float:
    """What the prompts and answers of `work` would take at the speeds of `row`, whose own answers may be shorter."""
    prompts, answers = sum(r.prompt_tokens for r in work.requests), sum(r.timed_tokens for r in work.requests)
    reading = prompts / row.prompt_tokens_per_second if row.prompt_tokens_per_second else 0
    return reading + answers / (row.tokens_per_second or 1)


def _best(drafting: Sequence[Row], runs: dict[str, Run], work: dict[str, _Work]) -> Row | None:
    """Of the runs with the same prompts as the one that writes fastest, the quickest on whole requests."""
    if not drafting:
        return None
    writer = drafting[0]
    rivals = [writer, *(row for row in drafting if work[row.id].is_same(work[writer.id]))]
    return min(rivals, key=lambda row: _seconds(row, runs[writer.id]))


def _headline(timed: Sequence[Row], best: Row | None) -> str:
    if best is None:
        return "No request in these logs was drafted." if timed else "These logs hold no finished request."
    leaders = {row.method: row for row in reversed(timed) if row.method not in (NO_DRAFTING, best.method)}
    text = f"The fastest drafting run is {best.id} at {best.tokens_per_second:.2f} tokens/s"
    text += "".join(
        f"; the fastest with {method} is {row.id} at {row.tokens_per_second:.2f}" for method, row in leaders.items()
    )
    return f"{text}."


def _comparison(row: Row | None, baseline: Row | None) -> str:
    if row is None or baseline is None:
        return "There is no baseline (the same prompts without drafting), so no speed-up can be stated."
    reading = (row.prompt_tokens_per_second or 1) / (baseline.prompt_tokens_per_second or 1)
    slower = f" and reads prompts {1 - reading:.0%} slower" if reading < _SLOWER_READING else ""
    return (
        f"On the same prompts, whole requests in {row.id} run at {row.whole_requests_speedup:.2f}× the baseline, "
        f"{baseline.id}: it writes at {row.speedup:.2f}×{slower}. Single starts give no interval."
    )


def _hidden(row: Row, runs: dict[str, Run], baseline: Row | None) -> Iterator[str]:
    requests = runs[row.id].requests
    if collapse := by_request.acceptance_collapse(row.id, row.method, requests):
        yield collapse
    is_compared = row.speedup and row.method != NO_DRAFTING
    if baseline and is_compared and (loss := by_request.hidden_loss(row.id, requests, runs[baseline.id].requests)):
        yield loss


def _faults(rows: Sequence[Row], runs: dict[str, Run], explained: Container[str], redact: bool) -> Iterator[str]:
    """What went wrong although the server ran on."""
    for name, run in runs.items():
        if failure := run.failures.of_drafting:
            yield _told(f"Drafting failed to start in {name}, so it ran without", failure, redact)
        if failure := run.failures.of_rounds:
            count = run.failures.failed_rounds
            yield _told(
                f"The drafter logged {f'{count} errors' if count > 1 else 'an error'} in {name}", failure, redact
            )
        for failure, count in run.failures.of_requests.values():
            yield _told(f"{f'{count} requests' if count > 1 else 'A request'} failed in {name}", failure, redact)
    if dead := [row.id for row in rows if row.id not in explained and _accepts_nothing(row, runs[row.id])]:
        yield near_zero_warning(dead)
    loaded = [row for row in rows if runs[row.id].has_drafter and not runs[row.id].failures.of_drafting]
    if idle := [row.id for row in loaded if row.method == NO_DRAFTING]:
        yield (
            f"A drafter was loaded in {', '.join(idle)}, and never drafted. A plain draft model needs "
            "--spec-type draft-simple. If a type is set, lower --spec-draft-p-min."
        )
    if cut := [name for name, run in runs.items() if run.cut_lines]:
        yield (
            f"Lines are cut off in {', '.join(cut)}, as in a copy from a terminal, so its figures may be wrong. "
            "Let the server write the log itself, with --log-file."
        )


def _accepts_nothing(row: Row, run: Run) -> bool:
    drafted = [request for request in run.requests if request.drafted]
    rounds = sum(request.rounds for request in drafted) if all(request.rounds for request in drafted) else 0
    return is_near_zero(row.method, row.accepted or 0, row.drafted or 0, rounds)


def _caveats(timed: Sequence[Row], runs: dict[str, Run], work: dict[str, _Work], best: Row | None) -> Iterator[str]:
    if best and (writer := next(row for row in timed if row.method != NO_DRAFTING)) is not best:
        yield f"{writer.id} writes faster than {best.id}, but its whole requests take longer."
    if best and (others := [row.id for row in timed if row is not best and not work[row.id].is_same(work[best.id])]):
        yield f"Other prompts or another model than in {best.id}, so not a fair comparison: {', '.join(others)}."
    if timed and all(row.requests == 1 for row in timed):
        yield "Each row is a single request."
    if any(row.method != NO_DRAFTING and (not runs[row.id].methods or runs[row.id].n_max is None) for row in timed):
        yield "Where a log states no method or n-max, they come from the file's name or from the drafted counts."
    if timed:
        yield "To settle it, run specdec sweep with your own prompts."
