"""What a search may vary: one row for each, tried in this order. A new setting to search is a new row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from specdec.catalog import AUTO, METHODS, NGRAM_MOD, P_MIN, Option
from specdec.engines.plan import Plan, ngram_setting, stacked_as
from specdec.engines.protocol import Setting
from specdec.search.estimators import Estimator

_NEARLY_PAYS = 0.8  # no variation lifts a drafter from below this speed-up
_REPEATS = 1.12  # what n-grams gain where the text repeats itself

Proposals = Sequence[Sequence[Setting]]  # in groups that differ in their length alone, shortest first


@dataclass
class Standing:
    """How far a search has come."""

    plan: Plan
    estimator: Estimator
    # The same setting, with its drafter converted with other options. None if that gives the same file.
    convert: Callable[[Setting, Mapping[str, object]], Setting | None] = lambda setting, options: None
    drafter: Setting | None = None  # the best setting so far that drafts with a model alone
    leader: Setting | None = None  # the best of all

    @property
    def longest_draft(self) -> int:
        """That is known to run, with the best drafter or the file that it was converted from."""
        own = self.drafter.series if self.drafter else ""
        known = self.estimator.known.values()
        return max((each.n_max for each in known if f"{own}-".startswith(f"{each.series}-")), default=1)

    @property
    def best_lookup(self) -> Setting | None:
        lookups = (setting for setting in self.estimator.known.values() if setting.looks_up)
        return max(lookups, key=self.estimator.speedup, default=None)


@dataclass(frozen=True)
class Dimension:
    name: str
    propose: Callable[[Standing], Proposals]  # it raises SpecdecError if it can't
    applies: Callable[[Standing], bool] = lambda standing: True  # whether it can matter here
    varies_drafter: bool = False  # its proposals are held against the best drafter
    only_saves_time: bool = False  # and they accept no more than that does


def _text_repeats(standing: Standing) -> bool:
    lookup, estimator = standing.best_lookup, standing.estimator
    return lookup is not None and min(estimator.tokens(lookup), estimator.speedup(lookup)) > _REPEATS


def _drafter_may_pay(standing: Standing) -> bool:
    drafter, leader = standing.drafter, standing.leader
    return bool(drafter and leader and not leader.looks_up and standing.estimator.speedup(drafter) > _NEARLY_PAYS)


def _may_be_converted(standing: Standing) -> bool:
    drafter = standing.drafter
    return bool(drafter and drafter.drafter_input and METHODS[drafter.method].has_block and _drafter_may_pay(standing))


def _stack(standing: Standing) -> Proposals:
    drafter, lookup = standing.drafter, standing.best_lookup
    return [[stacked_as(drafter, lookup)]] if drafter and lookup else []


def _other_file(suffix: str, **options: object) -> Callable[[Standing], Proposals]:
    """The drafter, converted with these of a sweep's options."""

    def propose(standing: Standing) -> Proposals:
        if not (standing.drafter and (other := standing.convert(standing.drafter, options))):
            return []
        series = f"{other.series}-{suffix}"
        return [[replace(other, id=f"{series}-{other.n_max}", series=series)]]

    return propose


def _option(key: str, *values: Option, longer: int = 0) -> Callable[[Standing], Proposals]:
    """The drafter, with each value of this key of --vary, and with a draft that is so much `longer` if it can be."""

    def propose(standing: Standing) -> Proposals:
        if not (drafter := standing.drafter):
            return []
        n_max = min(drafter.n_max + longer, standing.longest_draft)

        def varied(value: Option) -> Setting:
            series, options = f"{drafter.series},{key}={value}", {**drafter.options, key: value}
            name = series.replace(",", f"-{n_max},", 1)
            return replace(drafter, id=name, series=series, n_max=n_max, options=options)

        return [[varied(value)] for value in values]

    return propose


LENGTH = Dimension("the draft length", lambda standing: standing.plan.lengths)
# N-grams, and no drafting where the user's server drafts.
WITHOUT_A_DRAFTER = Dimension("n-grams", lambda standing: [[setting] for setting in standing.plan.listed[1:]])

# These need a recent llama.cpp.
VARIATIONS = (
    Dimension(NGRAM_MOD, lambda standing: [[ngram_setting(NGRAM_MOD)]], _text_repeats),
    Dimension("n-grams stacked on the drafter", _stack, lambda s: bool(s.drafter) and _text_repeats(s)),
    Dimension(
        "a cut head",
        _other_file("cut", draft_vocab=[AUTO], prompts=None),  # rows chosen by the user's text would reveal its words
        _may_be_converted,
        varies_drafter=True,
        only_saves_time=True,
    ),
    Dimension(
        "4 bits", _other_file("q4_0", quant=["q4_0"]), _may_be_converted, varies_drafter=True, only_saves_time=True
    ),
    # It ends a draft where the drafter is unsure, so a longer one may pay.
    Dimension(P_MIN, _option(P_MIN, 0.5, longer=2), _drafter_may_pay, varies_drafter=True),
)
