"""The user's flags in a sweep: which are refused, what is added to them, and made-up acceptance."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from specdec.catalog import NO_DRAFTING, P_MIN, STREAM_BATCH, Option
from specdec.engines.protocol import Setting
from specdec.errors import InputError
from specdec.toolchain.llamacpp.flags import (
    LIST_FLAGS,
    MODEL_FLAGS,
    flag_name,
    flags_of_key,
    option_flags,
    parse_flags,
    usual_name,
    words_of,
)
from specdec.workload.requests import Request

SYNTHETIC_RATES, SYNTHETIC_LENGTH = "--spec-synth-rates", "--spec-synth-len"
# The flags that specdec sets itself, by their usual names, with what to do instead.
_RESERVED = {
    "Name the model as tune's argument or with sweep's --target, unless --from names it.": " ".join(
        (*MODEL_FLAGS, "--models-dir", "--models-preset")
    ),
    "Name a drafter as sweep's argument or with tune's --drafter, and a sweep's methods with --methods.": (
        "--spec-draft-model --spec-draft-hf --spec-type --spec-default"
    ),
    "Use specdec's own --temperature and --top-p: each request sets them.": "--temp --top-p",
    "tune chooses the length itself, and sweep takes --n-max.": "--spec-draft-n-max --spec-ngram-simple-size-m",
    "Leave it out: the measured server is private to specdec and listens on this machine only.": (
        "--host --port --api-key --api-key-file --api-prefix --ssl-key-file --ssl-cert-file --connect -hft --hf-token"
    ),
    "Leave it out: the server would draft from the answers that earlier trials left in that file.": (
        "-lcd --lookup-cache-dynamic"
    ),
    "Leave it out: specdec reads the server's log.": (
        "--log-disable --log-file -v --verbose --log-verbose -lv --verbosity --log-verbosity"
    ),
}
_SHORTENS_DRAFTS = re.compile(rf"--.*({P_MIN}|n-min)|{SYNTHETIC_LENGTH}")


def check_user_flags(words: Iterable[str], reserved: Mapping[str, str] = _RESERVED) -> None:
    for word in words:
        for fix, names in reserved.items():
            if flag_name(word) in names.split():
                raise InputError(
                    f"the engine flag {word.partition('=')[0]} would change what the sweep controls", fix=fix
                )


def check_typed_flags(words: Iterable[str]) -> None:
    """Those that are added to an entry, whose sampling is the server's own."""
    check_user_flags(word for word in words if flag_name(word) not in ("--temp", "--top-p"))


def check_options(vary: Mapping[str, Sequence[Option]]) -> None:
    for key, values in vary.items():
        if not re.fullmatch(r"[a-z][a-z0-9-]*", key):
            raise InputError(f"{key!r} is not a setting's name", fix="Use a long engine flag without its dashes.")
        if key == STREAM_BATCH and not all(re.fullmatch(r"[1-9][0-9]*", str(value)) for value in values):
            raise InputError(f"{key} is a number of tokens", fix=f"For example: --vary {key}=4,32")
        check_user_flags(word for value in values for word in option_flags({key: value}))


def shared_flags(user_flags: Sequence[str], context: int, slots: int = 1) -> list[str]:
    """Left alone, the server picks its context size and slots anew for each trial."""
    check_user_flags(user_flags)
    given = set(map(flag_name, user_flags))
    pinned = {"-c": context * slots, "-np": slots}
    missing = [(flag, str(value)) for flag, value in pinned.items() if usual_name(flag) not in given]
    return [*(word for pair in missing for word in pair), *user_flags]


def fakes_acceptance(words: Iterable[str]) -> bool:
    return any(flag_name(word) in (SYNTHETIC_RATES, SYNTHETIC_LENGTH) for word in words)


def for_setting(flags: Sequence[str], setting: Setting) -> list[str]:
    """The shared flags, with made-up acceptance cut to this setting: the server wants one rate a drafted token."""
    kept, words = [], iter(flags)
    for word in words:
        if flag_name(word) not in (SYNTHETIC_RATES, SYNTHETIC_LENGTH):
            kept.append(word)
            continue
        rates = next(words, "").split(",")
        if setting.n_max and not setting.stack and flag_name(word) == SYNTHETIC_RATES:
            kept += [word, ",".join((rates + ["0"] * setting.n_max)[: setting.n_max])]
        elif setting.method != NO_DRAFTING:
            kept += [word, *rates]
    return kept


def with_options(words: Sequence[str], options: Mapping[str, Option], server_help: str) -> list[str]:
    """An option takes the place of its flag, and False takes that out. One that is a list adds to it."""
    names = {usual_name(flag): value for key, value in options.items() for flag in flags_of_key(key)}
    replaced = {name for name, value in names.items() if value is False or name not in LIST_FLAGS}
    kept = (flag for flag in parse_flags(words) if flag.name not in replaced)
    return [*words_of(kept), *option_flags(options, server_help)]


class LlamaRounds:
    """How to ask llama-server for one round. It cuts a draft to the answer's room, less two tokens."""

    def accepting_all(self, setting: Setting) -> Setting:
        rates = {SYNTHETIC_RATES.removeprefix("--"): ",".join("1" * setting.n_max)}
        return replace(setting, options={**setting.options, **rates}) if setting.n_max else setting

    def one_round(self, request: Request, length: int) -> Request:
        return replace(request, max_tokens=length + 2, extras={"cache_prompt": True, "ignore_eos": True})


def single_rounds(server_help: str, flags: Iterable[str]) -> LlamaRounds | None:
    """None where the build, or one of the sweep's flags, does not allow it."""
    is_possible = SYNTHETIC_RATES in server_help and not any(_SHORTENS_DRAFTS.fullmatch(flag_name(w)) for w in flags)
    return LlamaRounds() if is_possible else None
