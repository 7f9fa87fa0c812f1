"""A PowerShell script that only sets variables and starts the server."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import dropwhile, groupby
from pathlib import Path

from specdec.entries.formats.command import (
    COMPUTED,
    Command,
    LogicError,
    command_of,
    joined,
    line_at,
    short,
    substituted,
    the_server,
)
from specdec.entries.formats.shell_text import nested
from specdec.entries.formats.windows_text import require_ascii, windows_word, windows_words
from specdec.entries.formats.words import Syntax, Word, values_in
from specdec.toolchain.llamacpp.flags import is_flag

_GROUP, _BLOCK, _TYPE = nested("(", ")"), nested("{", "}"), nested("[", "]")
_STRING = rf"""'(?:[^']|'')*+'|"(?:`.|""|\${_GROUP}|[^"`])*+\""""
_COMMENT = r"<#.*?#>|#[^\n]*"
_LIST = rf"[@$]?\((?:{_STRING}|{_COMMENT}|{_GROUP}|[^()])*+\)"
_TOKEN = re.compile(
    rf"[ \t\r\ufeff]+|`\r?\n|{_COMMENT}|[\d*]?>>?(?:&\d|[ \t]*(?:{_STRING}|[^\s;|]+))"  # nothing, or a redirection
    rf"|(?P<end>[\n;|])|(?P<token>(?:{_TYPE}\s*)*\$[\w:]+[ \t]*\+?=|{_STRING}|{_LIST}|{_BLOCK}|[,&]"
    rf"""|(?:\$\{{[\w:]+\}}|`[^\r\n]|,(?=[\w.])|{_STRING}|[^\s`;|,&(){{}}'"])++)|(?P<other>.)""",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"(?s)(?:\[.*\]\s*)?\$(?:script:|global:)?([\w:]+)[ \t]*(\+?)=")
_EXPANSION = re.compile(rf"""`(?P<escaped>.)|""|\$(?P<name>(?:env:)?\w+|\{{[\w:]+\}}|{_GROUP})""", re.DOTALL | re.I)
# The usual way to give a variable of the environment a default.
_DEFAULT = re.compile(
    rf"\(\s*if\s*\(\$env:(?P<name>\w+)\)\s*\{{\s*\$env:(?P=name)\s*\}}\s*else\s*\{{\s*(?P<default>{_STRING}|\d+)\s*\}}\s*\)",
    re.IGNORECASE,
)
_WITHOUT_EFFECT = re.compile(
    r"(write|out|tee|clear)-\w+|echo|cls|pause|read-host|start-sleep|set-strictmode|chcp|mkdir|\$host\..*|\[c(onsole|mdlet).*"
)
_LOGIC = re.compile(
    r"for(each)?|while|do|switch|function|try|\.|invoke-expression|iex|cmd|\w+-(variable|item)|pop-location"
)
_LITERAL = re.compile(r"""["'(].*|[@$]\(.*|\$[\w:{}]+|-?\d+(\.\d+)?""", re.DOTALL)
_ASKS_OWN_FOLDER = re.compile(
    r"(?i)split-path( -pa\w+)* \$(myinvocation\.mycommand\.(path|definition)|pscommandpath)( -parent)?"
)
_ENDS = ("exit", "throw", "return")
_Tokens = Sequence[re.Match[str]]
_Value = str | list[Word]  # the items of a list keep their places, so that they can be edited


def find(text: str, path: Path) -> Command:
    return the_server(_Script(text, {"args": [], "psscriptroot": str(path.absolute().parent)}).commands())


