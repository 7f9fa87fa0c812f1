"""The rows that tune drafting, in the order in which they are tried."""

from collections.abc import Callable, Iterable

from specdec.catalog import (
    AUTO,
    BACKEND_SAMPLING,
    BATCH_THREADS,
    DRAFT_MODEL,
    METHODS,
    MTP,
    N_MIN,
    NGRAM_MOD,
    P_MIN,
    SPLIT_MODE,
    STREAM_BATCH,
    STREAM_VARIABLE,
    THREADS,
    Option,
    moves_weights,
)
from specdec.engines.plan import ngram_setting, renamed, stacked_as, varied
from specdec.engines.protocol import Setting
from specdec.errors import InputError
from specdec.results.statistics import WORTHWHILE_SPEEDUP
from specdec.search.dimensions import Dimension, Proposals, Standing
from specdec.search.server_rows import (
    UNFITTED_SPLITS,
    computes_on_cpu,
    fitted,
    is_fitted,
    is_spilled,
    may_be_fitted,
    pinned,
)

_NEARLY_PAYS = 0.8  # no variation lifts a drafter from below this share of the best speed
_REPEATS = 1.12  # what n-grams gain where the text repeats itself
_SAMPLE_THEIR_DRAFTS = (DRAFT_MODEL, MTP, "dflash2")
_CHEAP_ROUND, _SMALL_SHARE = 1.7, 0.1  # plain steps; of the weights in RAM, for those that a drafter has put there
_LONGEST_AT_FIRST, _LONGER_WITH_P_MIN = 3, 2
_STREAMED_FROM = 4  # tokens a batch. Memory limits a smaller one on the CPU too, and that is faster than the bus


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
    is_cheap = standing.estimator.cost(drafter) <= _CHEAP_ROUND
    return _streaming_pays(standing) and is_cheap and not _drafters_cost_matters(standing)


def _drafters_cost_matters(standing: Standing) -> bool:
    """Not where each step reads far more weights from RAM than the drafter has put there."""
    if standing.host.has_experts or not (standing.drafter and is_spilled(standing)):
        return True
    alone, beside = (standing.spare_mib(setting) or 0 for setting in (standing.plain, standing.drafter))
    return alone - beside >= _SMALL_SHARE * -beside


def _may_be_converted(standing: Standing) -> bool:
    drafter = standing.drafter
    has_files = bool(drafter and drafter.drafter_input and METHODS[drafter.method].has_block)
    return has_files and _drafter_may_pay(standing) and _drafters_cost_matters(standing)


def _is_streamed(drafter: Setting | None) -> bool:
    return drafter is not None and STREAM_BATCH in drafter.options


def _is_a_drafted_token_dear(standing: Standing) -> bool:
    """It wakes more experts in RAM, or may start a copy of the weights. Else it shares a read with the others."""
    return is_spilled(standing) and (standing.host.has_experts or _is_streamed(standing.drafter))


def _may_drop_short_drafts(standing: Standing) -> bool:
    """Beside experts in RAM, a draft of one is seldom worth its round."""
    has_many_lengths = bool(standing.drafter and P_MIN in standing.drafter.options and standing.drafter.n_max > 2)
    return has_many_lengths and is_spilled(standing) and _drafters_cost_matters(standing)


def _lacks_room(standing: Standing) -> bool:
    """A drafter has failed beside weights that the engine may not move."""
    has_failed = any(setting.has_model for setting, _ in standing.estimator.failures)
    can_fit = may_be_fitted(standing) and standing.host.values.get(SPLIT_MODE) not in UNFITTED_SPLITS
    return has_failed and can_fit and not is_fitted(standing)


def _lengths_with_room(standing: Standing) -> Proposals:
    kept = {key: value for key, value in standing.server.items() if not moves_weights(key)}
    return [standing.on_server(series, {**fitted(standing), **kept}) for series in standing.plan.lengths]


