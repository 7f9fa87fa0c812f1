"""The options of a measurement, as plain data, so that --help can read them.

A row is a keyword in Python, a flag of the command and a key of a recipe; its docstring is their help.
Its class says which commands take it. engines/options.py parses its value.
"""

import ast
import difflib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar, cast, get_args, get_type_hints

from specdec.catalog import Option
from specdec.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
Name = str | Path
Names = Name | Sequence[Name]
Texts = str | Sequence[str]
Variations = Mapping[str, Option | Sequence[Option]]


@dataclass(frozen=True)
class Flag:
    metavar: str | None = None
    default: str | Mapping[str, str] = ""  # in words; a mapping has one for each command
    repeats: bool = False
    key: str | None = None  # in a recipe and in the parsed options, if it is not the keyword
    in_recipe: Any = None  # its type there, if it is not the command line's
    in_python: Any = None  # flags_of takes this and the help from the row
    help: str = ""

    def help_for(self, command: str) -> str:
        default = self.default if isinstance(self.default, str) else self.default[command]
        return f"{self.help} Default: {default}.".lstrip() if default else self.help

    @property
    def plain_type(self) -> Any:
        """As the command line gives it: a number or a switch if Python takes nothing else, or else text."""
        if self.repeats:
            return list[str]
        return next((kind for kind in (bool, int, float) if self.in_python in (kind, kind | None)), str)

    @property
    def unset(self) -> bool | None:
        return False if self.in_python is bool else None


_LOGGED = "a logged request's own, or"
_BUDGET = {
    "sweep": "10m",
    "tune": "270s; more for several drafters, a slow model or its placement",
    "adapt": "30m, or 15m without prompts",
}
_MAX_TOKENS = {"sweep": "128", "tune": "192", "adapt": "512 on a GPU, else 128"}
_TEMPERATURE = {"sweep": f"{_LOGGED} 0", "tune": f"{_LOGGED} the server's", "adapt": f"{_LOGGED} 0"}


class _Drafting(TypedDict, total=False):
    n_max: Annotated[int | Sequence[int] | str | None, Flag("LIST", "2,4,8", in_recipe=list[int] | str)]
    """The most tokens to guess ahead. Each is timed: give a list, a range such as 1-15, or auto to search."""
    methods: Annotated[Texts | None, Flag("LIST", "mtp, if the model has it")]
    """More ways to draft: mtp (the model's own prediction layers), ngram (guesses that earlier text repeats),
    ngram-mod and llama.cpp's other kinds, or two at once, as in dflash+ngram-mod."""
    draft_model: Annotated[Names | None, Flag("MODEL", repeats=True, key="draft_models")]
    """A small model of the same family to draft with."""
    eagle3: Annotated[Names | None, Flag("GGUF", repeats=True)]
    """An EAGLE-3 drafter."""
    vary: Annotated[Variations | Texts | None, Flag("KEY=A,B", repeats=True, in_recipe=dict[str, list[Option]])]
    """Time each value of a setting: p-min (guessing stops where the drafter is less sure than this, from 0 to 1),
    cache-type, draft-cache-type, split-mode, gpu-layers, n-cpu-moe (auto: the least that fits) or any long flag."""


class _Load(TypedDict, total=False):
    prompts: Annotated[Name | Sequence[Any] | None, Flag("FILE", "built-in prompts")]
    """A file or a folder of prompts, such as llama-server's --log-prompts-dir, or llama-swap's address."""
    concurrency: Annotated[int | None, Flag("N", {"sweep": "1", "tune": "1, and then as many as there are slots"})]
    """Requests at the same time."""
    depth: Annotated[int | None, Flag("N")]
    """Put about this many tokens of filler before each prompt, to time a long context."""


class _Answers(TypedDict, total=False):
    budget: Annotated[str | float | None, Flag("TIME", _BUDGET, in_recipe=str | float)]
    """A time limit, such as 90s, 10m or 1h. Downloads and builds don't count."""
    max_tokens: Annotated[int | None, Flag("N", _MAX_TOKENS)]
    """The longest answer, in tokens."""
    thinking: Annotated[bool | None, Flag(default="as its chat template says")]
    """Let the model reason before it answers."""
    temperature: Annotated[float | None, Flag("T", _TEMPERATURE)]
    """The sampling temperature; 0 always takes the likeliest token."""
    engine_flags: Annotated[Sequence[str] | None, Flag(repeats=True)]
    """The engine's own flags, one word an item."""