@dataclass
class _Script:
    text: str
    variables: dict[str, _Value]  # by their names in small letters
    environment: dict[str, str] = field(default_factory=dict)
    folder: str | None = None

    def commands(self) -> Iterator[Command]:
        start = end = 0
        for tokens in self._statements(0, len(self.text)):
            ends = [found for found in _TOKEN.finditer(self.text, end, tokens[0].start()) if found["end"]]
            if ends and not any(found[0] == "|" for found in ends):  # a pipeline starts with its first command
                start = ends[-1].end()
            end = tokens[-1].end()
            first, line = tokens[0][0].lower(), line_at(self.text, tokens[0].start())
            if first in ("if", "elseif", "else"):
                self._require_only_check(tokens, line)
            elif first in _ENDS:
                return
            elif _WITHOUT_EFFECT.fullmatch(first) or _makes_folder(tokens):
                continue
            elif _LOGIC.fullmatch(first) or any(token[0] in ("--%", "&") for token in tokens[1:]):
                raise LogicError(f"{line} has `{first if _LOGIC.fullmatch(first) else '& or --%'}`")
            elif is_flag(first):
                raise ValueError(f"{line} starts with a flag, but the line before it does not end in `")
            elif first == "param":
                self._set_defaults(tokens[-1])
            elif first in ("cd", "set-location", "push-location", "pushd"):
                self.folder = joined(self.folder, self._text_of(tokens[-1:]))
            elif {"start-process", "start"} & {token[0].lower() for token in tokens[:2]}:
                yield replace(self._started(tokens[1 + first.endswith("=") :], line), start=start)
            elif assignment := _ASSIGNMENT.fullmatch(tokens[0][0]):
                self._assign(assignment[1].lower(), tokens[1:], adds=bool(assignment[2]))
            elif first.startswith(("$", "[")):
                raise LogicError(f"{line} works something out")
            else:
                yield replace(self._called(tokens[first == "&" :]), start=start)

    def _statements(self, start: int, end: int) -> Iterator[_Tokens]:
        tokens: list[re.Match[str]] = []
        for found in _TOKEN.finditer(self.text, start, end):
            if found["other"]:
                raise LogicError(f"{line_at(self.text, found.start())} has a stray {found['other']}")
            if found["token"]:
                tokens.append(found)
            elif found["end"] and tokens and not tokens[-1][0].endswith((",", "=")):
                yield tokens
                tokens = []
        if tokens:
            yield tokens

    def _require_only_check(self, tokens: _Tokens, line: str) -> None:
        """A check that only prints and exits is passed over."""
        blocks = [token for token in tokens if token[0].startswith("{")]
        steps = [each for block in blocks for each in self._statements(block.start() + 1, block.end() - 1)]
        verbs = [each[0][0].lower() for each in steps if not _makes_folder(each)]
        if not (blocks and all(verb in _ENDS or _WITHOUT_EFFECT.fullmatch(verb) for verb in verbs)):
            raise LogicError(f"{line} takes effect only under a condition")

    def _set_defaults(self, parameters: re.Match[str]) -> None:
        tokens = [token for each in self._statements(parameters.start() + 1, parameters.end() - 1) for token in each]
        for is_comma, group in groupby(tokens, lambda token: token[0] == ","):
            rest = [*dropwhile(lambda token: not _ASSIGNMENT.fullmatch(token[0]), group)]
            if not is_comma and rest:
                self._assign(_ASSIGNMENT.findall(rest[0][0])[0][0].lower(), rest[1:], adds=False)

    def _assign(self, name: str, tokens: _Tokens, *, adds: bool) -> None:
        old = self.variables.get(name) if adds else None
        if isinstance(old, list):
            self.variables[name] = _short(old + self._items(tokens))
        elif adds or name.startswith("env:"):
            text = (self._variable(name) if adds else "") + _as_text(self._expression(tokens))
            if name.startswith("env:"):
                self.environment[name[4:].upper()] = text
            else:
                self.variables[name] = COMPUTED if old and old.isdecimal() else short(text)
        else:
            self.variables[name] = self._expression(tokens)

    def _expression(self, tokens: _Tokens) -> _Value:
        texts = [token[0] for token in tokens]
        if default := _DEFAULT.fullmatch(f"({' '.join(texts)})"):
            return self._default(default)
        if _ASKS_OWN_FOLDER.fullmatch(" ".join(texts)):
            return self.variables["psscriptroot"]
        if texts and texts[0].lower() == "join-path":
            parts = [self._text_of([token]) for token in tokens[1:] if token[0].lower() not in ("-path", "-childpath")]
            return COMPUTED if not parts or any(map(is_flag, parts)) else reduce(joined, parts)
        if not (texts and all(map(_LITERAL.fullmatch, texts[::2])) and {*texts[1::2]} <= {","}):
            return COMPUTED
        if len(texts) > 1:
            return self._words(tokens[::2], self._list_syntax(tokens), self._operand)
        return self._operand(tokens[0])

    def _operand(self, token: re.Match[str]) -> _Value:
        """In an expression, a number loses its last zeros."""
        return f"{float(token[0]):.15g}" if re.fullmatch(r"-?[\d.]+", token[0]) else self._argument(token)

    def _argument(self, token: re.Match[str]) -> _Value:
        if token[0].startswith(("(", "@(")):
            inner = [*self._statements(token.start() + token[0].index("(") + 1, token.end() - 1)]
            is_list = token[0].startswith("@") or len(inner) != 1
            return [word for each in inner for word in self._items(each)] if is_list else self._expression(inner[0])
        known = self.variables.get(token[0][1:].lower()) if token[0].startswith(("$", "@")) else None
        return known if isinstance(known, list) else self._value(token[0])

    def _items(self, tokens: _Tokens) -> list[Word]:
        """An expression as a list."""
        if isinstance(value := self._expression(tokens), list):
            return value
        return [Word(tokens[0].start(), tokens[-1].end(), (value,), self._list_syntax(tokens))] if tokens else []

    def _words(self, tokens: _Tokens, syntax: Syntax, meaning: Callable[[re.Match[str]], _Value]) -> list[Word]:
        words = []
        for token in tokens:
            value = meaning(token)
            words += value if isinstance(value, list) else [Word(*token.span(), (value,), syntax)]
        return _short(words)

    def _list_syntax(self, tokens: _Tokens) -> Syntax:
        return Syntax(self._quoted, ", ", "," if self._has_lines(tokens) else None)

    def _text_of(self, tokens: _Tokens) -> str:
        return " ".join(_as_text(self._argument(token)) for token in tokens)

    def _value(self, text: str) -> str:
        if text.startswith("'"):
            return text[1:-1].replace("''", "'")
        if re.match(r"[{@,]|\$\w+[.\[]", text):  # a block, a table, a property or an index
            return COMPUTED
        if text.startswith('"'):
            return substituted(_EXPANSION, self._meaning, text[1:-1])
        parts = re.split(f"({_STRING})", text, flags=re.DOTALL)  # every second one is in quotes
        return "".join(
            self._value(part) if place % 2 else substituted(_EXPANSION, self._meaning, part)
            for place, part in enumerate(parts)
        )

    def _meaning(self, found: re.Match[str]) -> str:
        if not found["name"]:
            return {"n": "\n", "t": "\t", None: '"'}.get(found["escaped"], found["escaped"])
        if default := _DEFAULT.fullmatch(found["name"]):
            return self._default(default)
        name = re.fullmatch(r"\{([\w:]+)\}|\(\$([\w:]+)\)|([\w:]+)", found["name"].lower())
        return self._variable("".join(name.groups(""))) if name else COMPUTED

    def _default(self, found: re.Match[str]) -> str:
        name = found["name"].upper()
        return self.environment.get(name, os.environ.get(name)) or self._value(found["default"])

    def _variable(self, name: str) -> str:
        if name.startswith("env:"):
            name = name[4:].upper()
            return self.environment.get(name, os.environ.get(name, f"${{{name}}}"))
        if name in self.variables:
            return _as_text(self.variables[name])
        return {"home": str(Path.home()), "pwd": self.folder or str(Path.cwd())}.get(name, COMPUTED)

    def _called(self, tokens: _Tokens) -> Command:
        """Before version 7.3, a quote reached the program only if it had a backslash."""
        words = self._words(tokens, Syntax(self._spell, mark=" `" if self._has_lines(tokens) else None), self._argument)
        plain = [replace(word, values=(*(value.replace('\\"', '"') for value in word.values),)) for word in words]
        command = command_of(plain, dict(self.environment), self.folder)
        notes = ['\\" is read as a quote, as Windows PowerShell 5 passes it.'] if plain != words else []
        return replace(command, entry=replace(command.entry, notes=[*command.entry.notes, *notes]))

    def _started(self, tokens: _Tokens, line: str) -> Command:
        """Start-Process joins its arguments with spaces, and the program splits them again."""
        given: dict[str, list[re.Match[str]]] = {}
        name = None
        for previous, token in zip([None, *tokens], tokens, strict=False):
            if re.fullmatch(r"-[A-Za-z]+", token[0]):
                given[name := token[0].lower().replace("-args", "-argumentlist")] = []
                name = None if name in ("-wait", "-nonewwindow", "-passthru") else name
                continue
            if not name or (given[name] and token[0] != "," and previous and previous[0] != ","):
                name = "-argumentlist" if "-filepath" in given else "-filepath"
            given.setdefault(name, []).append(token)
        if not (given.get("-filepath") and given.get("-argumentlist")):
            raise LogicError(f"{line} starts a process without -FilePath and -ArgumentList")
        words = [Word(*given["-filepath"][0].span(), (self._text_of(given["-filepath"]),), Syntax(self._spell))]
        for word in self._items(given["-argumentlist"]):
            syntax = replace(word.syntax, spell=lambda value: self._quoted(windows_word(value), has_quotes=True))
            words.append(replace(word, values=windows_words(" ".join(word.values)), syntax=syntax))
        folder = given.get("-workingdirectory")
        return command_of(
            words, dict(self.environment), joined(self.folder, self._text_of(folder)) if folder else self.folder
        )

    def _has_lines(self, tokens: _Tokens) -> bool:
        before = self.text[self.text.rfind("\n", 0, tokens[-1].start()) + 1 : tokens[-1].start()]
        return "\n" in self.text[tokens[0].start() : tokens[-1].start()] or before.isspace()

    def _spell(self, word: str) -> str:
        return word if re.fullmatch(r"-{0,2}[a-z][a-z\d-]*|\d+(\.\d+)?", word) else self._quoted(word)

    def _quoted(self, word: str, *, has_quotes: bool = False) -> str:
        if not self.text.startswith("\ufeff"):
            require_ascii(word, "the file is saved with a byte-order mark")
        if '"' in word and not has_quotes:
            raise ValueError(f"The versions of PowerShell don't pass on {word} alike")
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"


def _as_text(value: _Value) -> str:
    return value if isinstance(value, str) else " ".join(values_in(value))


def _short(words: list[Word]) -> list[Word]:
    short(" ".join(values_in(words)))
    return words


def _makes_folder(tokens: _Tokens) -> bool:
    return tokens[0][0].lower() == "new-item" and any(token[0].lower() == "directory" for token in tokens)
