"""A change of an entry's flags, whatever kind of file holds them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from specdec.errors import RefusedError
from specdec.quoting import shell_line
from specdec.toolchain.llamacpp.drafting import SPEC_TYPE, types_in
from specdec.toolchain.llamacpp.flags import Flag, opposite_of, values_of, words_of

UNKNOWN_LAYOUT = "Its layout is beyond specdec's editor"


@dataclass
class Change:
    wanted: list[Flag] = field(default_factory=list)  # each replaces the entry's flags of its name
    dropped: set[str] = field(default_factory=set)
    moved_program: tuple[str, str] | None = None  # its old path and its new one
    variables: dict[str, str] = field(default_factory=dict)  # to set. Their names and values need no quotes

    @property
    def names(self) -> set[str]:
        return {flag.name for flag in self.wanted} | self.dropped

    @property
    def by_hand(self) -> str:
        wanted = shell_line(words_of(self.wanted))
        steps = [f"set {wanted}"] * bool(wanted) + [f"take out {', '.join(sorted(self.dropped))}"] * bool(self.dropped)
        return f"By hand, {', and '.join(steps) or 'change nothing'}."

    def require_made(self, before: Sequence[Flag], after: Sequence[Flag]) -> None:
        """What entries share, such as a macro, is never edited, and so may still overrule the change."""
        expected = _in_effect([*(flag for flag in before if flag.name not in self.names), *self.wanted])
        found = _in_effect(after)
        turned_off = {opposite_of(name) for name in self.dropped}
        for name in sorted((expected.keys() | found.keys()) - turned_off):
            if expected.get(name) != found.get(name):
                raise ValueError(f"A variable, a macro, [*] or another file sets {name} otherwise than it was measured")


def change_between(before: Sequence[Flag], after: Sequence[Flag]) -> Change:
    old, new = _in_effect(before), _in_effect(after)
    last = {flag.name: flag for flag in after}
    wanted = [flag for flag in after if old.get(flag.name) != new.get(flag.name)]
    return Change([flag for flag in wanted if flag is last[flag.name] or flag.name == SPEC_TYPE], old.keys() - new)


def _in_effect(flags: Sequence[Flag]) -> dict[str, str]:
    """The last of a flag wins, but types add up."""
    values = {name: value for name, value in values_of(flags).items() if name != SPEC_TYPE}
    return values | ({SPEC_TYPE: ",".join(sorted(types))} if (types := types_in(flags)) else {})


def cannot_express(server: str, what: str, reason: str = "") -> RefusedError:
    return RefusedError(
        f"{server} can't express {what}",
        detail=reason,
        fix="Choose another --trial, or export for the server that was measured.",
    )


def require_no_variables(server: str, variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        raise cannot_express(server, f"the variable {name}={value}", "The trial's speed rests on it.")


def newline_at(text: str, place: int) -> str:
    """How the line before that place ends, or else the first one. One file may have both kinds."""
    ends = re.findall(r"\r?\n", text[:place])[-1:] or re.findall(r"\r?\n", text)
    return str(ends[0]) if ends else "\n"


def appended(text: str, entry: str) -> str:
    """`entry` at the end, after an empty line."""
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + (gap + entry).replace("\n", newline_at(text, len(text)))
