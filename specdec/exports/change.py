"""What an export changes in an entry that exists: the drafting, the drafter's room, and what was varied."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from specdec.catalog import CPU_EXPERTS, CURRENT, IK, METHODS, NGRAM, NO_DRAFTING
from specdec.engines.llamacpp.room import FIT_TARGET
from specdec.errors import RefusedError
from specdec.exports.deployment import Deployment
from specdec.kept_files import in_cache
from specdec.quoting import file_name, shell_line
from specdec.toolchain.llamacpp.drafting import SPEC_TYPES
from specdec.toolchain.llamacpp.flags import (
    MODEL_FLAGS,
    Flag,
    is_about_drafting,
    opposite_of,
    parse_flags,
    split_command,
    values_of,
)

SPEC_TYPE = "--spec-type"
_DRAFTER_FLAGS = ("--spec-draft-model", "--spec-draft-hf")
_ROOM_FLAGS = (FIT_TARGET, "--fit-margin", f"--{CPU_EXPERTS}")


@dataclass
class Change:
    wanted: list[Flag] = field(default_factory=list)  # each replaces the entry's flags of its name
    dropped: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    @property
    def names(self) -> set[str]:
        return {flag.name for flag in self.wanted} | self.dropped

    @property
    def by_hand(self) -> str:
        wanted = shell_line([word for flag in self.wanted for word in flag.words])
        steps = [f"set {wanted}"] * bool(wanted) + [f"take out {', '.join(sorted(self.dropped))}"] * bool(self.dropped)
        return f"By hand, {', and '.join(steps) or 'change nothing'}."

    def require_made(self, before: Sequence[Flag], after: Sequence[Flag]) -> None:
        """Macros and variables may be shared, so they are never edited. The last of a flag wins, but types add up."""
        expected = {name: value for name, value in values_of(before).items() if name not in self.names}
        expected |= values_of(self.wanted)
        found = values_of(after)
        for values, flags in ((expected, self.wanted if SPEC_TYPE in self.names else before), (found, after)):
            values[SPEC_TYPE] = ",".join(sorted(types_in(flags)))
        for name in sorted(expected.keys() | found.keys()):
            if expected.get(name) != found.get(name):
                raise ValueError(f"A macro or a variable sets {name} otherwise than it was measured")


def plan_change(present: Sequence[Flag], measured: Sequence[Flag], deployment: Deployment) -> Change:
    """`present` has the entry's flags with those that it inherits, and `measured` the trial's."""
    if not _was_measured(present, deployment):
        change = _drafting(present, measured, deployment)
    elif deployment.trial.id == CURRENT:
        return Change()
    else:
        change = _all_drafting(present, measured)
    now = values_of(present)
    room = _room(now, measured, deployment)
    varied = {name for name in deployment.varied_flags - room.keys() if not is_about_drafting(name)}
    wanted = [*_model(now, deployment), *change.wanted, *(flag for flag in measured if flag.name in varied)]
    wanted += [Flag(name, (_larger(value, now.get(name, "")),)) for name, value in room.items()]
    change.dropped |= {*varied, *map(opposite_of, varied)} & now.keys() - {flag.name for flag in wanted}
    after = values_of(wanted)
    change.wanted = [flag for flag in wanted if flag.name == SPEC_TYPE or now.get(flag.name) != after[flag.name]]
    return change


def types_in(flags: Iterable[Flag]) -> list[str]:
    """Repeats of the flag add up. After a colon, ik_llama.cpp has the one type's own settings."""
    values = [value for flag in flags if flag.name == SPEC_TYPE for value in flag.values]
    kinds = (kind for value in values for kind in ([value] if ":" in value else value.split(",")))
    return [kind for kind in dict.fromkeys(kinds) if kind not in ("", NO_DRAFTING)]


def _was_measured(present: Sequence[Flag], deployment: Deployment) -> bool:
    """Whether the trials were held against this very drafting. Files may be named from another folder."""

    def drafting(flags: Sequence[Flag]) -> dict[str, str]:
        return {name: file_name(value) for name, value in values_of(flags).items() if is_about_drafting(name)}

    commands = [split_command(trial.command)[1] for trial in deployment.result.trials if trial.id == CURRENT]
    own = drafting(present)
    # With -hf, the entry need not name the drafter that it gets from the repository.
    implied = {"--spec-draft-model"} - own.keys() if "--hf-repo" in values_of(present) else set()
    return any(
        {name: value for name, value in drafting(flags).items() if name not in implied} == own for flags in commands
    )


def _all_drafting(present: Sequence[Flag], measured: Sequence[Flag]) -> Change:
    """The trial's, and nothing beside it."""
    wanted = [flag for flag in measured if is_about_drafting(flag.name)]
    dropped = {flag.name for flag in present if is_about_drafting(flag.name)} - {flag.name for flag in wanted}
    if {*types_in(present)} == {*types_in(wanted)}:  # they may come from a macro
        return Change([flag for flag in wanted if flag.name != SPEC_TYPE], dropped - {SPEC_TYPE})
    return Change(wanted, dropped)