def _may_stream(standing: Standing) -> bool:
    """A longer draft wakes more experts, so only a dense model's round then costs the same at any length."""
    is_dense = not standing.host.has_experts
    return is_dense and is_spilled(standing) and standing.may_set(STREAM_BATCH) and bool(standing.plan.lengths)


def _streamed(standing: Standing) -> Proposals:
    if not standing.host.takes_variables:
        raise InputError(
            "this kind of file can't set a variable",
            fix=f"Start the server with {STREAM_VARIABLE}={_STREAMED_FROM}, and tune it while it runs",
        )
    options = {**standing.server, **pinned(standing), STREAM_BATCH: _STREAMED_FROM}
    longest = (series[-1:] for series in standing.plan.lengths if series[-1].n_max + 1 >= _STREAMED_FROM)
    return [standing.on_server(series, options) for series in longest]


def _streaming_pays(standing: Standing) -> bool:
    drafter = standing.drafter
    return bool(drafter and _is_streamed(drafter) and standing.estimator.speedup(drafter) > 1)


def _all_lengths(standing: Standing) -> Proposals:
    return [standing.on_server(series) for series in standing.plan.lengths]


def _first_lengths(standing: Standing) -> Proposals:
    """Where weights lie in RAM, long drafts are slow to try, and seldom pay."""
    if not is_spilled(standing):
        return _all_lengths(standing)
    return [[each for each in series if each.n_max <= _LONGEST_AT_FIRST] for series in _all_lengths(standing)]


def _may_gain_by_length(standing: Standing) -> bool:
    drafter = standing.drafter
    return bool(drafter and drafter.n_max > 1 and not _is_streamed(drafter) and is_spilled(standing))


def _longer(standing: Standing) -> Proposals:
    return [series for series in _all_lengths(standing) if series[-1].n_max > _LONGEST_AT_FIRST]


def _without_a_drafter(standing: Standing) -> Proposals:
    """N-grams, and no drafting where the user's server drafts. On the built-in prompts n-grams gain little."""
    drafter = standing.drafter
    is_beaten = drafter and (standing.estimator.speedup(drafter) > WORTHWHILE_SPEEDUP or is_spilled(standing))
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
) -> Dimension:
    """The drafter with each value of this key of --vary."""

    def propose(standing: Standing) -> Proposals:
        if not (drafter := standing.drafter):
            return []
        if key == P_MIN and key not in drafter.options:  # it ends unsure drafts, so a longer one may pay
            drafter = renamed(drafter, "", min(drafter.n_max + _LONGER_WITH_P_MIN, standing.longest_draft))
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
    return computes_on_cpu(standing) and not _streaming_pays(standing)


def _draft_devices(standing: Standing) -> list[str]:
    """On the CPU it leaves its memory to the target. On one of several GPUs it need not wait for the others."""
    gpus, has_file = standing.host.gpus, bool(standing.drafter and standing.drafter.drafter)
    return [*["none"] * is_spilled(standing), *gpus[1:][-1:]] if has_file else []


LENGTH = Dimension("the draft length", _first_lengths, is_always_tried=True)
DRAFTING = (
    Dimension("weights streamed to the GPU", _streamed, _may_stream),
    LENGTH,
    Dimension("longer drafts", _longer, _may_gain_by_length),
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
    _drafter_row("a high p-min", P_MIN, lambda s: [0.75], _is_a_drafted_token_dear),
    _drafter_row(P_MIN, P_MIN, lambda s: [0.5]),
    _drafter_row("n-min", N_MIN, lambda s: [2], _may_drop_short_drafts),
    _drafter_row("batch threads", BATCH_THREADS, _batch_thread_counts, _verifies_on_cpu),
    _drafter_row("the drafter's device", "spec-draft-device", _draft_devices, _drafters_cost_matters),
    _drafter_row(
        "sampling on the GPU",
        BACKEND_SAMPLING,
        lambda s: [True],
        lambda s: bool(s.host.gpus) and s.value(BACKEND_SAMPLING) is None and _drafters_cost_matters(s),
    ),
    Dimension("n-grams stacked on the drafter", _stack, lambda s: bool(s.drafter) and _text_repeats(s)),
)
