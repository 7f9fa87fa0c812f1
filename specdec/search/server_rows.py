"""The rows that tune the server itself, in the order in which they are tried."""

from collections.abc import Callable, Iterable

from specdec.catalog import (
    ALL_CPU_EXPERTS,
    EXPERT_CACHE,
    FIT,
    FIT_MARGIN,
    LOADING,
    PINNED_LOADING,
    PLACED_BY_HAND,
    SPLIT_MODE,
    THREADS,
)
from specdec.engines.plan import PLAIN, varied
from specdec.engines.protocol import Host
from specdec.errors import ExternalError
from specdec.measure.measurements import Run, total
from specdec.search.dimensions import Dimension, Options, Proposals, Standing

UNFITTED_SPLITS = ("row", "tensor")  # --fit does not work with these
_SMALL_MARGIN_MIB, _MIDDLE_MARGIN_MIB = 256, 512
_CACHE_STEP_MIB = 128
_MANY_CORES = 6  # from here on memory can be the limit, and fewer threads faster
_READS_FASTER = 1.25


def leaves_no_margin(options: Options) -> bool:
    return not options.keys().isdisjoint((FIT_MARGIN, EXPERT_CACHE))


def without(options: Options, key: str) -> Options:
    return {each: value for each, value in options.items() if each != key}


def _by_hand(standing: Standing) -> list[str]:
    return [key for key in PLACED_BY_HAND if standing.value(key) not in (None, "auto", "-1")]


def is_fitted(standing: Standing) -> bool:
    return not _by_hand(standing) and standing.value(FIT) in (None, "on") and _is_split_by_layer(standing)


def _is_split_by_layer(standing: Standing) -> bool:
    return standing.value(SPLIT_MODE) not in UNFITTED_SPLITS


def may_be_fitted(standing: Standing) -> bool:
    keys = (FIT, FIT_MARGIN, *(key for key in PLACED_BY_HAND if key in standing.host.values))
    return bool(standing.host.gpus) and standing.may_set(*keys)


def fitted(standing: Standing) -> Options:
    """The engine then fills the GPUs, with experts last, and anew beside each drafter."""
    return {key: False for key in PLACED_BY_HAND if key in standing.host.values} | {FIT: "on"}


def computes_on_cpu(standing: Standing) -> bool:
    if FIT in standing.server and is_fitted(standing):
        return (standing.spare_mib(standing.plain) or 0) < 0
    return standing.host.computes_on_cpu


def is_spilled(standing: Standing) -> bool:
    return bool(standing.host.gpus) and computes_on_cpu(standing)


def _thread_counts(host: Host, present: int) -> list[int]:
    fewer = [host.cores - 2, host.cores // 2] if host.cores >= _MANY_CORES else []
    counts = dict.fromkeys((host.cores, *fewer, host.hardware_threads)) if present and host.cores else ()
    return [count for count in counts if count != present]


def _other_splits(standing: Standing) -> list[Options]:
    present = standing.value(SPLIT_MODE) or "layer"
    return [{SPLIT_MODE: mode} for mode in ("layer", *UNFITTED_SPLITS) if mode != present]


def _may_set_margin(standing: Standing, margin: int) -> bool:
    is_new = standing.value(FIT_MARGIN) != str(margin)
    return is_new and is_spilled(standing) and is_fitted(standing) and standing.may_set(FIT_MARGIN)


def _moves_more_to_gpus(standing: Standing, old: Run, new: Run) -> bool:
    return new.placement != old.placement and standing.value(FIT_MARGIN) is None


def _may_pin(standing: Standing) -> bool:
    return is_spilled(standing) and standing.may_set(LOADING)


def pinned(standing: Standing) -> Options:
    return {LOADING: PINNED_LOADING} if _may_pin(standing) else {}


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
    if not standing.host.fits_in_ram:  # if they are pinned, the system would end programs to make room
        raise ExternalError("the free RAM would not hold all the experts")
    on_cpu: Options = {**standing.server, **fitted(standing), ALL_CPU_EXPERTS: True}
    room = standing.spare_mib(varied(PLAIN, without(on_cpu, LOADING))) or 0  # pinning would only slow this start
    size = (room // _CACHE_STEP_MIB - 1) * _CACHE_STEP_MIB
    # Each miss is a copy to the GPU, and several times as slow from memory that is not pinned.
    return [{**on_cpu, **pinned(standing), EXPERT_CACHE: size}] if size > 0 else []


def _server_row(
    name: str,
    alternatives: Callable[[Standing], Iterable[Options]],
    applies: Callable[[Standing], bool],
    *,
    needs_idle_cpu: bool = False,
    is_likely: bool = False,
    shows_a_gain: Callable[[Standing, Run, Run], bool] | None = None,
) -> Dimension:
    def propose(standing: Standing) -> Proposals:
        return [[varied(standing.plain, options)] for options in alternatives(standing)]

    return Dimension(
        name,
        propose,
        applies,
        changes_baseline=True,
        needs_idle_cpu=needs_idle_cpu,
        is_likely=is_likely,
        shows_a_gain=shows_a_gain,
    )


# Those that slow every later start come last.
SERVER = (
    _server_row(
        "placement by --fit",
        lambda s: [fitted(s)],
        lambda s: is_spilled(s) and may_be_fitted(s) and _is_split_by_layer(s) and not is_fitted(s),
        is_likely=True,
    ),
    _server_row(
        "the split mode",
        _other_splits,
        lambda s: len(s.host.gpus) > 1 and s.may_set(SPLIT_MODE) and not is_spilled(s),
    ),
    _server_row(
        "threads",
        lambda s: [{THREADS: count} for count in _thread_counts(s.host, s.host.threads)],
        lambda s: s.may_set(THREADS) and bool(_thread_counts(s.host, s.host.threads)) and computes_on_cpu(s),
        needs_idle_cpu=True,
    ),
    _server_row(
        "a small margin",
        lambda s: [{FIT_MARGIN: _SMALL_MARGIN_MIB}],
        lambda s: _may_set_margin(s, _SMALL_MARGIN_MIB),
        is_likely=True,
        shows_a_gain=_moves_more_to_gpus,
    ),
    _server_row("a middling margin", lambda s: [{FIT_MARGIN: _MIDDLE_MARGIN_MIB}], _is_small_margin_too_small),
    _server_row("pinned memory", lambda s: [pinned(s)], _may_pin, shows_a_gain=_reads_faster),
    _server_row(
        "the expert cache",
        _expert_cache,
        lambda s: (
            s.host.has_experts
            and is_spilled(s)
            and may_be_fitted(s)
            and s.may_set(ALL_CPU_EXPERTS, EXPERT_CACHE)
            and not s.value(EXPERT_CACHE)
        ),
    ),
)
