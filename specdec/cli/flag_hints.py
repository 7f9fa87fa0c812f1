"""People type the engine's flags, or another command's, out of habit. They are told how this command spells them."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from specdec.errors import InputError
from specdec.quoting import shell_line
from specdec.results.permissions import TUNING_FLAGS
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, is_flag, last_value, parse_flags, usual_name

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


def advice(command: str, flags: Mapping[str, Own], words: Sequence[str], engine_words: Sequence[str]) -> str | None:
    """On the first mistake. `flags` are those of each command that starts an engine; `--` parts the words."""
    mistake = next(_mistakes(command, flags, words), None)
    if command != "tune":
        return mistake
    if url := last_value(words, "--url"):
        timing = shell_line(["specdec", "sweep", "--url", url])
        return f"No such option: --url. tune takes a server of this machine with --from. To time any as it is: {timing}"
    refused = (flag.spelling.partition("=")[0] for flag in parse_flags(engine_words) if _is_tunes_own(flag.spelling))
    mistake = mistake or next((f"tune sets the engine flag {flag} itself." for flag in refused), None)
    return mistake and f"{mistake}\nTry: {shell_line(_sorted_out(flags[command], words, engine_words))}"


def _sorted_out(own: Own, words: Sequence[str], engine_words: Sequence[str]) -> list[str]:
    """tune's whole command, with each flag in its place, and without those that have none."""
    models, kept, strays, rest = [], [], [], list(words)
    while rest:
        word = rest.pop(0)
        if not is_flag(word):
            models.append(word)
        elif (takes_next := _takes_next(word, own)) is not None:
            kept += [word, *rest[:takes_next]]
            del rest[:takes_next]
        else:
            name, equals, value = word.partition("=")
            values = [value] if equals else [rest.pop(0)] if rest and not is_flag(rest[0]) else []
            strays.append(Flag(name, tuple(values)))
    typed, for_engine = parse_flags(engine_words), []
    for flag in (*strays, *typed):
        is_threads = flag in typed or _is_thread_count(flag.spelling, "".join(flag.values))
        meaning = _TARGET if flag.spelling == _THREADS and not is_threads else _MEANINGS.get(flag.name, flag.name)
        if meaning == _TARGET:
            models = models or [*flag.values]
        elif _is_tunes_own(flag.spelling) or not (is_threads or _is_the_engines(flag.spelling)) or meaning in own:
            close = meaning if meaning in own else _closest(flag.spelling, own)
            kept += [close, *flag.values[: own[close]]] if close and own[close] <= len(flag.values) else []
        else:
            for_engine += flag.words
    models = [] if last_value(kept, "--from") else models
    drafters = [word for name in models[1:] for word in (_DRAFTER, name)]
    return ["specdec", "tune", *models[:1], *drafters, *kept, *(["--", *for_engine] if for_engine else [])]


def _is_the_engines(flag: str) -> bool:
    return usual_name(flag) in (*TUNING_FLAGS, "--top-p") or usual_name(flag) != flag


def _is_tunes_own(flag: str) -> bool:
    from specdec.engines.llamacpp.flags import check_typed_flags  # slow to import

    try:
        check_typed_flags([flag])
    except InputError:
        return True
    return False


def _closest(flag: str, own: Own) -> str | None:
    return next(iter(difflib.get_close_matches(flag, own, n=1, cutoff=0.75)), None)


def _mistakes(command: str, flags: Mapping[str, Own], words: Sequence[str]) -> Iterator[str]:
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
    if name in TUNING_FLAGS or (command, name) == ("tune", "--top-p"):
        return _for_the_engine(typed)
    if others := [other for other in flags if meaning in flags[other]]:
        return f"Only specdec {others[0]} has {meaning}."
    if reason := _why_reserved(flag):
        return reason
    if name != flag:
        return _for_the_engine(typed)
    close = _closest(flag, flags[command])
    return f"Did you mean {close}?" if close else f"If it is the engine's, put it last, after --: ... -- {flag}"


def _why_reserved(flag: str) -> str | None:
    from specdec.engines.llamacpp.flags import check_user_flags  # slow to import

    try:
        check_user_flags([flag])
    except InputError as refusal:
        return refusal.fix
    return None


def _for_the_engine(typed: Sequence[str]) -> str:
    return f"The engine's flags go last, after --: ... -- {shell_line(typed)}"
