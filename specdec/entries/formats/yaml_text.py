"""Edit a command where it stands in a YAML file, since no YAML writer keeps every byte."""

import json
import re
import shlex
from collections.abc import Callable
from contextlib import suppress

import yaml

from specdec.entries.change import UNKNOWN_LAYOUT, Change, newline_at
from specdec.entries.formats.windows_text import WINDOWS_WORD, windows_word, windows_words
from specdec.entries.formats.words import Syntax, Word, edited

BEYOND_EDITING = "Its place in the file uses an anchor, a merge key or {...}, so more of the file would change"
_POSIX_WORD = r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\\S|\\ |[^\s\\])+"""
_QUOTING = re.compile(r"""["'\\]""")


def nodes(text: str) -> yaml.Node | None:
    """By the slower parser, whose marks count the characters of `text`."""
    try:
        return yaml.compose(text)
    except yaml.YAMLError:
        raise ValueError(UNKNOWN_LAYOUT) from None  # the error quotes the file


def item(node: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    items = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((key, value) for key, value in reversed(items) if key.value == name), (None, None))


def entry_node(text: str, table: str, name: str) -> yaml.Node | None:
    return item(item(nodes(text), table)[1], name)[1]


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a YAML one


def split_command(command: str, *, is_for_windows: bool = False) -> list[str]:
    pieces = [piece[0] for piece in _pieces(command, is_for_windows)]
    if is_for_windows:
        return [word for piece in pieces for word in windows_words(piece)]
    return [word for piece in pieces for word in (shlex.split(piece) if _QUOTING.search(piece) else [piece])]


def _pieces(command: str, is_for_windows: bool) -> list[re.Match[str]]:
    """Without comment lines and continuation marks."""
    pattern = rf"^[ \t]*#.*|\\(?=\s*$)|(?P<word>{WINDOWS_WORD if is_for_windows else _POSIX_WORD})"
    return [piece for piece in re.finditer(pattern, command, re.MULTILINE) if piece["word"]]


def with_variable(text: str, node: yaml.Node | None, key: str, name: str, value: str) -> str:
    """As the first of the list or table under `key`, which is made if `node` has none."""
    if not isinstance(node, yaml.MappingNode) or node.flow_style:
        raise ValueError(BEYOND_EDITING)
    held, listed = item(node, key)[1], quoted(f"{name}={value}")
    if held is None:
        return with_first_line(text, node.value[0][0], f"{key}: [{listed}]")
    if not isinstance(held, yaml.CollectionNode):
        raise ValueError(BEYOND_EDITING)
    is_table = isinstance(held, yaml.MappingNode)
    new, inside = f"{name}: {quoted(value)}" if is_table else listed, held.start_mark.index + 1
    if held.flow_style:
        return text[:inside] + new + ", " * bool(held.value) + text[inside:]
    return with_first_line(text, held.value[0][0] if is_table else held.value[0], new)


def with_first_line(text: str, first: yaml.Node, line: str) -> str:
    """It gets the indent and the dash that `first` has."""
    at = first.start_mark.index
    return text[:at] + line + newline_at(text, at) + text[text.rfind("\n", 0, at) + 1 :]


def with_command(
    text: str,
    node: yaml.ScalarNode,
    change: Change,
    meaning: Callable[[str], list[str]],
    spell: Callable[[str], str],
    before: list[str],
) -> str:
    """The text with the command line in that node changed. `before` are the command's words from elsewhere."""

    def changed(command: str, mark: str | None) -> str:
        syntax = Syntax(spell, mark=mark)
        pieces = _pieces(command, is_for_windows=spell is windows_word)
        return edited(command, [Word(*piece.span(), (*meaning(piece[0]),), syntax) for piece in pieces], change, before)

    start, end = node.start_mark.index, node.end_mark.index
    if node.style in ("|", ">"):
        start = text.index("\n", start) + 1
        return text[:start] + changed(text[start:end], "") + text[end:]
    wanted, quote = changed(node.value, None), node.style or ""
    with suppress(ValueError, yaml.YAMLError):  # the layout stays, unless YAML's own quoting is in the way
        inner = changed(text[start + len(quote) : end - len(quote)], None)
        if yaml.load(quote + inner + quote, yaml.BaseLoader) == wanted:
            return text[:start] + quote + inner + quote + text[end:]
    return text if wanted == node.value else text[:start] + quoted(wanted) + text[end:]
