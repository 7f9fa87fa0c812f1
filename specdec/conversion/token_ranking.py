"""Rank a vocabulary's tokens by how likely a user's answers are to need them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from unicodedata import ucd_3_2_0  # frozen, so that every Python ranks alike

from specdec.formats.description import BYTE, CONTROL, UNUSED, USER_DEFINED, Vocabulary

# Byte-level tokenizers spell each byte as a character: a printable one as itself, the others from U+0100 on.
_UNPRINTABLE = (*range(33), *range(127, 161), 173)
_CHARACTER_OF = {byte: 256 + number for number, byte in enumerate(_UNPRINTABLE)}
_BYTE_OF = {character: byte for byte, character in _CHARACTER_OF.items()}
# A GGUF only names how its text is split into words. These are the two usual ways, and a token of either counts.
_LETTERS, _SIGNS = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0e7f]){1,40}", r"(?:[^\s\w]|_){1,40}"
_SPACES = r"\s{1,80}(?!\S)|\s"
_WORDS = (
    re.compile(rf"'(?:[sdmt]|ll|ve|re)| ?{_LETTERS}| ?\d{{1,40}}| ?{_SIGNS}|{_SPACES}"),
    re.compile(
        rf"'(?:[sdmt]|ll|ve|re)|(?:[^\r\n\w]|_)?{_LETTERS}|\d{{1,3}}| ?{_SIGNS}\n{{0,8}}|\s{{0,80}}\n|{_SPACES}"
    ),
)

_ASCII, _SYMBOLS, _FRAGMENTS = "ASCII", "symbols", "parts of characters"
_SAME_SCRIPT = {"HIRAGANA": "KANA", "KATAKANA": "KANA", "KATAKANA-HIRAGANA": "KANA", "IDEOGRAPHIC": "CJK"}
# Han characters, by the first of these codecs that can spell them. Japanese needs few of the many Chinese words.
_HAN_BY_CODEC = {"shift_jis": "CJK", "gb2312": "simplified CJK"}
# The rows that a script gets for each one of ASCII, until it has all its tokens.
_PACE_IF_USED = 0.5
_PACE_OF_ANY_TEXT = {_ASCII: 1.0, _SYMBOLS: 0.02}
_PACE_WITHOUT_TEXT = {
    "CJK": 0.15,
    "simplified CJK": 0.15,
    "CYRILLIC": 0.1,
    "HANGUL": 0.08,
    "KANA": 0.08,
    "LATIN": 0.08,
    "ARABIC": 0.06,
}
_PACE_WITHOUT_TEXT |= dict.fromkeys((_FRAGMENTS, "DEVANAGARI", "BENGALI", "THAI", "HEBREW", "GREEK"), 0.03)
_LEAST_SHARE_IF_USED = 0.005


class Tokens:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._types = vocabulary.types
        self._ids = {token: number for number, token in enumerate(vocabulary.tokens)}
        self._is_byte_level = "Ġ" in self._ids and "▁" not in self._ids
        self._words: dict[str, list[int]] = {}
        self._scripts: list[str] = []
        self.essential: set[int] = set()  # special tokens, and the single bytes that spell any text
        for number, (token, kind) in enumerate(zip(vocabulary.tokens, vocabulary.types, strict=True)):
            data = self._bytes(token)
            self._scripts.append(_script(data))
            if kind in (CONTROL, USER_DEFINED, BYTE) or len(data) == 1:
                self.essential.add(number)

    def count(self, texts: Iterable[str]) -> Counter[int]:
        counts = [Counter[int]() for _ in _WORDS]
        for text in texts:
            for counted, pattern in zip(counts, _WORDS, strict=True):
                counted.update(token for word in pattern.findall(text) for token in self._split(word))
        return counts[0] | counts[1]

    def ranked(self, counts: Mapping[int, int], among: Iterable[int]) -> list[int]:
        """The essential ones, those of the text, and then its scripts and ASCII side by side, each by lowest id."""
        paces = _PACE_OF_ANY_TEXT | (self._paces(counts) if counts else _PACE_WITHOUT_TEXT)
        taken = Counter[str]()
        first, turns, last = [], {}, []
        for token in sorted(among):
            script = self._scripts[token]
            taken[script] += 1
            if token in self.essential or token in counts:
                first.append(token)
            elif script in paces and self._types[token] != UNUSED:
                turns[token] = taken[script] / paces[script]
            else:
                last.append(token)
        first.sort(key=lambda token: (token not in self.essential, -counts.get(token, 0)))
        return [*first, *sorted(turns, key=turns.__getitem__), *last]

    def _paces(self, counts: Mapping[int, int]) -> dict[str, float]:
        uses = Counter[str]()
        for token, count in counts.items():
            uses[self._scripts[token]] += count
        least = _LEAST_SHARE_IF_USED * uses.total()
        used = [script for script in uses if uses[script] >= least and script not in _PACE_OF_ANY_TEXT]
        # A script's rarer characters are spelt in parts.
        return dict.fromkeys([*used, _FRAGMENTS] if used else [], _PACE_IF_USED)

    def _split(self, word: str) -> list[int]:
        """Byte-pair encoding. Tokenizers number their tokens in the order in which they merge them."""
        if word not in self._words:
            ids, never = self._ids, len(self._types)
            parts = list(self._spelt(word))
            while len(parts) > 1:
                rank, at = min((ids.get(left + right, never), at) for at, (left, right) in enumerate(pairwise(parts)))
                if rank == never:
                    break
                parts[at : at + 2] = [parts[at] + parts[at + 1]]
            self._words[word] = [ids[part] for part in parts if part in ids]
        return self._words[word]

    def _spelt(self, word: str) -> str:
        if self._is_byte_level:
            return word.encode(errors="replace").decode("latin-1").translate(_CHARACTER_OF)
        return word.replace(" ", "▁")

    def _bytes(self, token: str) -> bytes:
        if self._is_byte_level:
            return token.translate(_BYTE_OF).encode("latin-1", errors="replace")
        return token.replace("▁", " ").encode(errors="replace")


def _script(data: bytes) -> str:
    """That of its first letter beyond ASCII. LATIN is thus Latin with accents."""
    if data.isascii():
        return _ASCII
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return _FRAGMENTS
    letters = (character for character in text if not character.isascii() and ucd_3_2_0.category(character)[0] in "LM")
    names = (ucd_3_2_0.name(letter, _SYMBOLS).split()[0] for letter in letters)
    scripts = [_SAME_SCRIPT.get(name, name) for name in names] or [_SYMBOLS]
    if "KANA" in scripts:  # also after a kanji
        return "KANA"
    if scripts[0] == "CJK":
        return next((name for codec, name in _HAN_BY_CODEC.items() if _spells(codec, text)), "other CJK")
    return scripts[0]


def _spells(codec: str, text: str) -> bool:
    return text.encode(codec, "ignore").decode(codec) == text
