"""One measured trial, as a server's settings need to know it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from specdec.catalog import IK, LLAMA_CPP, NO_DRAFTING, P_MIN, Spellings
from specdec.entries.change import cannot_express, require_no_variables
from specdec.errors import InputError, RefusedError
from specdec.quoting import file_name, shell_line
from specdec.results.result import PinnedModel, SweepResult, Trial, steps_of
from specdec.results.verdict import judge
from specdec.toolchain.llamacpp.flags import (
    Flag,
    flags_of_key,
    is_about_drafting,
    parse_flags,
    program_of,
    split_command,
    usual_name,
    variables_in,
)

# What a trial's method, drafter and n-max say already.
_STATED_BY_TRIAL = ("--model", "--spec-draft-model", "--spec-type", "--spec-draft-n-max")


@dataclass(frozen=True)
class Deployment:
    result: SweepResult
    trial: Trial
    name: str  # what the server's clients call the model
    is_chosen: bool = False  # the user named the trial
    kept: Mapping[str, str] = field(default_factory=dict)  # the lasting path of each cached file
    drops_p_min: bool = False
    trusts_program: bool = True  # specdec may start the one that the result names

    @property
    def engine(self) -> str:
        return self.trial.engine or self.result.engine.name

    @property
    def drafts(self) -> bool:
        return self.trial.method != NO_DRAFTING

    @property
    def target(self) -> PinnedModel:
        return self._at(self.result.inputs["target"], self.measured_file)

    @property
    def measured_file(self) -> str | None:
        """The target's, where the sweep found it."""
        return self.result.inputs["target"].file

    @property
    def drafter(self) -> PinnedModel | None:
        """None for the methods that need no file of their own."""
        model = self.result.inputs.get(self.trial.drafter_input or "")
        # ExLlamaV3 gets a folder for each tap shift, and only the first is among the inputs.
        return model and self._at(model, self.trial.drafter or model.file)

    @property
    def notes_on_the_original(self) -> list[str]:
        """For a server that loads the drafter as it was published."""
        head = self.drafter and self.drafter.head
        return [f"Measured with, but not carried over: the drafter's head of {head.rows} rows"] if head else []

    @property
    def command(self) -> list[str]:
        return [self.kept.get(word, word) for word in self.trial.command]

    @property
    def has_server_command(self) -> bool:
        return bool(self.trial.command) and self.engine in (LLAMA_CPP, IK)

    @property
    def varied_flags(self) -> set[str]:
        return {name for key in self.trial.settings for name in _setting_flags(key)}

    @property
    def variables(self) -> dict[str, str]:
        return variables_in(self.trial.command)

    @property
    def program(self) -> str | None:
        return program_of(self.trial.command)

    @property
    def own_program(self) -> str | None:
        """The measured llama.cpp, for an entry that names no program."""
        return self.program if self.trusts_program and self.engine == LLAMA_CPP else None

    @property
    def flags(self) -> list[Flag]:
        """The measured command line without its program. An engine that has none has these as its settings."""
        if self.has_server_command:
            return split_command(self.command)[1]
        varied = [
            Flag(name, (str(value),)) for key, value in self.trial.settings.items() for name in _setting_flags(key)
        ]
        names = {flag.name for flag in varied}
        return [*(flag for flag in parse_flags(self.result.engine.flags) if flag.name not in names), *varied]

    def _at(self, model: PinnedModel, file: str | None) -> PinnedModel:
        return model.model_copy(update={"file": file and self.kept.get(file, file)})


class Translation:
    """The measured flags on their way to another engine: each is taken, refused or reported as left behind."""

    def __init__(self, deployment: Deployment, server: str) -> None:
        self._deployment, self._server = deployment, server
        self._left = {flag.name: flag for flag in deployment.flags}
        # ik_llama.cpp packs these into the type, as in mtp:n_max=3,p_min=0.75.
        for key, value in re.findall(r"(\w+)=([^,]+)", self.peek("--spec-type") or ""):
            packed = Flag(f"--spec-draft-{key}", (value,))
            self._left[packed.name] = packed
        for name in _STATED_BY_TRIAL:
            self._left.pop(name, None)
        if deployment.drops_p_min:
            self.take("--spec-draft-p-min")
            self.take("--spec-draft-n-min")

    def method_in(self, spellings: Spellings, engine: str | None = None) -> str:
        """The server's word for the trial's method, or "" without drafting. `engine` is the server's own."""
        trial, measured_on = self._deployment.trial, self._deployment.engine
        if not self._deployment.drafts:
            return ""
        word = spellings.get(trial.method)
        if word is None or (trial.looks_up and engine != measured_on):
            raise cannot_express(self._server, f"drafting by {trial.drafting} as {measured_on} does it")
        return word

    def peek(self, name: str) -> str | None:
        return " ".join(self._left[name].values) if name in self._left else None

    def take(self, name: str) -> str | None:
        value = self.peek(name)
        self._left.pop(name, None)
        return value

    def take_flags(self, spellings: Iterable[str]) -> list[str]:
        """Those of these flags that were measured, in this spelling."""
        taken = ((spelling, self._left.pop(usual_name(spelling), None)) for spelling in spellings)
        return [word for spelling, flag in taken if flag for word in (spelling, *flag.values)]

    def take_number(self, name: str) -> int | None:
        """A value such as `auto` is left behind."""
        return int(self.take(name) or 0) if re.fullmatch(r"[0-9]{1,9}", self.peek(name) or "") else None

    def take_slots(self) -> tuple[int | None, int | None]:
        """How many requests run at once, and the context of each: llama-server divides its context among them."""
        slots, context = self.take_number("--parallel"), self.take_number("--ctx-size")
        return slots, context and context // (slots or 1)

    def finish(self) -> list[str]:
        """A note on what was left behind. What decided the trial, or shapes its drafts, can't be."""
        # What tune changed of a llama-server says nothing about another engine.
        varied = set() if self._deployment.result.entry else self._deployment.varied_flags
        if not self._deployment.drafts:
            self._left = {name: flag for name, flag in self._left.items() if not is_about_drafting(name)}
        require_no_variables(self._server, self._deployment.variables)
        for name, flag in self._left.items():
            if name in varied or is_about_drafting(name):
                raise cannot_express(self._server, shell_line(flag.words))
        words = [word for flag in self._left.values() for word in flag.words]
        return [f"Measured with, but not carried over: {shell_line(words)}"] if words else []


