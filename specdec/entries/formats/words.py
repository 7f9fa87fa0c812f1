"""The one way to change the flags in a list of words, whatever file holds it. Its comments and layout stay."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from specdec.entries.change import UNKNOWN_LAYOUT, Change, newline_at
from specdec.entries.entry import flags_start, is_server
from specdec.quoting import file_name
from specdec.toolchain.llamacpp.flags import Flag, is_flag, usual_name, words_of

_VARIABLE = re.compile(r'"?[$%]\{?[\w.@*-]+[%}]?"?')
_SHELLS = ("sh", "bash", "dash", "zsh")
_MARK = r"[ \t]*[,\\^`]"  # what continues a list on the next line


@dataclass(frozen=True)
class Syntax:
    """How a list of words is written."""

    spell: Callable[[str], str] = shlex.quote  # raises ValueError for a word that it can't write
    gap: str | None = " "  # between two words. None: each has a line of its own
    mark: str | None = None  # ends a line that goes on. None: new words stay on the last line
    bullet: str = ""  # starts each line

    def lines(self, flags: Sequence[Flag]) -> list[str]:
        groups = [[word] for word in words_of(flags)] if self.gap is None else [flag.words for flag in flags]
        return [self.bullet + (self.gap or "").join(map(self.spell, group)) for group in groups]

    def by_hand(self, flags: Sequence[Flag]) -> list[str]:
        """To go before the list's last line, or to end its only one."""
        lines = self.lines(flags)
        return (
            [line + (self.mark or "") for line in lines]
            if self.mark is not None or not lines
            else [(self.gap or "").join(lines)]
        )


@dataclass(frozen=True)
class Word:
    """A piece of a file's text, and the words that it stands for."""

    start: int
    end: int
    values: tuple[str, ...]
    syntax: Syntax = field(default_factory=Syntax)


def values_in(words: Sequence[Word]) -> list[str]:
    return [value for word in words for value in word.values]


def edited(text: str, words: Sequence[Word], change: Change, before: Sequence[str] = ()) -> str:
    """Only the server's own flags change, and none of a wrapper's. `before` are the command's words from elsewhere."""
    if inner := _inside_script(text, words, before):
        words, wrapping = inner, next((at for at, word in enumerate(inner) if is_server(word.values)), 0) + 1
    else:
        wrapping = flags_start([*before, *values_in(words)]) - len(before)
    first = 0
    while wrapping > 0 and first < len(words):
        wrapping, first = wrapping - len(words[first].values), first + 1

    new: dict[Word, str | None] = {}
    if change.moved_program:
        old, moved = change.moved_program
        new = {word: word.syntax.spell(moved) for word in words[:first] if [*word.values] == [old]}
    missing = list(change.wanted)
    for name, *values in _written_flags(text, words[first:]):
        if (usual := usual_name(name.values[0])) not in change.names:
            continue
        wanted = next((flag for flag in missing if flag.name == usual), None)
        if wanted is None or len(wanted.values) != len(values):
            new |= dict.fromkeys((name, *values))
            continue
        missing.remove(wanted)
        for word, value in zip(values, wanted.values, strict=True):
            if [*word.values] != [value]:
                new[word] = word.syntax.spell(value)

    steps = sorted(words, key=lambda word: word.start)
    for place, word in reversed([*enumerate(steps)]):  # from the end, so that the other places stay true
        if word is words[-1]:
            text = _appended(text, word, missing)
        if spelled := new.get(word):
            text = text[: word.start] + spelled + text[word.end :]
        elif word in new:
            text = _without(text, word, steps[place - 1].end if place else 0)
    return text


def with_line_at(text: str, start: int, line: str) -> str:
    """It is indented as what follows it."""
    start = max(start, text.startswith("\ufeff"))
    indent: str = re.findall(r"^[ \t]*", text[start:])[0]
    return text[:start] + indent + line + newline_at(text, start) + text[start:]


def with_run_option(text: str, words: Sequence[Word], option: Flag) -> str:
    """For the engine that starts a container."""
    if not (run := next((word for word in words if word.values == ("run",)), None)):
        raise ValueError(UNKNOWN_LAYOUT)
    return _appended(text, replace(run, syntax=replace(run.syntax, mark=None)), [option])


def script_in(words: Sequence[str]) -> str | None:
    """Of a command that is `sh -c SCRIPT`."""
    is_script = len(words) > 2 and file_name(words[-3]) in _SHELLS and re.fullmatch(r"-[a-z]*c", words[-2])
    return words[-1] if is_script else None


def _inside_script(text: str, words: Sequence[Word], before: Sequence[str]) -> list[Word]:
    if not words:
        raise ValueError(UNKNOWN_LAYOUT)
    if not script_in([*before, *values_in(words)]):
        return []
    is_quoted = text[words[-1].start] in "'\""
    pieces = re.compile(r"\S+").finditer(text, words[-1].start + is_quoted, words[-1].end - is_quoted)
    inner = Syntax(_bare)
    return [Word(*piece.span(), (piece[0],), inner) for piece in pieces if piece[0] != "\\"]


def _bare(word: str) -> str:
    if shlex.quote(word) != word:
        raise ValueError(f"{word} would need quotes inside the quotes of its script")
    return word


def _written_flags(text: str, words: Sequence[Word]) -> list[list[Word]]:
    """Each flag that stands in the text, with its values. What a macro or a variable brings is not among them."""
    flags: list[list[Word]] = []
    current: list[Word] = []
    for word in words:
        is_variable = _VARIABLE.fullmatch(text, word.start, word.end)
        if len(word.values) == 1 and is_flag(word.values[0]) and not is_variable:
            flags.append(current := [word])
        elif any(map(is_flag, word.values)) or (len(current) > 1 and is_variable):
            current = []
        elif current and word.values:
            current.append(word)
    return flags


def _appended(text: str, last: Word, flags: Sequence[Flag]) -> str:
    syntax, end = last.syntax, last.end
    if not (lines := syntax.lines(flags)):
        return text
    if syntax.mark is None:
        return text[:end] + "".join((syntax.gap or "") + line for line in lines) + text[end:]
    indent: str = re.findall(r"^[ \t]*", text[text.rfind("\n", 0, end) + 1 : end])[0]
    newline = newline_at(text, end) + indent
    comment: str = re.findall(r"^(?:[ \t]+#[^\r\n]*)?", text[end:])[0] if syntax.mark in ("", ",") else ""
    added = syntax.mark + comment + newline + (syntax.mark + newline).join(lines)
    return text[:end] + added + text[end + len(comment) :]


def _without(text: str, word: Word, previous_end: int) -> str:
    """A line that is left empty goes too, and so does a mark that would continue to nothing."""
    line_start = text.rfind("\n", 0, word.start) + 1
    head, before, after = text[:line_start], text[line_start : word.start], text[word.end :]
    if before.strip() not in ("", word.syntax.bullet.strip()):
        if before.rstrip().endswith(("(", "[")):
            return head + before + re.sub(r"^[ \t]*,?[ \t]*", "", after)
        return head + re.sub(r"[ \t]*,?[ \t]*$", "", before) + after
    if re.match(r"[ \t]*([\r\n#)\]]|$)", after):
        head = head[:previous_end] + re.sub(rf"^{_MARK}", "", head[previous_end:])
    if rest := re.match(rf"({_MARK})?[ \t]*\r?(\n|$)", after):
        return (head if rest[2] else re.sub(r"\r?\n\Z", "", head)) + after[rest.end() :]
    return head + before.removesuffix(word.syntax.bullet or "\0") + re.sub(r"^[ \t]*,?[ \t]*", "", after)
