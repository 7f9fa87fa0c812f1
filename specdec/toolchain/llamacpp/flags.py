"""The flags of llama-server and ik_llama.cpp, under all their spellings."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from pathlib import PureWindowsPath

from specdec.catalog import (
    CACHE_TYPE,
    DRAFT_CACHE_TYPE,
    GPU_LAYERS,
    LLAMA_SERVER,
    LOADING,
    P_MIN,
    STREAM_BATCH,
    STREAM_VARIABLE,
    Option,
)

# In each row the first is the usual name.
_SPELLINGS = """
    --model -m
    --alias -a
    --mmproj -mm
    --n-predict -n --predict
    --checkpoint-min-step -cms
    --cpu-mask-batch -Cb
    --cpu-range-batch -Crb
    --lazy-mode -lzm
    --hf-repo -hf -hfr
    --hf-file -hff
    --model-url -mu
    --docker-repo -dr
    --spec-draft-model -md --model-draft
    --spec-draft-hf -hfd -hfrd --hf-repo-draft
    --spec-draft-n-max --draft --draft-n --draft-max
    --spec-draft-n-min --draft-min --draft-n-min
    --spec-draft-p-min --draft-p-min
    --spec-draft-p-split --draft-p-split
    --spec-draft-ngl -ngld --gpu-layers-draft --n-gpu-layers-draft
    --spec-draft-device -devd --device-draft
    --spec-draft-type-k -ctkd --cache-type-k-draft
    --spec-draft-type-v -ctvd --cache-type-v-draft
    --spec-draft-threads -td --threads-draft
    --spec-draft-threads-batch -tbd --threads-batch-draft
    --spec-draft-override-tensor -otd --override-tensor-draft
    --spec-draft-cpu-moe -cmoed --cpu-moe-draft
    --spec-draft-n-cpu-moe --spec-draft-ncmoe -ncmoed --n-cpu-moe-draft
    --spec-draft-cpu-mask -Cd --cpu-mask-draft
    --spec-draft-cpu-range -Crd --cpu-range-draft
    --spec-draft-cpu-mask-batch -Cbd --cpu-mask-batch-draft
    --spec-draft-cpu-range-batch -Crbd --cpu-range-batch-draft
    --ctx-size -c
    --ctx-size-draft -cd
    --parallel -np
    --threads -t
    --threads-batch -tb
    --cpu-mask -C
    --cpu-range -Cr
    --batch-size -b
    --ubatch-size -ub
    --flash-attn -fa
    --cache-type-k -ctk
    --cache-type-v -ctv
    --cache-ram -cram
    --ctx-checkpoints -ctxcp --swa-checkpoints
    --kv-offload -kvo
    --no-kv-offload -nkvo
    --kv-unified -kvu
    --no-kv-unified -no-kvu
    --cont-batching -cb
    --no-cont-batching -nocb
    --no-repack -nr
    --load-mode -lm
    --direct-io -dio
    --no-direct-io -ndio
    --device -dev
    --n-gpu-layers -ngl --gpu-layers
    --split-mode -sm
    --tensor-split -ts
    --main-gpu -mg
    --override-tensor -ot
    --cpu-moe -cmoe
    --n-cpu-moe -ncmoe
    --n-cpu-ffn -ncffn
    --fit -fit
    --fit-target -fitt
    --fit-ctx -fitc
    --seed -s
    --temp --temperature
    --backend-sampling -bs
    --reasoning -rea
    --mla-use -mla
    --attention-max-batch -amb
    --run-time-repack -rtr
    --merge-qkv -mqkv
    --merge-up-gate-experts -muge
    --grouped-expert-routing -ger
    --smart-expert-reduction -ser
    --k-cache-hadamard -khad
    --v-cache-hadamard -vhad
    --mtp-requantize-output-tensor -mtprot
