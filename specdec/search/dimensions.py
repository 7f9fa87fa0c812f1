"""What a search may vary: one row for each, tried in this order. A new setting to search is a new row.

No row changes the answers or the capacity: the model's type, the cache types, the context, the slots or the sampling.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from specdec.catalog import (
    ALL_CPU_EXPERTS,
    AUTO,
    BACKEND_SAMPLING,
    BATCH_THREADS,
    DRAFT_MODEL,
    EXPERT_CACHE,
    FIT,
    FIT_MARGIN,
    LOADING,
    METHODS,
    MTP,
    N_MIN,
    NGRAM_MOD,
    P_MIN,
    PLACED_BY_HAND,
    SPLIT_MODE,
    STREAM_BATCH,
    STREAM_VARIABLE,
    THREADS,
    Option,
    moves_weights,
)
from specdec.engines.plan import Plan, ngram_setting, renamed, stacked_as, varied
from specdec.engines.protocol import Host, Setting
from specdec.errors import InputError
from specdec.measure.measurements import Run, total
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.search.estimators import Estimator

_NEARLY_PAYS = 0.8  # no variation lifts a drafter from below this share of the best speed
_REPEATS = 1.12  # what n-grams gain where the text repeats itself
_SAMPLE_THEIR_DRAFTS = (DRAFT_MODEL, MTP, "dflash2")
_UNFITTED_SPLITS = ("row", "tensor")  # --fit does not work with these
_SMALL_MARGIN_MIB, _MIDDLE_MARGIN_MIB = 256, 512
_CACHE_STEP_MIB = 512
_MANY_CORES = 6  # from here on memory can be the limit, and fewer threads faster
_PINNED: Mapping[str, Option] = {LOADING: "none"}  # a GPU copies from such memory far faster than from a mapped file
_READS_FASTER = 1.25
_CHEAP_ROUND, _SMALL_SHARE = 1.7, 0.1  # plain steps; of the weights in RAM, for those that a drafter has put there
_STREAMED_FROM = 4  # tokens a batch. Memory limits a smaller one on the CPU too, and that is faster than the bus

Proposals = Sequence[Sequence[Setting]]  # in groups that differ in their length alone, shortest first
Options = Mapping[str, Option]


@dataclass
class Standing:
    """How far a search has come."""

    plan: Plan
    estimator: Estimator
    plain: Setting  # the best setting so far that does not draft
    host: Host = field(default_factory=Host)
    samples: bool = False  # the requests' temperature is above 0
    has_own_prompts: bool = True
    has_long_prompts: bool = False  # scouting restores them from files
    spare_mib: Callable[[Setting], int | None] = lambda setting: None  # below 0, it does not fit the GPUs
    # The same setting, with its drafter converted with other options. None if that gives the same file.
    convert: Callable[[Setting, Mapping[str, object]], Setting | None] = lambda setting, options: None
    server: Options = field(default_factory=dict)  # what the search has changed of it, for every setting
    drafter: Setting | None = None  # the best setting so far that drafts with a model alone
    leader: Setting | None = None  # the best of all

    @property
    def longest_draft(self) -> int:
        """That is known to run, with the best drafter or the file that it was converted from."""
        own = self.drafter.series.partition(",")[0] if self.drafter else ""
        known = ((each.series.partition(",")[0], each.n_max) for each in self.estimator.known.values())
        return max((n_max for name, n_max in known if f"{own}-".startswith(f"{name}-")), default=1)

    @property
    def best_lookup(self) -> Setting | None:
        lookups = (setting for setting in self.estimator.known.values() if setting.looks_up)
        return max(lookups, key=self.estimator.speedup, default=None)

    def value(self, key: str) -> str | None:
        """On the server as it is tuned so far. None if it is not set."""
        value = self.server.get(key, self.host.values.get(key))
        return None if value is None or value is False else str(value)

    def may_set(self, *keys: str) -> bool:
        return all(key in self.host.free_keys for key in keys)

    def on_server(self, settings: Iterable[Setting], options: Options | None = None) -> list[Setting]:
        """With these of the server's options, or else with the best so far."""
        options = self.server if options is None else options
        return [varied(setting, options) if options else setting for setting in settings]


