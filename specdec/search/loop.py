"""The one search: propose, scout, choose, and confirm in runs that had no part in the choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from specdec import progress
from specdec.catalog import CURRENT, FIT_MARGIN, NO_DRAFTING, is_drafting_key, moves_weights
from specdec.engines.plan import PLAIN, varied
from specdec.engines.protocol import Setting
from specdec.errors import SpecdecError
from specdec.measure.measurements import Measurements
from specdec.measure.runs import Runs
from specdec.results.result import Estimate, Recommendation, Skipped
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.search.confirm import CLOSE_ENOUGH, Passes, compare, recommend
from specdec.search.dimensions import Dimension, Options, Standing
from specdec.search.estimators import Estimator, WholeAnswers
from specdec.search.server_rows import leaves_no_margin, without

_PLAUSIBLE, _CLEARLY = 2, 1.5  # standard errors
_SHORT_DRAFT = 2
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
    expected: dict[str, float] = field(default_factory=dict)  # the finalists' estimates, before they ran


class Search:
    def __init__(self, standing: Standing, runs: Runs, *, is_machine_busy: bool = False) -> None:
        self._standing, self._runs, self._is_machine_busy = standing, runs, is_machine_busy
        self._deadline = 0.0
        self._untried: list[Skipped] = []
        self._server_gain, self._server_error = 1.0, 0.0  # as estimated
        self._with_margin: Options = {}  # the server's best options among those that leave the usual margin
        self._needs_margin = False

    @property
    def _estimator(self) -> Estimator:
        return self._standing.estimator

    def scout(self, dimensions: Sequence[Dimension], deadline: float, closer_seconds: float) -> None:
        """Go down the rows. One may tell close settings apart for `closer_seconds`, or its share of the rest."""
        self._deadline = deadline
        for number, dimension in enumerate(dimensions):
            if not dimension.applies(self._standing):
                continue
            if dimension.needs_idle_cpu and self._is_machine_busy:
                self._untried.append(Skipped(what=dimension.name, reason="other programs were using the CPU"))
            elif dimension.is_always_tried or self._has_time(dimension.name):
                later = (row for row in dimensions[number + 1 :] if not row.shows_a_gain)  # those need no closer look
                rows_left = 1 + sum(row.applies(self._standing) for row in later)
                self._try(dimension, min(closer_seconds, (self._deadline - self._runs.seconds) / rows_left))

    def confirm(self, passes: Passes, *, confirms_all: bool) -> Findings:
        """With `confirms_all`, whatever the plan lists gets a trial, and each drafter at its best length.

        So a sweep with a list of lengths has nothing to scout. Otherwise only the leader meets the plan's baseline.
        """
        known = self._estimator.known
        for attempt in range(1, _MOST_LEADERS + 1):
            finalists, tuned = (self._listed(), None) if confirms_all else self._finalists()
            is_doubted = finalists[-1].id in known and self._estimator.speedup(finalists[-1]) < 1
            measurements = compare(finalists, self._runs, replace(passes, doubts_the_last=is_doubted), tuned)
            failed = [each for each in finalists if each.id in measurements.errors and each.id in known]
            others = [each for each in measurements.measured() if each is not tuned]
            if not failed or len(others) != 1 or attempt == _MOST_LEADERS:
                break
            for setting in failed:
                self._estimator.failures.append((known.pop(setting.id), measurements.errors[setting.id]))
        return self._findings(measurements)

    def restore_margin(self, reason: str) -> bool:
        """Confirm from now on without the options that leave no margin. False if the search chose none."""
        if self._needs_margin or not leaves_no_margin(self._standing.server):
            return False
        self._needs_margin = True
        self._untried.append(Skipped(what="leaving less GPU memory free", reason=reason))
        return True

    def _try(self, dimension: Dimension, closer_seconds: float) -> None:
        standing, before, began = self._standing, {*self._estimator.known}, self._runs.seconds
        try:
            proposals = dimension.propose(standing)
        except SpecdecError as error:
            self._untried.append(Skipped(what=dimension.name, reason=f"{error.message}. {error.fix}"))
            return

        def proposed() -> list[Setting]:
            return [setting for name, setting in self._estimator.known.items() if name not in before]

        holder = standing.plain if dimension.changes_baseline else standing.leader
        is_scouted = self._scout(dimension, proposals)
        while is_scouted and self._runs.seconds < min(began + closer_seconds, self._deadline):
            if self._is_settled(dimension, proposed()) or not self._look_closer([*proposed(), *filter(None, [holder])]):
                break
        if dimension.changes_baseline:
            self._choose_server(dimension, [setting for setting in proposed() if setting is not holder])
        elif is_scouted and not any(map(self._changes_estimator, self._to_check(proposed()))):
            while self._runs.seconds < self._deadline and (guess := self._guess_in_the_lead(proposed())):
                self._estimator.scout([guess])
            self._choose(proposed())
        else:
            self._deadline += self._runs.seconds - began  # that time bought no estimate
            self._try(dimension, closer_seconds)

    def _scout(self, dimension: Dimension, proposals: Sequence[Sequence[Setting]]) -> bool:
        """False if the estimator was changed on the way."""
        standing, estimator = self._standing, self._estimator
        if dimension.changes_baseline and isinstance(estimator, WholeAnswers):
            if proposals:
                estimator.scout_beside(standing.plain, [setting for series in proposals for setting in series])
            return True
        parent = standing.drafter if dimension.varies_drafter else None
        for number, series in enumerate(proposals):
            if number and not self._has_time(series[-1].series or series[-1].id):
                continue
            estimator.scout(series, parent, only_saves_time=dimension.only_saves_time)
            while len(series) > 1 and series[-1].id not in estimator.known:  # memory may still allow short drafts
                estimator.scout(series := series[: max(len(series) // 4, 1)], parent)
            if self._changes_estimator(estimator.known.get(series[-1].id)):
                return False
        return True

    def _to_check(self, proposed: Sequence[Setting]) -> list[Setting]:
        """The best. If that is long, short drafts may have lost only by a wrong estimate, so one of those too."""
        if not (best := self._best(proposed)):
            return []
        short = (each for each in proposed if each.series == best.series and each.n_max == _SHORT_DRAFT)
        return [best, *short] if best.n_max > _SHORT_DRAFT + 1 else [best]

    def _guess_in_the_lead(self, proposed: Sequence[Setting]) -> Setting | None:
        best = self._best([*proposed, *filter(None, [self._standing.drafter])])
        return best if best and self._estimator.is_guessed(best) else None

    def _changes_estimator(self, setting: Setting | None) -> bool:
        """Only while nothing is chosen yet, so that all choices rest on one estimator."""
        if self._standing.leader or not (setting and (successor := self._estimator.successor(setting))):
            return False
        self._standing.estimator = successor
        return True

    def _is_settled(self, dimension: Dimension, proposed: Sequence[Setting]) -> bool:
        """The server's flags change only for a clear lead, which one that is about level will hardly reach."""
        if self._sure_gain(dimension, proposed):
            return True
        if dimension.is_likely or not dimension.changes_baseline:
            return False
        present, speedup = self._standing.plain, self._estimator.speedup
        is_known = present.id in self._estimator.known
        return is_known and all(speedup(each) < speedup(present) * WORTHWHILE_SPEEDUP for each in proposed)

    def _sure_gain(self, dimension: Dimension, proposed: Sequence[Setting]) -> bool:
        estimator, present = self._estimator, self._standing.plain
        best = self._best([setting for setting in proposed if setting is not present])
        if not (dimension.shows_a_gain and best and {best.id, present.id} <= estimator.answers.keys()):
            return False
        doubt = math.exp(_CLEARLY * estimator.error(best, present))
        is_no_slower = estimator.speedup(best) * doubt > estimator.speedup(present)
        runs = estimator.answers[present.id], estimator.answers[best.id]
        return is_no_slower and dimension.shows_a_gain(self._standing, *runs)

    def _choose_server(self, dimension: Dimension, proposed: Sequence[Setting]) -> None:
        """A change of the user's flags must be worth it, and lead clearly unless it was likely to."""
        standing, estimator, present = self._standing, self._estimator, self._standing.plain
        while estimator.failures:
            setting, error = estimator.failures.pop()
            self._untried.append(Skipped(what=setting.id, reason=f"it failed: {error.splitlines()[0]}"))
        if not (best := self._best(proposed)) or present.id not in estimator.known:
            return
        gain = estimator.speedup(best) / estimator.speedup(present)
        lead = 1 if dimension.is_likely else math.exp(_CLEARLY * estimator.error(best, present))
        if gain > max(lead, WORTHWHILE_SPEEDUP) or self._sure_gain(dimension, proposed):
            standing.plain, standing.server = best, best.options
            self._server_gain, self._server_error = estimator.speedup(best), estimator.error(best, estimator.plain)
            if not leaves_no_margin(roomy := without(best.options, FIT_MARGIN)):
                self._with_margin = roomy
            self._show_leader(best, self._server_gain, estimator.speedup_error(best))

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
            and self._at_best(setting, estimator.plain) >= 1
        ]
        return bool(rivals) and estimator.look_closer(best, rivals)

    def _choose(self, proposed: Sequence[Setting]) -> None:
        """A newcomer must lead by its error, or by 3% if it leaves the server's flags alone.

        N-grams must also gain, since a drafter that loses has more to tell.
        """
        standing, estimator = self._standing, self._estimator

        def better(new: Setting | None, old: Setting | None) -> Setting | None:
            if not (new and old):
                return new or old
            lead = math.exp(estimator.error(new, old))
            if all(map(is_drafting_key, new.options.keys() - old.options.keys())):
                lead = min(lead, WORTHWHILE_SPEEDUP)
            return new if estimator.speedup(new) > estimator.speedup(old) * lead else old

        others = [setting for setting in estimator.known.values() if setting.looks_up or setting.method == NO_DRAFTING]
        gaining = [each for each in others if not each.looks_up or estimator.speedup(each) >= WORTHWHILE_SPEEDUP]
        timed = [each for each in proposed if each not in others and not estimator.is_guessed(each)]
        standing.drafter = better(self._best(timed), standing.drafter)
        standing.leader = better(self._best(gaining), standing.drafter) or self._best(others)
        if standing.leader and (estimator.speedup(standing.leader) > 1 or not standing.server):
            error = math.hypot(estimator.speedup_error(standing.leader), self._server_error)
            self._show_leader(standing.leader, estimator.speedup(standing.leader) * self._server_gain, error)

    def _show_leader(self, leader: Setting, speedup: float, error: float) -> None:
        """As a range, since a few short runs can't carry a single figure."""
        spread, run = math.exp(_PLAUSIBLE * error), self._runs.progress
        figures = f"{speedup / spread:.1f}-{speedup * spread:.1f}x"
        if not run.summary:
            progress.note(f"First estimate, still rough: {leader.id}, {figures}.")
        run.summary = f"Best so far: {leader.id}, ~{figures}"

    def _best(self, settings: Sequence[Setting]) -> Setting | None:
        return max(settings, key=self._estimator.speedup, default=None)

    def _at_best(self, setting: Setting, against: Setting) -> float:
        """Its highest plausible speed-up, if that of `against` is right. No round is cheaper than a plain step."""
        estimator = self._estimator
        highest = estimator.speedup(setting) * math.exp(_PLAUSIBLE * estimator.error(setting, against))
        if setting.method == NO_DRAFTING:
            return highest
        return min(highest, max(estimator.tokens(setting), estimator.speedup(setting)))

    def _has_time(self, what: str) -> bool:
        if self._estimator.known and self._runs.seconds + self._estimator.answering_seconds > self._deadline:
            self._untried.append(Skipped(what=what, reason="the budget ran out", might_win=True))
            return False
        return True

    def _listed(self) -> list[Setting]:
        plan, known = self._standing.plan, self._estimator.known
        best = [self._best([setting for setting in series if setting.id in known]) for series in plan.lengths]
        chosen = {setting.id for setting in (*plan.listed, *best) if setting}
        return [setting for setting in plan.settings if setting.id in chosen]

    def _finalists(self) -> tuple[list[Setting], Setting | None]:
        """The baseline and the leader. Where the server's options changed, also the baseline with just those."""
        standing, baseline = self._standing, self._standing.plan.settings[0]
        if standing.leader and standing.leader.id not in self._estimator.known:  # it has failed
            standing.drafter = None
            self._choose([*self._estimator.known.values()])
        leader, server = standing.leader, self._with_margin if self._needs_margin else standing.server
        own = leader.options.items() if leader else ()
        if leader and self._needs_margin:
            kept = {key: value for key, value in own if not moves_weights(key)}
            leader = varied(replace(leader, options={}), {**server, **kept})
        # What was tried only beside the drafter is no credit to drafting either.
        server = {**server, **{key: value for key, value in own if not (is_drafting_key(key) or moves_weights(key))}}
        if not server:
            return [baseline, *filter(None, [leader])], None
        tuned = varied(PLAIN if baseline.method == NO_DRAFTING else baseline, server)
        rivals = [leader] if leader and leader.id != tuned.id else []
        return [replace(baseline, id=CURRENT, series=""), tuned, *rivals], tuned

    def _findings(self, measurements: Measurements) -> Findings:
        standing, estimator = self._standing, self._estimator
        planned = [measurements.settings[0], *standing.plan.settings[1:]]
        advice = recommend(measurements, planned) if measurements.measured() else None
        failures = {setting.id: (setting, error) for setting, error in estimator.failures}
        others = [failure for name, failure in failures.items() if name not in measurements.runs]
        findings = Findings(measurements, advice, failures=others, untried=[*self._untried])
        if advice:
            lengths = (setting for series in standing.plan.lengths for setting in standing.on_server(series))
            is_estimated = all(setting.id in estimator.known for setting in lengths)
            is_none_better = bool(advice.baseline) and self._add_estimates(findings, advice)
            advice.others_ruled_out = advice.others_ruled_out and is_estimated and is_none_better and not others
        return findings

    def _add_estimates(self, findings: Findings, advice: Recommendation) -> bool:
        """Each is corrected by how far off the trial of its series was, or else that of its method.

        True if they can be trusted, and none of them may gain.
        """
        estimator, measured = self._estimator, findings.measurements.measured()
        comparison, baseline = findings.measurements.comparison(), advice.tuned_baseline or str(advice.baseline)
        is_comparable = baseline == estimator.plain.id
        tried = [setting for setting in measured if setting.id in estimator.known and setting.id != baseline]
        corrections = {each.id: comparison.ratio(each.id, baseline) / estimator.speedup(each) for each in tried}
        if is_comparable:
            findings.expected = {each.id: estimator.speedup(each) * self._server_gain for each in tried}
            findings.expected |= {baseline: self._server_gain} if advice.tuned_baseline else {}
        elif not tried:
            return not estimator.known
        usual = 1 if is_comparable else corrections[tried[0].id]  # only a trial ties the baseline to plain decoding
        server_gain, may_gain = comparison.ratio(baseline, str(advice.baseline)), False
        for setting in (s for s in estimator.known.values() if s.id not in findings.measurements.runs):
            alike = [
                each for each in tried if each.method == setting.method and not (each.looks_up or setting.looks_up)
            ]
            anchor = max(alike, key=lambda each: each.series == setting.series, default=None)
            correction = corrections[anchor.id] if anchor else usual
            if anchor and anchor.series != setting.series and isinstance(estimator, WholeAnswers):
                # It had runs of its own. Part of the anchor's error is the anchor's alone, as is a leader's luck.
                behind = estimator.speedup(anchor) / estimator.speedup(setting)
                correction = min(math.sqrt(correction), correction * max(behind, 1))
            estimate = estimator.estimate(setting, correction, corrects_cost=is_comparable)
            estimate.estimated_speedup *= server_gain
            findings.estimates.append(estimate)
            highest = min(self._at_best(setting, against) for against in (anchor, estimator.plain) if against)
            may_gain |= highest * correction >= WORTHWHILE_SPEEDUP
        for setting in tried if is_comparable else ():
            low, high = comparison.interval(setting.id, baseline) or (0, math.inf)
            if not low / _MISLED <= estimator.speedup(setting) <= high * _MISLED:
                findings.warnings.append(
                    f"{setting.id} was estimated at {findings.expected[setting.id]:.2f}x and ran at "
                    f"{comparison.ratio(setting.id, baseline) * server_gain:.2f}x, so the estimates mislead here. "
                    "A sweep with a list of lengths, such as --n-max 2,4,8, runs each in full."
                )
        return not (may_gain or findings.warnings)