"""
_USUAL_NAMES = {name: row.split()[0] for row in _SPELLINGS.strip().splitlines() for name in row.split()}
_FLAG = re.compile(r"--?[A-Za-z][^\s=]*(?:=|\Z)")

LOAD_MODE = f"--{LOADING}"
_BEFORE_LOAD_MODE = ("--mmap", "--no-mmap", "--mlock", "--direct-io", "--no-direct-io")
# The ways to say which model to load.
MODEL_FLAGS = ("--model", "--hf-repo", "--hf-file", "--model-url", "--docker-repo")
# The engine joins their repeats with commas. Of any other flag the last counts.
LIST_FLAGS = ("--override-tensor", "--spec-draft-override-tensor", "--override-kv", "--lora", "--spec-type")
# Any other key of --vary is the long flag of that name.
_KEY_FLAGS: dict[str, tuple[str, ...]] = {
    P_MIN: ("--spec-draft-p-min",),
    CACHE_TYPE: ("--cache-type-k", "--cache-type-v"),
    DRAFT_CACHE_TYPE: ("--cache-type-k-draft", "--cache-type-v-draft"),
    GPU_LAYERS: ("--n-gpu-layers",),
    STREAM_BATCH: (),
}
_OWN_VARIABLE = re.compile(rf"({STREAM_VARIABLE})=([0-9]+)")


@dataclass(frozen=True)
class Flag:
    spelling: str
    values: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return usual_name(self.spelling)

    @property
    def words(self) -> list[str]:
        return [self.spelling, *self.values]


def usual_name(spelling: str) -> str:
    """llama.cpp takes underscores for dashes in long flags."""
    spelling = spelling.replace("_", "-") if spelling.startswith("--") else spelling
    return _USUAL_NAMES.get(spelling, spelling)


def is_flag(word: str) -> bool:
    """A negative number is a value, and so is a sentence that starts with a dash."""
    return _FLAG.match(word) is not None


def is_about_drafting(name: str) -> bool:
    return name.startswith(("--spec-", "--no-spec-", "--draft", "--multi-token-prediction")) or name.endswith("-draft")


def parse_flags(words: Sequence[str]) -> list[Flag]:
    flags: list[Flag] = []
    for word in words:
        if is_flag(word) or not flags:
            flags.append(Flag(word))
        else:
            flags[-1] = Flag(flags[-1].spelling, (*flags[-1].values, word))
    return flags


def words_of(flags: Iterable[Flag]) -> list[str]:
    return [word for flag in flags for word in flag.words]


def values_of(flags: Iterable[Flag]) -> dict[str, str]:
    """What is in effect, by each flag's usual name."""
    values: dict[str, list[str]] = {}
    for flag in flags:
        if flag.name not in LIST_FLAGS:
            values[flag.name] = []
        values.setdefault(flag.name, []).append(" ".join(flag.values))
    return {name: ",".join(parts) for name, parts in values.items()}


def split_command(command: Sequence[str]) -> tuple[list[str], list[Flag]]:
    """The words that start the program, such as `llama serve`, and its flags."""
    words = command[2:] if variables_in(command) else command
    program = list(takewhile(lambda word: not is_flag(word), words))
    return program, parse_flags(words[len(program) :])


def program_of(command: Sequence[str]) -> str | None:
    return next(iter(split_command(command)[0]), None)


def variables_of(options: Mapping[str, Option]) -> dict[str, str]:
    return {STREAM_VARIABLE: str(options[STREAM_BATCH])} if STREAM_BATCH in options else {}


def with_variables(variables: Mapping[str, str], command: Sequence[str]) -> list[str]:
    return [*["env"] * bool(variables), *(f"{name}={value}" for name, value in variables.items()), *command]


def variables_in(command: Sequence[str]) -> dict[str, str]:
    """Only what a setting can have put there. Any other is part of the program, and is judged as that."""
    found = len(command) > 1 and command[0] == "env" and _OWN_VARIABLE.fullmatch(command[1])
    return {found[1]: found[2]} if found else {}


def starts_server(program: Sequence[str]) -> bool:
    """Whether these words are llama-server, or the one program that llama.cpp installs and its verb for serving."""
    path, *verb = program or [""]
    name = PureWindowsPath(path).name.lower().removesuffix(".exe")
    return verb in (["serve"], ["server"]) if name == "llama" else name == LLAMA_SERVER and not verb


def replaced_flags(flags: Iterable[Flag]) -> tuple[str, str] | None:
    """Those among them that --load-mode has replaced, and its value that does the same."""
    names = dict.fromkeys(flag.name for flag in flags if flag.name in _BEFORE_LOAD_MODE)
    modes = ["mmap"] * ("--no-mmap" not in names) + ["mlock"] * ("--mlock" in names)
    mode = "dio" if "--direct-io" in names else "+".join(modes) or "none"
    return (" and ".join(names), mode) if names else None


def opposite_of(name: str) -> str:
    return f"--{name[5:]}" if name.startswith("--no-") else f"--no-{name[2:]}"


def last_value(words: Sequence[str], name: str) -> str | None:
    """What the engine takes for the flag whose usual name is `name`."""
    parts = [part for word in words for part in word.split("=", 1)]
    return next((value for flag, value in reversed([*pairwise(parts)]) if usual_name(flag) == name), None)


def flags_of_key(key: str) -> tuple[str, ...]:
    return _KEY_FLAGS.get(key, (f"--{key}",))


def option_flags(options: Mapping[str, Option], server_help: str = "") -> list[str]:
    """True is a flag without a value. False is its opposite where the server has one, and else its absence."""
    words = []
    for key, value in options.items():
        text = str(value).lower() if key.endswith(CACHE_TYPE) else str(value)
        for flag in flags_of_key(key):
            opposite = opposite_of(f"--{key}")
            if value is False and opposite in re.findall(r"--[\w-]+", server_help):
                words.append(opposite)
            else:
                words += [flag] * value if isinstance(value, bool) else [flag, text]
    return words


def flag_name(word: str) -> str:
    return usual_name(word.partition("=")[0])
