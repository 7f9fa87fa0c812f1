"""Which settings a sweep may try."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from specdec import progress
from specdec.catalog import (
    AUTO,
    METHODS,
    NGRAM,
    NGRAM_KEY,
    NGRAM_SIMPLE,
    NO_DRAFTING,
    Option,
    is_lookup,
    key_affects,
    stack_name,
)
from specdec.engines.options import Lengths
from specdec.engines.protocol import Candidate, Setting
from specdec.errors import InputError

_DEFAULT_N_MAX = (2, 4, 8)
_MAX_SETTINGS = 400
PLAIN = Setting(NO_DRAFTING, NO_DRAFTING, 0)


@dataclass(frozen=True)
class Plan:
    settings: Sequence[Setting]
    # For --n-max auto: each drafter's settings at every length, shortest first. A search chooses among them.
    lengths: Sequence[Sequence[Setting]] = ()

    @property
    def listed(self) -> list[Setting]:
        """The settings whose length is given."""
        searched = {setting.id for series in self.lengths for setting in series}
        return [setting for setting in self.settings if setting.id not in searched]


def require_reachable(lengths: Lengths, longest: int) -> None:
    if isinstance(lengths, list) and max(lengths) > longest:
        raise InputError(
            f"this drafter can't draft {max(lengths)} tokens",
            detail=f"Its block holds {longest} beside the anchor token, and the engine would cut a longer draft short.",
            fix=f"Use an n-max from 1 to {longest}.",
        )


def make_plan(
    candidates: Sequence[Candidate],
    lengths: Lengths,
    vary: Mapping[str, Sequence[Option]],
    stacks: Sequence[tuple[str, Sequence[str]]] = (),
) -> Plan:
    """No drafting and every candidate at every length, each under every combination of the varied options.

    A candidate whose family is in `stacks` is also tried with those kinds of n-grams.
    """
    plain = _combine(vary, [NO_DRAFTING])
    settings = [Setting(NO_DRAFTING + suffix, NO_DRAFTING, 0, None, options) for suffix, options in plain]
    searched = []
    for candidate in candidates:
        for stack in ((), *(kinds for family, kinds in stacks if family == METHODS[candidate.method].family)):
            looks_up = bool(stack) or is_lookup(candidate.method)
            own_lengths = _lengths(candidate, lengths, looks_up=looks_up)
            for suffix, options in _combine(vary, [candidate.method, *stack]):
                series = [stacked(_setting(candidate, n_max, suffix, options), *stack) for n_max in own_lengths]
                settings += series
                if not looks_up:
                    searched.append(series)
    if len(settings) > _MAX_SETTINGS:
        raise InputError(f"these options make more than {_MAX_SETTINGS} settings", fix="Vary fewer at once.")
    return Plan(settings, searched if lengths == AUTO else ())


def held_against(plan: Plan, current: Setting) -> Plan:
    """With the user's own setting as the baseline. If that does not draft, it stands in for no drafting."""
    others = [
        setting
        for setting in plan.settings
        if setting.id != NO_DRAFTING or setting.options or current.method != NO_DRAFTING
    ]
    return replace(plan, settings=[current, *others])


def varied(setting: Setting, options: Mapping[str, Option]) -> Setting:
    """With these options too. Its names show them, except for flags that are only taken out and n-grams' lengths."""
    options = {**setting.options, **options}
    shown = (key for key, value in options.items() if value is not False and not key.startswith("spec-ngram-"))
    tail = "".join(f",{key.removeprefix('spec-draft-')}={options[key]}" for key in shown)
    name, series = (each.partition(",")[0] + tail for each in (setting.id, setting.series or setting.id))
    return replace(setting, id=name, series=series, options=options)


def renamed(setting: Setting, suffix: str, n_max: int) -> Setting:
    """At that length, and with the suffix added to its drafter's name."""
    drafter, comma, options = setting.series.partition(",")
    name, tail = drafter + suffix, comma + options
    return replace(setting, id=f"{name}-{n_max}{tail}", series=name + tail, n_max=n_max)


def ngram_setting(kind: str, options: Mapping[str, Option] | None = None) -> Setting:
    """One of catalog.NGRAM_KINDS, at the engine's own lengths."""
    return Setting(kind, kind, 0, None, options or {}, series=kind)


def stacked(setting: Setting, *kinds: str) -> Setting:
    """The same drafting, with these of catalog.NGRAM_KINDS asked first."""
    new = [kind for kind in kinds if kind not in (setting.method, *setting.stack)]
    series = stack_name(setting.series or setting.id, new)
    return replace(setting, id=stack_name(setting.id, new), series=series, stack=(*new, *setting.stack))


def stacked_as(setting: Setting, lookup: Setting) -> Setting:
    """With n-grams that draft as `lookup` does alone."""
    if lookup.method != NGRAM:
        return stacked(setting, lookup.method)
    lengths = {f"spec-{NGRAM_SIMPLE}-size-n": min(NGRAM_KEY, lookup.n_max), f"spec-{NGRAM_SIMPLE}-size-m": lookup.n_max}
    return replace(stacked(setting, NGRAM_SIMPLE), options={**setting.options, **lengths})


def _setting(candidate: Candidate, n_max: int, suffix: str, options: Mapping[str, Option]) -> Setting:
    return Setting(
        f"{candidate.name}-{n_max}{suffix}" if n_max else candidate.name + suffix,
        candidate.method,
        n_max,
        candidate.drafter,
        {**candidate.options, **options},
        series=candidate.name + suffix,
        drafter_input=candidate.drafter_input,
    )


def _lengths(candidate: Candidate, lengths: Lengths, *, looks_up: bool) -> Sequence[int]:
    if METHODS[candidate.method].has_own_lengths:
        if lengths:
            progress.note(f"{candidate.name} runs at the engine's own lengths, which --n-max does not change.")
        return [0]
    if lengths is None:
        if candidate.longest < _DEFAULT_N_MAX[-1] and not looks_up:
            progress.note(
                f"{candidate.name} drafts at most {candidate.longest} tokens, "
                f"so the usual lengths {','.join(map(str, _DEFAULT_N_MAX))} are cut to that."
            )
        return sorted({min(n, candidate.longest) for n in _DEFAULT_N_MAX})
    if lengths == AUTO and looks_up:  # none of them can be estimated, so they are few
        return sorted({min(n, candidate.longest) for n in (*_DEFAULT_N_MAX, candidate.longest)})
    if lengths == AUTO:
        return range(1, candidate.longest + 1)
    if not METHODS[candidate.method].has_block or max(lengths) <= candidate.longest:
        return lengths
    require_reachable(lengths[:1], candidate.longest)
    progress.note(f"{candidate.name} drafts at most {candidate.longest} tokens, so its longer settings are left out.")
    return [n for n in lengths if n <= candidate.longest]


def _combine(vary: Mapping[str, Sequence[Option]], methods: Sequence[str]) -> Iterator[tuple[str, dict[str, Option]]]:
    """Each combination that bears on `methods`, with the part of a trial's id that tells it from the others."""
    choices = {key: values for key, values in vary.items() if any(key_affects(key, method) for method in methods)}
    for values in itertools.islice(itertools.product(*choices.values()), _MAX_SETTINGS + 1):
        options = dict(zip(choices, values, strict=True))
        yield "".join(f",{key}={value}" for key, value in options.items() if len(choices[key]) > 1), options
