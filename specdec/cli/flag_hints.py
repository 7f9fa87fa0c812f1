"""People type the engine's flags, or another command's, out of habit. They are told how this command spells them."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from specdec.errors import InputError
from specdec.quoting import shell_line
from specdec.results.permissions import TUNING_FLAGS
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, is_flag, usual_name

Own = Mapping[str, bool]  # a command's flags, each with whether it takes a value

_TARGET, _DRAFTER, _THREADS = "--target", "--drafter", "-t"
# By a flag's usual name in the engine, or in another command.
_MEANINGS = {
    **dict.fromkeys((*MODEL_FLAGS, _TARGET), _TARGET),
    **dict.fromkeys(("--spec-draft-model", "--spec-draft-hf", "--draft-model", "--eagle3", _DRAFTER), _DRAFTER),
    **dict.fromkeys(("--spec-type", "--spec-default"), "--methods"),
    "--spec-draft-n-max": "--n-max",
    "--n-predict": "--max-tokens",
    "--temp": "--temperature",
    "-v": "--verbose",
    "--models-preset": "--from",
}
# What to say where a command has no flag of that meaning.
_WITHOUT_A_FLAG = {
    ("tune", _TARGET): "Name the model without a flag: specdec tune MODEL",
    ("sweep", _DRAFTER): "Name a drafter without a flag, or a small model of the same family with --draft-model.",
}


def mistakes(command: str, flags: Mapping[str, Own], words: Sequence[str]) -> Iterator[str]:
    """`flags` are those of each command that starts an engine. `words` are those before `--`."""
    rest, arguments = list(words), 0
    while rest:
        word = rest.pop(0)
        if not is_flag(word):
            arguments += 1
            if command == "tune" and arguments == 2:
                yield f"{word} is one model too many. Name the model to speed up, and a drafter with {_DRAFTER}."
            continue
        flag, equals, value = word.partition("=")
        takes_next = _takes_next(word, flags[command])
        following = [] if equals else [after for after in rest[:1] if not is_flag(after)]
        if _is_thread_count(flag, "".join(following) or value):
            yield f"Here {_THREADS} is not the number of threads. {_for_the_engine([word, *following])}"
        elif takes_next is None:
            yield f"No such option: {flag}. {_spelling(command, flags, flag, [word, *following])}"
        elif takes_next:
            del rest[:1]


def _takes_next(word: str, own: Own) -> bool | None:
    """None for a word that is not the command's. Short flags may be joined, as in -yoFILE; the engine's -ot is not."""
    flag, equals, _ = word.partition("=")
    if flag in own:
        return own[flag] and not equals
    if word.startswith("--") or usual_name(flag) != flag:
        return None
    for end, letter in enumerate(word[1:], 2):
        if f"-{letter}" not in own:
            return None
        if own[f"-{letter}"]:
            return end == len(word)
    return False


def _is_thread_count(flag: str, value: str) -> bool:
    count = flag.removeprefix(_THREADS) or value
    return flag.startswith(_THREADS) and bool(re.fullmatch(r"-?\d{1,4}", count)) and not Path(count).exists()


def _spelling(command: str, flags: Mapping[str, Own], flag: str, typed: Sequence[str]) -> str:
    name = _TARGET if flag == _THREADS else usual_name(flag)
    meaning = _MEANINGS.get(name, name)
    if meaning in flags[command]:
        return f"Use {meaning}."
    if (command, meaning) in _WITHOUT_A_FLAG:
        return _WITHOUT_A_FLAG[command, meaning]
    if name in TUNING_FLAGS:
        return _for_the_engine(typed)
    if others := [other for other in flags if meaning in flags[other]]:
        return f"For that, use specdec {others[0]} {meaning}."
    if reason := _why_reserved(flag):
        return reason
    if name != flag:
        return _for_the_engine(typed)
    close = difflib.get_close_matches(flag, flags[command], n=1, cutoff=0.75)
    return f"Did you mean {close[0]}?" if close else f"If it is the engine's, put it last, after --: ... -- {flag}"


def _why_reserved(flag: str) -> str | None:
    from specdec.engines.llamacpp.flags import check_user_flags  # slow to import

    try:
        check_user_flags([flag])
    except InputError as refusal:
        return refusal.fix
    return None


def _for_the_engine(typed: Sequence[str]) -> str:
    return f"The engine's flags go last, after --: ... -- {shell_line(typed)}"