@dataclass(frozen=True)
class Dimension:
    name: str
    propose: Callable[[Standing], Proposals]  # it raises SpecdecError if it can't
    applies: Callable[[Standing], bool] = lambda standing: True  # whether it can matter here
    is_always_tried: bool = False  # whatever the time
    changes_baseline: bool = False  # it is about the server, so plain decoding is tuned with it
    needs_idle_cpu: bool = False  # beside other programs it would choose what suits those
    is_likely: bool = False  # to gain, as it puts more weights on a GPU. So a lead within the noise counts too
    # Of the present setting's run and a proposal's: a gain that no noise hides. Its steps then need only be no slower.
    shows_a_gain: Callable[[Standing, Run, Run], bool] | None = None
    varies_drafter: bool = False  # its proposals are held against the best drafter
    only_saves_time: bool = False  # and they accept no more than that does


def leaves_no_margin(options: Options) -> bool:
    return not options.keys().isdisjoint((FIT_MARGIN, EXPERT_CACHE))


# The server's rows.


def _by_hand(standing: Standing) -> list[str]:
    return [key for key in PLACED_BY_HAND if standing.value(key) not in (None, "auto", "-1")]


def _is_fitted(standing: Standing) -> bool:
    return not _by_hand(standing) and standing.value(FIT) in (None, "on") and _is_split_by_layer(standing)


def _is_split_by_layer(standing: Standing) -> bool:
    return standing.value(SPLIT_MODE) not in _UNFITTED_SPLITS


def _may_be_fitted(standing: Standing) -> bool:
    keys = (FIT, FIT_MARGIN, *(key for key in PLACED_BY_HAND if key in standing.host.values))
    return bool(standing.host.gpus) and standing.may_set(*keys)


def _fitted(standing: Standing) -> Options:
    """The engine then fills the GPUs, with experts last, and anew beside each drafter."""
    return {key: False for key in PLACED_BY_HAND if key in standing.host.values} | {FIT: "on"}


def _computes_on_cpu(standing: Standing) -> bool:
    if FIT in standing.server and _is_fitted(standing):
        return (standing.spare_mib(standing.plain) or 0) < 0
    return standing.host.computes_on_cpu


def _is_spilled(standing: Standing) -> bool:
    return bool(standing.host.gpus) and _computes_on_cpu(standing)


