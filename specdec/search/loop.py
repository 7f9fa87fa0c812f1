"""The one search: propose, scout, choose, and confirm in runs that had no part in the choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from specdec.catalog import NO_DRAFTING
from specdec.engines.protocol import Setting
from specdec.errors import SpecdecError
from specdec.measure.measurements import Measurements
from specdec.measure.runs import Runs
from specdec.results.result import Estimate, Recommendation, Skipped
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.search.confirm import CLOSE_ENOUGH, Passes, compare, recommend
from specdec.search.dimensions import Dimension, Standing

_PLAUSIBLE = 2  # standard errors
_MOST_LEADERS = 3  # that are tried, if they fail
_MISLED = 1.15  # an estimate this far outside the measured interval


@dataclass
class Findings:
    measurements: Measurements  # of the baseline and the finalists
    advice: Recommendation | None  # None if every one failed
    estimates: list[Estimate] = field(default_factory=list)  # of all else
    failures: Sequence[tuple[Setting, str]] = ()  # of settings that are not finalists
    warnings: list[str] = field(default_factory=list)
    untried: list[Skipped] = field(default_factory=list)


class Search:
    def __init__(self, standing: Standing, runs: Runs, scouting_seconds: float) -> None:
        self._standing, self._estimator, self._runs = standing, standing.estimator, runs
        self._deadline = scouting_seconds
        self._untried: list[Skipped] = []

    def run(self, dimensions: Sequence[Dimension], passes: Passes, *, confirms_all: bool) -> Findings:
        """With `confirms_all`, whatever the plan lists gets a trial, and each drafter at its best length.

        So a sweep with a list of lengths has nothing to scout. Otherwise only the leader meets the plan's baseline.
        """
        for dimension in dimensions:
            if dimension.applies(self._standing) and self._has_time(dimension.name):
                # Where more rows may come, telling close settings apart gets only half of the time.
                self._try(dimension, self._deadline / min(len(dimensions), 2))
        for attempt in range(1, _MOST_LEADERS + 1):
            measurements = compare(self._finalists(confirms_all=confirms_all), self._runs, passes)
            failed = [s for s in measurements.settings if s.id in measurements.errors and s.id in self._estimator.known]
            if not failed or len(measurements.measured()) != 1 or attempt == _MOST_LEADERS:
                break
            for setting in failed:
                self._estimator.failures.append(
                    (self._estimator.known.pop(setting.id), measurements.errors[setting.id])
                )
        return self._findings(measurements)

    def _try(self, dimension: Dimension, deadline: float) -> None:
        standing, estimator, before = self._standing, self._estimator, {*self._estimator.known}
        parent = standing.drafter if dimension.varies_drafter else None
        try:
            proposals = dimension.propose(standing)
        except SpecdecError as error:
            self._untried.append(Skipped(what=dimension.name, reason=f"{error.message}. {error.fix}"))
            return
        for number, series in enumerate(proposals):
            if number and not self._has_time(series[-1].series or series[-1].id):
                continue
            estimator.scout(series, parent, only_saves_time=dimension.only_saves_time)
            while len(series) > 1 and series[-1].id not in estimator.known:  # memory may still allow short drafts
                estimator.scout(series := series[: max(len(series) // 4, 1)], parent)
            if not standing.leader and (best := self._best([*estimator.known.values()])):
                self._runs.show_leader(best.id, estimator.speedup(best))

        def proposed() -> list[Setting]:
            return [setting for name, setting in estimator.known.items() if name not in before]

        while self._runs.seconds < deadline and self._look_closer([*proposed(), *filter(None, [standing.leader])]):
            pass
        self._choose(proposed())

    def _look_closer(self, settings: Sequence[Setting]) -> bool:
        """At those that may yet beat both the best and plain decoding, if there are any."""
        estimator = self._estimator
        settings = [setting for setting in settings if setting.id in estimator.known]
        if not (best := self._best(settings)):
            return False
        hopes = {setting.id: self._at_best(setting, best) for setting in settings}
        rivals = [
            setting
            for setting in sorted(settings, key=lambda setting: -hopes[setting.id])
            if hopes[setting.id] > estimator.speedup(best) * CLOSE_ENOUGH
            and self._at_best(setting, estimator.plain) > 1
        ]
        return bool(rivals) and estimator.look_closer(best, rivals)

    def _choose(self, proposed: Sequence[Setting]) -> None:
        """A newcomer must be clearly better. N-grams must also gain, since a drafter that loses has more to tell."""
        standing, estimator = self._standing, self._estimator

        def better(new: Setting | None, old: Setting | None) -> Setting | None:
            if new and old and estimator.speedup(new) <= estimator.speedup(old) * math.exp(estimator.error(new, old)):
                return old
            return new or old

        others = [setting for setting in estimator.known.values() if setting.looks_up or setting.method == NO_DRAFTING]
        gaining = [each for each in others if not each.looks_up or estimator.speedup(each) >= WORTHWHILE_SPEEDUP]
        standing.drafter = better(self._best([each for each in proposed if each not in others]), standing.drafter)
        standing.leader = better(self._best(gaining), standing.drafter) or self._best(others)
        if standing.leader:
            self._runs.show_leader(standing.leader.id, estimator.speedup(standing.leader))

    def _best(self, settings: Sequence[Setting]) -> Setting | None:
        return max(settings, key=self._estimator.speedup, default=None)

    def _at_best(self, setting: Setting, against: Setting) -> float:
        """Its highest plausible speed-up, if that of `against` is right. No step is cheaper than a plain one."""
        estimator = self._estimator
        highest = estimator.speedup(setting) * math.exp(_PLAUSIBLE * estimator.error(setting, against))
        return min(highest, max(estimator.tokens(setting), estimator.speedup(setting)))

    def _has_time(self, what: str) -> bool:
        if self._estimator.known and self._runs.seconds + self._estimator.answering_seconds > self._deadline:
            self._untried.append(Skipped(what=what, reason="the budget ran out", might_win=True))
            return False
        return True

    def _finalists(self, *, confirms_all: bool) -> list[Setting]:
        plan, known = self._standing.plan, self._estimator.known
        if confirms_all:
            best = [self._best([setting for setting in series if setting.id in known]) for series in plan.lengths]
            chosen = {setting.id for setting in (*plan.listed, *best) if setting}
            return [setting for setting in plan.settings if setting.id in chosen]
        if self._standing.leader and self._standing.leader.id not in known:  # it has failed
            self._standing.drafter = None
            self._choose([*known.values()])
        return [plan.settings[0], *filter(None, [self._standing.leader])]

    def _findings(self, measurements: Measurements) -> Findings:
        plan, estimator = self._standing.plan, self._estimator
        advice = recommend(measurements, plan.settings) if measurements.measured() else None
        failures = {setting.id: (setting, error) for setting, error in estimator.failures}
        others = [failure for name, failure in failures.items() if name not in measurements.runs]
        findings = Findings(measurements, advice, failures=others, untried=self._untried)
        if advice:
            is_estimated = all(setting.id in estimator.known for series in plan.lengths for setting in series)
            is_none_better = bool(advice.baseline) and self._add_estimates(findings, str(advice.baseline))
            advice.others_ruled_out = advice.others_ruled_out and is_estimated and is_none_better and not others
        return findings

    def _add_estimates(self, findings: Findings, baseline: str) -> bool:
        """Each is corrected by how far off the trial of its series was, or else that of its method.

        True if they can be trusted, and none of them may gain.
        """
        estimator, measured = self._estimator, findings.measurements.measured()
        comparison, is_comparable = findings.measurements.comparison(), baseline == estimator.plain.id
        tried = [setting for setting in measured if setting.id in estimator.known and setting.id != baseline]
        corrections = {each.id: comparison.ratio(each.id, baseline) / estimator.speedup(each) for each in tried}
        if not (is_comparable or tried):
            return not estimator.known
        usual = 1 if is_comparable else corrections[tried[0].id]  # only a trial ties the baseline to plain decoding
        may_gain = False
        for setting in (s for s in estimator.known.values() if s.id not in findings.measurements.runs):
            alike = [
                each for each in tried if each.method == setting.method and not (each.looks_up or setting.looks_up)
            ]
            anchor = max(alike, key=lambda each: each.series == setting.series, default=None)
            correction = corrections[anchor.id] if anchor else usual
            findings.estimates.append(estimator.estimate(setting, correction, corrects_cost=is_comparable))
            highest = min(self._at_best(setting, against) for against in (anchor, estimator.plain) if against)
            may_gain |= highest * correction >= WORTHWHILE_SPEEDUP
        for setting in tried if is_comparable else ():
            low, high = comparison.interval(setting.id, baseline) or (0, math.inf)
            if not low / _MISLED <= (estimated := estimator.speedup(setting)) <= high * _MISLED:
                findings.warnings.append(
                    f"{setting.id} was estimated at {estimated:.2f}x and ran at "
                    f"{comparison.ratio(setting.id, baseline):.2f}x, so the estimates mislead here. "
                    "A sweep with a list of lengths, such as --n-max 2,4,8, runs each in full."
                )
        return not (may_gain or findings.warnings)
