"""llama-server's command line for a setting."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from specdec.errors import InputError
from specdec.tuning.protocol import NO_DRAFTING, Option, Setting

SYNTHETIC_RATES, SYNTHETIC_LENGTH = "--spec-synth-rates", "--spec-synth-len"
# The names that mean the same on every engine. Any other option is the long flag of that name.
_OPTION_FLAGS = {
    "p-min": ("--spec-draft-p-min",),
    "cache-type": ("--cache-type-k", "--cache-type-v"),
    "draft-cache-type": ("--cache-type-k-draft", "--cache-type-v-draft"),
    "gpu-layers": ("--n-gpu-layers",),
}
NGRAM_KEY = 3
# The flags that specdec sets itself, with what to do instead.
_RESERVED = {
    "Name the target with --target.": (
        "-m --model -mu --model-url -hf -hfr --hf-repo -hff --hf-file -dr --docker-repo --models-dir --models-preset"
    ),
    "Name the drafter as the command's argument, and the methods with --methods.": (
        "-md --model-draft --spec-draft-model -hfd -hfrd --hf-repo-draft --spec-draft-hf --spec-type --spec-default"
    ),
    "Use specdec's own --temperature and --top-p: each request sets them.": "--temp --temperature --top-p",
    "Use --n-max.": "--spec-draft-n-max --draft --draft-n --draft-max --spec-ngram-simple-size-m",
    "Leave it out: the measured server is private to specdec and listens on this machine only.": (
        "--host --port --api-key --api-key-file --api-prefix --ssl-key-file --ssl-cert-file --connect -hft --hf-token"
    ),
    "Leave it out: specdec reads the server's log.": (
        "--log-disable --log-file -v --verbose --log-verbose -lv --verbosity --log-verbosity"
    ),
}


def flag_name(argument: str) -> str:
    """llama.cpp takes underscores for dashes in long flags."""
    name = argument.partition("=")[0]
    return name.replace("_", "-") if name.startswith("--") else name


def check_user_flags(flags: Iterable[str]) -> None:
    for name in map(flag_name, flags):
        for fix, reserved in _RESERVED.items():
            if name in reserved.split():
                raise InputError(f"the engine flag {name} would change what the sweep controls", fix=fix)


def check_options(vary: Mapping[str, Sequence[Option]]) -> None:
    for key, values in vary.items():
        if not re.fullmatch(r"[a-z][a-z0-9-]*", key):
            raise InputError(f"{key!r} is not a setting's name", fix="Use a long engine flag without its dashes.")
        check_user_flags(word for value in values for word in option_flags({key: value}))


def last_value(flags: Sequence[str], *names: str) -> str | None:
    words = [part for word in flags for part in word.split("=", 1)]
    return next((value for flag, value in reversed([*pairwise(words)]) if flag_name(flag) in names), None)


def shared_flags(user_flags: Sequence[str], context: int, slots: int = 1) -> list[str]:
    """Left alone, the server picks its context size and slots anew for each trial."""
    check_user_flags(user_flags)
    given = set(map(flag_name, user_flags))
    pinned = {("-c", "--ctx-size"): context * slots, ("-np", "--parallel"): slots}
    missing = [(names[0], str(value)) for names, value in pinned.items() if given.isdisjoint(names)]
    return [*(word for pair in missing for word in pair), *user_flags]


def drafting_flags(setting: Setting) -> list[str]:
    n = str(setting.n_max)
    if setting.method == NO_DRAFTING:
        return []
    if setting.method == "ngram":  # it ignores --spec-draft-n-max, and drafts nothing shorter than its key
        key = str(min(NGRAM_KEY, setting.n_max))
        return ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", key, "--spec-ngram-simple-size-m", n]
    drafter = ["-md", str(setting.drafter)] if setting.drafter else []
    kind = "simple" if setting.method == "draft" else setting.method
    return [*drafter, "--spec-type", f"draft-{kind}", "--spec-draft-n-max", n]


def option_flags(options: Mapping[str, Option], server_help: str = "") -> list[str]:
    """True is a flag without a value. False is its opposite where the server has one, and else its absence."""
    words = []
    for key, value in options.items():
        text = str(value).lower() if key.endswith("cache-type") else str(value)
        for flag in _OPTION_FLAGS.get(key, (f"--{key}",)):
            opposite = f"--{key[3:]}" if key.startswith("no-") else f"--no-{key}"
            if value is False and opposite in re.findall(r"--[\w-]+", server_help):
                words.append(opposite)
            else:
                words += [flag] * value if isinstance(value, bool) else [flag, text]
    return words


def for_setting(flags: Sequence[str], setting: Setting) -> list[str]:
    """The shared flags, with made-up acceptance cut to this setting: the server wants one rate a drafted token."""
    kept, words = [], iter(flags)
    for word in words:
        if flag_name(word) not in (SYNTHETIC_RATES, SYNTHETIC_LENGTH):
            kept.append(word)
            continue
        rates = next(words, "").split(",")
        if setting.n_max and flag_name(word) == SYNTHETIC_RATES:
            kept += [word, ",".join((rates + ["0"] * setting.n_max)[: setting.n_max])]
        elif setting.n_max:
            kept += [word, *rates]
    return kept