def _drafting(present: Sequence[Flag], measured: Sequence[Flag], deployment: Deployment) -> Change:
    """Drafting that the sweep never measured stays, if it can run beside the trial's."""
    change, now = Change(), values_of(present)
    own, tried = types_in(present), _tried_types(deployment)
    untried = [kind for kind in own if _name_of(kind) not in tried]
    own_model = [kind for kind in own if not _is_lookup(kind)] or [now[name] for name in _DRAFTER_FLAGS if name in now]
    is_model_untried = bool(own_model) and (not _is_tried_drafter(now, deployment) or bool({*own_model} & {*untried}))
    method = METHODS.get(deployment.trial.method)
    brings_model = deployment.drafts and not (method and method.is_lookup)
    replaces_model = brings_model or (bool(own_model) and (deployment.is_chosen or not is_model_untried))

    kept = [kind for kind in own if (kind in untried if _is_lookup(kind) else not replaces_model)]
    if unmeasured := [*kept, *(["--spec-default"] if "--spec-default" in now else [])]:
        change.warnings.append(f"The entry keeps its drafting by {', '.join(unmeasured)}, which the sweep ran without.")
    if is_model_untried and replaces_model:
        change.warnings.append(f"This replaces the entry's drafting by {', '.join(own_model)}, which was not measured.")
    if own_model and not own and deployment.drafts and not replaces_model:
        raise RefusedError(
            f"the entry's drafter was not measured, and {SPEC_TYPE} for n-grams would turn it off",
            fix=f"Give the entry its drafter's {SPEC_TYPE}, or replace it with: --trial {deployment.trial.id}",
        )

    types = list(dict.fromkeys([*kept, *types_in(measured)]))
    for flag in measured if deployment.drafts else ():
        if flag.name == SPEC_TYPE:
            change.wanted += _type_flags(types, deployment) if {*types} != {*own} else []
        elif is_about_drafting(flag.name) and (replaces_model or not own_model or _tunes_lookup(flag.name)):
            change.wanted.append(flag)
    if not types_in(measured) and types != own:
        change.wanted += _type_flags(types, deployment)
        change.dropped |= set() if types else {SPEC_TYPE}

    gone = tuple(f"--spec-{_name_of(kind)}-" for kind in own if kind not in kept)
    for name in filter(is_about_drafting, now.keys() - {SPEC_TYPE}):
        if name.startswith(gone) if _tunes_lookup(name) else replaces_model:
            change.dropped.add(name)
    change.dropped -= {flag.name for flag in change.wanted}
    return change


def _type_flags(types: list[str], deployment: Deployment) -> list[Flag]:
    values = types if deployment.engine == IK and any(":" in kind for kind in types) else [",".join(types)]
    return [Flag(SPEC_TYPE, (value,)) for value in values if value]


def _tried_types(deployment: Deployment) -> set[str | None]:
    methods = {name for trial in deployment.result.trials if not trial.error for name in (trial.method, *trial.stack)}
    return {spellings.get(method) for spellings in SPEC_TYPES.values() for method in methods}


def _is_tried_drafter(now: dict[str, str], deployment: Deployment) -> bool:
    tried = {file_name(trial.drafter) for trial in deployment.result.trials if trial.drafter and not trial.error}
    return all(file_name(now[name]) in tried for name in _DRAFTER_FLAGS if name in now)


def _name_of(kind: str) -> str:
    return kind.partition(":")[0]


def _is_lookup(kind: str) -> bool:
    return kind.startswith((NGRAM, "suffix"))


def _tunes_lookup(name: str) -> bool:
    return name.startswith(("--spec-ngram-", "--spec-default"))


def _model(now: dict[str, str], deployment: Deployment) -> list[Flag]:
    """The entry's model stays. Only its path changes, if clearing a cache would take the file away."""
    cached = in_cache(now.get("--model", ""))
    is_doomed = cached and cached == in_cache(deployment.measured_file or "") and cached.would_be_pruned
    is_missing = now.keys().isdisjoint(MODEL_FLAGS)
    return [Flag("-m", (deployment.target.file or "",))] if is_doomed or is_missing else []


def _room(now: dict[str, str], measured: Sequence[Flag], deployment: Deployment) -> dict[str, str]:
    """What the sweep set aside for this trial alone, and did not compare."""
    shared = values_of(parse_flags(deployment.result.engine.flags))
    room = {
        name: value
        for name, value in values_of(measured).items()
        if name in _ROOM_FLAGS and value != shared.get(name) and name not in deployment.compared_flags
    }
    drafter = deployment.trial.drafter
    has_drafter = drafter and file_name(drafter) == file_name(now.get("--spec-draft-model", ""))
    if has_drafter and FIT_TARGET in now and now[FIT_TARGET] == shared.get(FIT_TARGET):
        room.pop(FIT_TARGET, None)  # the sweep added room to a margin that holds this drafter already
    return room


def _larger(measured: str, own: str) -> str:
    """An entry with a longer context needs more room than the sweep did, never less. There is a figure a device."""
    lists = [measured.split(","), (own or "0").split(",")]
    if not all(figure.isdecimal() and len(figure) < 10 for figures in lists for figure in figures):
        return own or measured
    devices = max(map(len, lists))
    columns = zip_longest(*(figures * devices if len(figures) == 1 else figures for figures in lists), fillvalue="0")
    return ",".join(max(column, key=int) for column in columns)