class _Sampling(TypedDict, total=False):
    top_p: Annotated[float | None, Flag("P", f"{_LOGGED} 1")]
    top_k: Annotated[int | None, Flag("K", f"{_LOGGED} the engine's")]
    min_p: Annotated[float | None, Flag("P", f"{_LOGGED} the engine's")]
    system: Annotated[str | None, Flag("TEXT")]
    """A system prompt."""


class RecipeSweep(_Drafting, _Load, _Answers, _Sampling, total=False):
    context: Annotated[int | None, Flag("N", "enough for the prompts")]
    """The context size for each request."""
    passes: Annotated[int | None, Flag("N", "until the winner is clear")]
    """How often to time every setting on every prompt."""
    engine: Annotated[str | None, Flag("NAME", "by the model's format")]
    """llama-server, exllamav3 or llama-cpp-python."""
    server: Annotated[Names | None, Flag("PATH", repeats=True, key="servers")]
    """The llama-server to use. Several are compared."""
    python: Annotated[Names | None, Flag("PATH", repeats=True, key="pythons")]
    """A Python with ExLlamaV3 or llama-cpp-python. Several are compared."""
    url: Annotated[Texts | None, Flag("URL", repeats=True, key="urls")]
    """A running server to time as it is: URL or URL#MODEL. Several are compared."""


class Converting(TypedDict, total=False):
    causal: Annotated[bool | None, Flag(default="as the drafter was trained")]
    """Whether a guessed token sees only the guesses before it."""
    self_contained: Annotated[bool, Flag()]
    """GGUF: copy in the target's embeddings and output layer, which splitting by tensor needs."""
    bits: Annotated[float | None, Flag("B", "4")]
    """EXL3: the drafter's bits per weight, 1 to 8, or 16 for unquantised."""


class SweepKeywords(RecipeSweep, Converting, total=False):
    quant: Annotated[Texts | None, Flag("LIST", "q8_0")]
    """GGUF: the types to convert drafters to."""
    draft_vocab: Annotated[int | str | Sequence[int | str] | None, Flag("LIST", "full")]
    """GGUF: how many tokens a drafter chooses from, since fewer is quicker: a number, auto or full."""
    target_weights: Annotated[Name | None, Flag("MODEL")]
    """The GGUF or EXL3 to run, if it is not the target itself."""


class TuneKeywords(_Load, _Answers): ...


class AdaptKeywords(_Answers, _Sampling): ...


def flags_of(table: type) -> dict[str, Flag]:
    rows = {name: get_args(row) for name, row in get_type_hints(table, include_extras=True).items()}
    return {name: replace(flag, in_python=kind, help=_helps().get(name, "")) for name, (kind, flag) in rows.items()}


@functools.cache
def _helps() -> dict[str, str]:
    """Python keeps no docstring of a field, so they are read from this file."""
    helps = {}
    for table in ast.parse(Path(__file__).read_bytes()).body:
        for pair in pairwise(getattr(table, "body", ())):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    helps[name] = " ".join(text.split())
    return helps


def signature_with(function: Callable[..., Any], added: Mapping[str, tuple[Any, Any]]) -> inspect.Signature:
    """With these keywords, each a type and a default, at its `*` and in place of its `**`."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
    first = [each for each in own if each.kind != each.KEYWORD_ONLY]
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in added.items()
    ]
    return signature.replace(parameters=[*first, *keywords, *own[len(first) :]])


def takes(table: type) -> Callable[[Function], Function]:
    """For a function with `**options: Unpack[table]`: help() names them, and any other keyword is refused."""

    def decorate(function: Function) -> Function:
        verb, flags = function.__name__, flags_of(table)
        signature = signature_with(function, {name: (flag.in_python, flag.unset) for name, flag in flags.items()})

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in sorted(keywords.keys() - signature.parameters.keys()):
                close = difflib.get_close_matches(name, signature.parameters, n=1)
                fix = f"Did you mean {close[0]}?" if close else f"See: help(specdec.{verb})"
                raise InputError(f"{verb} has no such option: {name}", fix=fix)
            return function(*arguments, **keywords)

        command = verb.partition("_")[0]
        helps = [f"{name}: {flag.help_for(command)}" for name, flag in flags.items()]
        checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *helps])
        vars(checked)["__signature__"] = signature
        return cast(Function, checked)

    return decorate
