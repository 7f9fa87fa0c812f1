"""How a program on Windows splits its command line, whichever system specdec runs on."""

import re

WINDOWS_WORD = r'(?:\\[\\"]|"(?:\\[\\"]|""|[^"])*+"?|[^\s"])++'


def windows_words(line: str) -> tuple[str, ...]:
    return tuple(map(_unquoted, re.findall(WINDOWS_WORD, line)))


def _unquoted(word: str) -> str:
    """Backslashes are special only before a quote. Inside quotes, two quotes stand for one."""
    is_inside = False

    def meaning(found: re.Match[str]) -> str:
        nonlocal is_inside
        backslashes, is_escaped = divmod(len(found[1]), 2)
        text, quotes = "\\" * backslashes + '"' * is_escaped, len(found[2]) - is_escaped
        while quotes:
            is_pair = is_inside and quotes > 1
            text, quotes, is_inside = text + '"' * is_pair, quotes - 1 - is_pair, is_pair or not is_inside
        return text

    return re.sub(r'(\\*+)("+)', meaning, word)


def windows_word(word: str) -> str:
    if re.fullmatch(r"[\w.,:/\\=+-]+", word):
        return word
    return '"' + re.sub(r'(\\*)("|\Z)', lambda found: found[1] * 2 + '\\"' * len(found[2]), word) + '"'


def require_ascii(word: str, remedy: str) -> None:
    if not word.isascii():
        raise ValueError(f"Windows would read {word} in its own code page, unless {remedy}")