def _thread_counts(host: Host, present: int) -> list[int]:
    fewer = [host.cores - 2, host.cores // 2] if host.cores >= _MANY_CORES else []
    counts = dict.fromkeys((host.cores, *fewer, host.hardware_threads)) if present and host.cores else ()
    return [count for count in counts if count != present]


def _other_splits(standing: Standing) -> list[Options]:
    present = standing.value(SPLIT_MODE) or "layer"
    return [{SPLIT_MODE: mode} for mode in ("layer", *_UNFITTED_SPLITS) if mode != present]


def _may_set_margin(standing: Standing, margin: int) -> bool:
    is_new = standing.value(FIT_MARGIN) != str(margin)
    return is_new and _is_spilled(standing) and _is_fitted(standing) and standing.may_set(FIT_MARGIN)


def _moves_more_to_gpus(standing: Standing, old: Run, new: Run) -> bool:
    return new.placement != old.placement and standing.value(FIT_MARGIN) is None


def _may_pin(standing: Standing) -> bool:
    return _is_spilled(standing) and standing.may_set(LOADING)


def _reads_faster(standing: Standing, old: Run, new: Run) -> bool:
    """A restored prompt shows nothing. The verdict reads it, and then is the only judge."""
    before, after = (total(run.samples, "prompt_seconds") for run in (old, new))
    return standing.has_long_prompts or before > after * _READS_FASTER


def _is_small_margin_too_small(standing: Standing) -> bool:
    """It has failed or lost, as where Windows moves what overflows into RAM. Else a larger one can't gain more."""
    small, estimator = varied(standing.plain, {FIT_MARGIN: _SMALL_MARGIN_MIB}), standing.estimator
    if FIT_MARGIN in standing.server or not _may_set_margin(standing, _MIDDLE_MARGIN_MIB):
        return False
    return small.id not in estimator.known or estimator.speedup(small) < estimator.speedup(standing.plain)


def _expert_cache(standing: Standing) -> list[Options]:
    on_cpu: Options = {**_fitted(standing), ALL_CPU_EXPERTS: True}
    room = standing.spare_mib(varied(standing.plain, on_cpu)) or 0
    size = (room // _CACHE_STEP_MIB - 1) * _CACHE_STEP_MIB  # a drafter needs some too
    return [{**on_cpu, EXPERT_CACHE: size}] if size > 0 else []


def _server_row(
    name: str,
    alternatives: Callable[[Standing], Iterable[Options]],
    applies: Callable[[Standing], bool],
    **more: Any,
) -> Dimension:
    def propose(standing: Standing) -> Proposals:
        return [[varied(standing.plain, options)] for options in alternatives(standing)]

    return Dimension(name, propose, applies, changes_baseline=True, **more)


# Those that leave no margin come last, so that they can be taken back.
SERVER = (
    _server_row(
        "placement by --fit",
        lambda s: [_fitted(s)],
        lambda s: _is_spilled(s) and _may_be_fitted(s) and _is_split_by_layer(s) and not _is_fitted(s),
        is_likely=True,
    ),
    _server_row(
        "the split mode",
        _other_splits,
        lambda s: len(s.host.gpus) > 1 and s.may_set(SPLIT_MODE) and not _is_spilled(s),
    ),
    _server_row(
        "threads",
        lambda s: [{THREADS: count} for count in _thread_counts(s.host, s.host.threads)],
        lambda s: s.may_set(THREADS) and bool(_thread_counts(s.host, s.host.threads)) and _computes_on_cpu(s),
        needs_idle_cpu=True,
    ),
    _server_row("pinned memory", lambda s: [_PINNED], _may_pin, shows_a_gain=_reads_faster),
    _server_row(
        "a small margin",
        lambda s: [{FIT_MARGIN: _SMALL_MARGIN_MIB}],
        lambda s: _may_set_margin(s, _SMALL_MARGIN_MIB),
        is_likely=True,
        shows_a_gain=_moves_more_to_gpus,
    ),
    _server_row("a middling margin", lambda s: [{FIT_MARGIN: _MIDDLE_MARGIN_MIB}], _is_small_margin_too_small),
    _server_row(
        "the expert cache",
        _expert_cache,
        lambda s: (
            s.host.has_experts
            and _is_spilled(s)
            and _may_be_fitted(s)
            and s.may_set(ALL_CPU_EXPERTS, EXPERT_CACHE)
            and not s.value(EXPERT_CACHE)
        ),
    ),
)


# The rows of drafting.


def _text_repeats(standing: Standing) -> bool:
    lookup, estimator = standing.best_lookup, standing.estimator
    return lookup is not None and min(estimator.tokens(lookup), estimator.speedup(lookup)) > _REPEATS


def _drafter_may_pay(standing: Standing) -> bool:
    drafter, leader, speedup = standing.drafter, standing.leader, standing.estimator.speedup
    if not (drafter and leader) or _is_bound_by_the_bus(standing, drafter):
        return False
    return speedup(drafter) > _NEARLY_PAYS * max(speedup(leader), 1)


def _is_bound_by_the_bus(standing: Standing, drafter: Setting) -> bool:
    """A streamed round is one copy of the weights in RAM. Only fewer of those, or a dear copy left out, could gain."""
    if not _streaming_pays(standing) or standing.estimator.cost(drafter) > _CHEAP_ROUND:
        return False
    alone, beside = (standing.spare_mib(setting) or 0 for setting in (standing.plain, drafter))
    return alone - beside < _SMALL_SHARE * -beside


def _may_be_converted(standing: Standing) -> bool:
    drafter = standing.drafter
    return bool(drafter and drafter.drafter_input and METHODS[drafter.method].has_block and _drafter_may_pay(standing))


def _has_drafts_of_many_lengths(standing: Standing) -> bool:
    return bool(standing.drafter and P_MIN in standing.drafter.options and standing.drafter.n_max > 2)


def _lacks_room(standing: Standing) -> bool:
    """A drafter has failed beside weights that the engine may not move."""
    has_failed = any(setting.has_model for setting, _ in standing.estimator.failures)
    can_fit = _may_be_fitted(standing) and standing.host.values.get(SPLIT_MODE) not in _UNFITTED_SPLITS
    return has_failed and can_fit and not _is_fitted(standing)


def _lengths_with_room(standing: Standing) -> Proposals:
    kept = {key: value for key, value in standing.server.items() if not moves_weights(key)}
    return [standing.on_server(series, {**_fitted(standing), **kept}) for series in standing.plan.lengths]


def _may_stream(standing: Standing) -> bool:
    """A longer draft wakes more experts, so only a dense model's round then costs the same at any length."""
    is_dense = not standing.host.has_experts
    return is_dense and _is_spilled(standing) and standing.may_set(STREAM_BATCH) and bool(standing.plan.lengths)


def _streamed(standing: Standing) -> Proposals:
    if not standing.host.takes_variables:
        raise InputError(
            "this kind of file can't set a variable",
            fix=f"Start the server with {STREAM_VARIABLE}={_STREAMED_FROM}, and tune it while it runs",
        )
    options = {**standing.server, **(_PINNED if _may_pin(standing) else {}), STREAM_BATCH: _STREAMED_FROM}
    longest = (series[-1:] for series in standing.plan.lengths if series[-1].n_max + 1 >= _STREAMED_FROM)
    return [standing.on_server(series, options) for series in longest]


def _streaming_pays(standing: Standing) -> bool:
    drafter = standing.drafter
    return bool(drafter and STREAM_BATCH in drafter.options and standing.estimator.speedup(drafter) > 1)


def _lengths(standing: Standing) -> Proposals:
    """Long drafts are slow to try on the CPU. They can beat streaming only if the shortest that it covers does."""
    longest = _STREAMED_FROM - 1 if _streaming_pays(standing) else math.inf
    return [standing.on_server(each for each in series if each.n_max <= longest) for series in standing.plan.lengths]


def _lacks_long_drafts(standing: Standing) -> bool:
    estimator = standing.estimator
    tried = {*estimator.known, *(setting.id for setting, _ in estimator.failures)}
    has_streamed = any(STREAM_BATCH in setting.options for setting in estimator.known.values())
    return has_streamed and any(series[-1].id not in tried for series in _lengths(standing))


def _without_a_drafter(standing: Standing) -> Proposals:
    """N-grams, and no drafting where the user's server drafts. On the built-in prompts n-grams gain little."""
    is_beaten = standing.drafter and standing.estimator.speedup(standing.drafter) > WORTHWHILE_SPEEDUP
    others = standing.on_server(standing.plan.listed[1:])
    return [[each] for each in others if standing.has_own_prompts or not (is_beaten and each.looks_up)]


def _stack(standing: Standing) -> Proposals:
    drafter, lookup = standing.drafter, standing.best_lookup
    return [[stacked_as(drafter, lookup)]] if drafter and lookup else []


def _other_file(name: str, suffix: str, **options: object) -> Dimension:
    """The drafter, converted with these of a sweep's options."""

    def propose(standing: Standing) -> Proposals:
        other = standing.drafter and standing.convert(standing.drafter, options)
        return [[renamed(other, suffix, other.n_max)]] if other else []

    return Dimension(name, propose, _may_be_converted, varies_drafter=True, only_saves_time=True)


def _drafter_row(
    name: str,
    key: str,
    values: Callable[[Standing], Iterable[Option]],
    applies: Callable[[Standing], bool] = lambda standing: True,
    *,
    longer: int = 0,
) -> Dimension:
    """The drafter with each value of this key of --vary. If the key is new to it, its draft gets so much `longer`."""

    def propose(standing: Standing) -> Proposals:
        if not (drafter := standing.drafter):
            return []
        if key not in drafter.options:
            drafter = renamed(drafter, "", min(drafter.n_max + longer, standing.longest_draft))
        return [[varied(drafter, {key: value})] for value in values(standing)]

    def can_matter(standing: Standing) -> bool:
        is_free = key == P_MIN or standing.may_set(key)
        return is_free and _drafter_may_pay(standing) and applies(standing) and any(values(standing))

    return Dimension(name, propose, can_matter, varies_drafter=True, needs_idle_cpu=key == BATCH_THREADS)


def _batch_thread_counts(standing: Standing) -> list[int]:
    """Arithmetic limits a batch, so it may want more threads than a single token does."""
    host = standing.host
    present = host.batch_threads if BATCH_THREADS in host.values else int(standing.server.get(THREADS, host.threads))
    return [count for count in dict.fromkeys((host.cores, host.hardware_threads)) if count > present > 0]


def _verifies_on_cpu(standing: Standing) -> bool:
    return _computes_on_cpu(standing) and not _streaming_pays(standing)


def _draft_devices(standing: Standing) -> list[str]:
    """On the CPU it leaves its memory to the target. On one of several GPUs it need not wait for the others."""
    gpus, has_file = standing.host.gpus, bool(standing.drafter and standing.drafter.drafter)
    return [*["none"] * _is_spilled(standing), *gpus[1:][-1:]] if has_file else []


LENGTH = Dimension("the draft length", _lengths, is_always_tried=True)
DRAFTING = (
    Dimension("weights streamed to the GPU", _streamed, _may_stream),
    LENGTH,
    Dimension("longer drafts", _lengths, _lacks_long_drafts),
    Dimension("n-grams", _without_a_drafter),
)

# These need a recent llama.cpp.
VARIATIONS = (
    Dimension("drafters placed by --fit", _lengths_with_room, _lacks_room),
    Dimension(NGRAM_MOD, lambda s: [s.on_server([ngram_setting(NGRAM_MOD)])], _text_repeats),
    # Rows chosen by the user's text would reveal its words.
    _other_file("a cut head", "-cut", draft_vocab=[AUTO], prompts=None),
    _other_file("4 bits", "-q4_0", quant=["q4_0"]),
    _drafter_row(
        "sampled drafts",
        "spec-draft-sampling",
        lambda s: ["probabilistic"],
        lambda s: s.samples and s.drafter is not None and s.drafter.method in _SAMPLE_THEIR_DRAFTS,
    ),
    # It ends a draft where the drafter is unsure, so a longer one may pay.
    _drafter_row(P_MIN, P_MIN, lambda s: [0.5], longer=2),
    # Where weights lie in RAM beside a GPU, each drafted token is dear, and a draft of one is seldom worth its round.
    _drafter_row("a higher p-min", P_MIN, lambda s: [0.75], _is_spilled, longer=2),
    _drafter_row("n-min", N_MIN, lambda s: [2], lambda s: _has_drafts_of_many_lengths(s) and _is_spilled(s)),
    _drafter_row("batch threads", BATCH_THREADS, _batch_thread_counts, _verifies_on_cpu),
    _drafter_row("the drafter's device", "spec-draft-device", _draft_devices),
    _drafter_row(
        "sampling on the GPU",
        BACKEND_SAMPLING,
        lambda s: [True],
        lambda s: bool(s.host.gpus) and s.value(BACKEND_SAMPLING) is None,
    ),
    Dimension("n-grams stacked on the drafter", _stack, lambda s: bool(s.drafter) and _text_repeats(s)),
)