def choose_deployment(result: SweepResult, trial_id: str | None, name: str | None) -> Deployment:
    if result.synthetic or any(flag.startswith("--spec-synth") for flag in map(usual_name, result.engine.flags)):
        raise RefusedError(
            "this result is synthetic: the engine faked its acceptance",
            detail="A server with these settings would accept wrong tokens.",
            fix="Sweep again without the --spec-synth flags.",
        )
    if "target" not in result.inputs:
        raise RefusedError(
            "this result is from a running server, whose files and flags specdec does not know",
            fix="Keep that server's own settings, or sweep the model's files.",
        )
    trials = {trial.id: trial for trial in result.trials}
    if trial_id is None and result.recommendation.baseline is None:
        measured = ", ".join(trial.id for trial in result.trials if not trial.error)
        raise RefusedError(
            "this result recommends nothing: its baseline failed", fix=f"Choose with --trial among: {measured}."
        )
    trial = trials.get(trial_id or judge(result).trial)
    if trial is None:
        is_estimate = any(estimate.id == trial_id for estimate in result.estimates)
        raise InputError(
            f"{trial_id} was only estimated, not measured" if is_estimate else f"the result has no trial {trial_id}",
            fix=f"Choose one of: {', '.join(trials)}.",
        )
    if trial.error:
        raise RefusedError(f"the trial {trial.id} failed", detail=trial.error, fix="Choose another with --trial.")
    return Deployment(result, trial, name or _entry_name(result.inputs["target"].name), trial_id is not None)


def without_p_min(deployment: Deployment) -> tuple[Deployment, list[str]]:
    """For a server that can't end a draft early: the winner's drafter, at the length that is then best."""
    winner, result = deployment.trial, deployment.result
    if deployment.is_chosen or not deployment.drafts or P_MIN not in winner.settings:
        return deployment, []
    if not winner.settings[P_MIN]:
        return replace(deployment, drops_p_min=True), []
    own = f",{P_MIN}={winner.settings[P_MIN]}"
    plain_series = [winner.series.replace(own, other) for other in ("", f",{P_MIN}=0") if own in winner.series]
    speedups = {each.n_max: each.estimated_speedup for each in result.timed_estimates if each.series in plain_series}
    speedups |= {each.n_max: each.speedup for each in result.trials if each.series in plain_series and each.speedup}
    if speedups:
        n_max = max(speedups, key=speedups.__getitem__)
        reason = f"the best without it, at about {speedups[n_max]:.2f}x"
        undrafted = (each.speedup for each in result.trials if each.method == NO_DRAFTING and each.speedup)
        if speedups[n_max] <= max(undrafted, default=1):
            raise RefusedError(
                f"this server has no {P_MIN}, and drafting does not pay without it",
                detail=f"The result's best figure without it is {speedups[n_max]:.2f}x.",
                fix="Serve the model with llama-server, or go on without drafting.",
            )
    else:
        drafted, steps = sum(sample.drafted for sample in winner.samples), sum(map(steps_of, winner.samples))
        n_max, reason = max(round(drafted / (steps or 1)), 1), "the mean length of the drafts that it left"
    mark = f"The winner had {P_MIN} {winner.settings[P_MIN]}, which this server lacks. An n-max of {n_max} is {reason}."
    return replace(deployment, trial=winner.model_copy(update={"n_max": n_max}), drops_p_min=True), [mark]


def comments(notes: Iterable[str]) -> str:
    """Each on one line, whatever the names in it hold."""
    return "".join(f"# {''.join(c if c.isprintable() else '?' for c in note)}\n" for note in notes)


def _entry_name(label: str) -> str:
    stem = re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", file_name(label), flags=re.IGNORECASE)
    return re.sub(r"[^\w.-]+", "-", stem).strip("-") or "model"


def _setting_flags(key: str) -> tuple[str, ...]:
    if key == "engine":  # which of several builds
        return ()
    return tuple(map(usual_name, flags_of_key(key)))


@dataclass(frozen=True)
class ServerSettings:
    text: str
    marks: list[str] = field(default_factory=list)  # how they differ from what was measured; they go with the text
    command: list[str] = field(default_factory=list)
    translated_for: str | None = None  # the engine, if it is not the one that was measured
