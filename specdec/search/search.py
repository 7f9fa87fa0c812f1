"""Find the setting that is worth confirming, from timed rounds and one pass of answers for each drafter."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median, median_low

from specdec import progress
from specdec.catalog import NGRAM_MOD, NO_DRAFTING, P_MIN
from specdec.engines.plan import Plan, ngram_setting, stacked_as
from specdec.engines.protocol import Setting
from specdec.measure.measurements import Run, RunSpec, speed_of
from specdec.results.result import steps_of
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.search.forecasts import Forecast, Series, error_of_ratio
from specdec.search.recommend import CLOSE_ENOUGH
from specdec.search.round_costs import PLAIN

_PROBE_SHARE, _LENGTHS_SHARE = 0.025, 0.5  # of the budget: for one probe, and until the length is chosen
_IN_DOUBT = 2  # standard errors
_BEYOND_NOISE = 1.25  # between two starts
_CLEARLY = 1.12  # for a lookup, which is timed in a start of its own
_NEARLY_PAYS = 0.8  # no variant lifts a drafter from below this speed-up
_TRIED_P_MIN, _LONGER_WITH_P_MIN = 0.5, 2


@dataclass(frozen=True)
class Variant:
    """Another file of the same drafter. It is made only for the leader."""

    label: str
    ladder_for: Callable[[Setting], Sequence[Setting]]  # empty where it does not apply


class Search:
    def __init__(
        self,
        plan: Plan,
        prompt_count: int,
        visit: Callable[[RunSpec], Run],
        budget: float,
        on_leader: Callable[[Forecast], None],
    ) -> None:
        self._on_leader = on_leader
        self._plan, self._prompt_count, self._visit, self._budget = plan, prompt_count, visit, budget
        self._series: list[Series] = []
        self._others: list[Forecast] = []  # variants of the best drafter
        self._starts = Counter[str]()
        self._pass_seconds = 0.0
        self._lookups: list[Forecast] = []
        self._drafter: Forecast | None = None  # the best so far
        self.failures: list[tuple[Setting, str]] = []
        self.left_out: list[str] = []  # for lack of time
        self.seconds = 0.0

    def forecasts(self) -> list[Forecast]:
        on_ladders = (forecast for series in self._series for forecast in series.forecasts())
        return [*on_ladders, *self._others, *self._lookups]

    @property
    def leader(self) -> Forecast | None:
        """N-grams are timed less surely, so they must beat a drafter clearly. One that loses has more to tell."""
        bar = max(self._drafter.speedup * _CLEARLY, WORTHWHILE_SPEEDUP) if self._drafter else 0
        lookups = [found for found in self._lookups if found.speedup >= bar]
        return max(filter(None, (self._drafter, *lookups)), key=lambda found: found.speedup, default=None)

    def run(self) -> None:
        for ladder in self._plan.ladders:
            self._survey(ladder)
        self._narrow()
        for setting in self._plan.settings:
            if setting.looks_up:
                self._try_lookup(setting)

    def improve(self, variants: Sequence[Variant]) -> None:
        """Try the leading drafter's variants, and a stack where text repeats. The likelier gain goes first."""
        repeats = max((min(lookup.tokens_per_step, lookup.speedup) for lookup in self._lookups), default=0)
        if repeats > _BEYOND_NOISE:
            self._try_stack()
        if self._drafter and self._drafter is self.leader and self._drafter.speedup > _NEARLY_PAYS:
            series, _ = self._best_on_a_ladder()
            for variant in variants:
                series, self._drafter = self._try_variant(variant, series, self._drafter)
            self._drafter = self._try_p_min(series, self._drafter)
        if _CLEARLY < repeats <= _BEYOND_NOISE:
            self._try_stack()

    def _try_stack(self) -> None:
        self._try_lookup(ngram_setting(NGRAM_MOD))
        if self._drafter:
            best = max(self._lookups, key=lambda lookup: lookup.speedup)
            self._try_lookup(stacked_as(self._drafter.setting, best.setting))

    def _against_plain(self, setting: Setting) -> Forecast | None:
        """From a pass of its own. Plain steps were timed in other starts, so the cost is rough."""
        if not (visit := self._start(setting)):
            return None
        tokens = sum(sample.timed_tokens for sample in visit.samples) / sum(map(steps_of, visit.samples))
        return Forecast(setting, tokens, max(tokens / speed_of(visit.samples) / self._plain_seconds, 1), visit.samples)

    @cached_property
    def _plain_seconds(self) -> float:
        """Of a step with no drafter loaded. Infinite if the engine does not run so."""
        plain = Setting(NO_DRAFTING, NO_DRAFTING, 0)
        visit = self._visit(RunSpec(plain, 0, [], [PLAIN], _PROBE_SHARE * self._budget / 2, is_scouting=True))
        self.seconds += visit.seconds
        return math.inf if visit.error else median(sample.seconds for sample in visit.samples)

    def _survey(self, ladder: Sequence[Setting]) -> None:
        """The longest draft's acceptance at each position gives that of every shorter one."""
        series, longest = Series(ladder, self._prompt_count), ladder[-1]
        if not self._has_time(longest.series):
            return
        if self._probe(series, series.rungs) and self._answer(series, longest.n_max):
            self._series.append(series)
            self._correct()
            self._drafter = self._best_on_a_ladder()[1]
        elif len(ladder) > 1:  # the engine, or its memory, may still allow short drafts
            self._survey(ladder[: max(len(ladder) // 4, 1)])

    def _correct(self) -> None:
        """Real rounds overrule single ones where they clearly differ.

        A GPU makes all real rounds cheaper, since it replays its graph only while they are alike. A drafter can only
        make its own dearer: a draft model reads every token, and any drafter may push layers off the GPU.
        """
        if math.isinf(self._plain_seconds):
            return
        ratios = {series: series.real_over_single(self._plain_seconds) for series in self._series}
        usual = median_low(ratios.values())
        shared = 1 if 1 / _BEYOND_NOISE < usual < _BEYOND_NOISE else usual
        for series, ratio in ratios.items():
            series.correction = shared * (ratio / usual if ratio / usual > _BEYOND_NOISE else 1)

    def _narrow(self) -> None:
        """A probe flatters its own n-max. So the leader and its likeliest rival get starts at theirs, in turn."""
        while self._series and self.seconds < _LENGTHS_SHARE * self._budget:
            leading, leader = self._best_on_a_ladder()
            hopes = {
                (series, n): forecast.speedup * math.exp(_IN_DOUBT * error_of_ratio(series, n, leading, leader.n_max))
                for series in self._series
                for forecast in series.forecasts()
                for n in [forecast.n_max]
            }
            # Until a second n-max has shown the drafter's waste, a length that seems to lose may well pay.
            bar = max(leader.speedup * CLOSE_ENOUGH, 1 if len(leading.probed_at) > 1 else 0)
            rivals = [place for place, hope in hopes.items() if hope > bar]
            if not rivals:
                return
            pair = (max(rivals, key=hopes.__getitem__), (leading, leader.n_max))
            series, n_max = min(pair, key=lambda place: self._starts[place[0].rungs[place[1]].id])
            if not self._probe(series, {n for own, n in (*rivals, *pair) if own is series and n <= n_max}):
                return
            self._drafter = self._best_on_a_ladder()[1]

    def _try_lookup(self, setting: Setting) -> None:
        if self._has_time(setting.id) and (forecast := self._against_plain(setting)):
            self._lookups.append(forecast)

    def _try_variant(self, variant: Variant, series: Series, drafter: Forecast) -> tuple[Series, Forecast]:
        """The better of the two, by rounds against the plain steps of the same start, and by the same prompts."""
        n, kept = drafter.n_max, (series, drafter)
        if not (self._has_time(variant.label) and (ladder := variant.ladder_for(drafter.setting))):
            return kept
        other = Series(ladder, self._prompt_count)
        if not (self._probe(other, [n]) and (n in series.probed_at or self._probe(series, [n]))):
            return kept
        other.correction = series.correction
        margin = math.exp(error_of_ratio(series, n, other, n))
        if other.costs.cost(n) * margin >= series.costs.cost(n):  # it accepts no more, so it has lost already
            progress.note(f"Rounds are not clearly faster with {variant.label}.")
            return series, series.at(n)
        if not (self._answer(series, n) and self._answer(other, n)):
            return kept
        self._others.append(other.at(n))
        return (other, other.at(n)) if other.at(n).speedup > series.at(n).speedup * margin else (series, series.at(n))

    def _try_p_min(self, series: Series, drafter: Forecast) -> Forecast:
        """It ends a draft where the drafter is unsure, so a longer one may pay."""
        n_max = min(drafter.n_max + _LONGER_WITH_P_MIN, max(series.rungs))
        rung, suffix = series.rungs[n_max], f",{P_MIN}={_TRIED_P_MIN}"
        options = {**rung.options, P_MIN: _TRIED_P_MIN}
        setting = replace(rung, id=rung.id + suffix, series=rung.series + suffix, options=options)
        lengths = range(1, n_max + 1)
        if not (self._has_time(P_MIN) and ({*lengths} <= {*series.costs.lengths} or self._probe(series, lengths))):
            return drafter
        if not (visit := self._start(setting)):
            return drafter
        steps = sum(map(steps_of, visit.samples))
        tokens, drafted = (sum(getattr(s, name) for s in visit.samples) / steps for name in ("timed_tokens", "drafted"))
        cost = series.correction * series.costs.cost_cut_short(drafted, n_max)
        self._others.append(Forecast(setting, tokens, cost, visit.samples))
        drafter = series.at(drafter.n_max)
        return self._others[-1] if self._others[-1].speedup > drafter.speedup * WORTHWHILE_SPEEDUP else drafter

    def _best_on_a_ladder(self) -> tuple[Series, Forecast]:
        places = ((series, forecast) for series in self._series for forecast in series.forecasts())
        return max(places, key=lambda place: place[1].speedup)

    def _has_time(self, name: str) -> bool:
        if self.leader and self.seconds + self._pass_seconds > self._budget:
            self.left_out.append(name)
            return False
        return True

    def _probe(self, series: Series, lengths: Collection[int]) -> bool:
        if visit := self._start(series.rungs[max(lengths)], [PLAIN, *sorted(lengths)]):
            series.add_probe(visit)
        return visit is not None

    def _answer(self, series: Series, n: int) -> bool:
        if not series.has_answered(n) and (visit := self._start(series.rungs[n])):
            series.answers.add(visit)
        return series.has_answered(n)

    def _start(self, setting: Setting, round_lengths: Sequence[int] = ()) -> Run | None:
        if self.leader:
            self._on_leader(self.leader)
        prompts, seconds = range(self._prompt_count), _PROBE_SHARE * self._budget
        # All answers are of pass 0, so that sampled ones have the same seeds.
        number = self._starts[setting.id] if round_lengths else 0
        visit = self._visit(RunSpec(setting, number, prompts, round_lengths, seconds, is_scouting=True))
        self._starts[setting.id] += bool(round_lengths)
        self.seconds += visit.seconds
        if not round_lengths:
            self._pass_seconds = visit.seconds
        if visit.error:
            self.failures.append((setting, visit.error))
        return None if visit.error else visit
