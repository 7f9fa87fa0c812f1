"""tune: from a model, or from a server's entry, to the fastest way to run it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from pydantic import Field

from specdec import progress, storage
from specdec.adaptation.prospects import Prospect, time_rounds
from specdec.catalog import ADAPTABLE, LLAMA_CPP, NO_DRAFTING, is_lookup
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions, parse_options
from specdec.entries.entry import Entry
from specdec.entries.handover import make_way
from specdec.entries.settings_file import open_settings
from specdec.errors import ExternalError, InputError, NothingToTuneError, RefusedError, SpecdecError
from specdec.exports.applying import Applied, ByHand, Update, steps_by_hand
from specdec.exports.keeping import with_lasting_command
from specdec.formats.reader import read_drafter
from specdec.keywords import TuneKeywords, takes
from specdec.pairing.offers import Offer
from specdec.quoting import shell_line
from specdec.recipe.saving import require_recipe_file, save_tune_recipe
from specdec.results.result import Gain, NextStep, SweepResult
from specdec.results.result_file import require_result_file
from specdec.results.verdict import judge
from specdec.search.candidates import gather
from specdec.search.entry_options import named_entry, with_defaults, with_entry
from specdec.search.sweep import Sweep, prepared_sweep
from specdec.search.tuned_sweep import about_entry, check_entry, measure_tuned
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_drafter
from specdec.toolchain.llamacpp.drafting import read_drafting
from specdec.toolchain.llamacpp.flags import parse_flags, values_of

_REASONING_TOKENS = 2048


class Tuning(SweepResult):
    """A sweep's result, and what follows from it."""

    whole_requests: Gain | None = None  # the verdict's
    next_step: NextStep | None = None  # the verdict's
    change: Applied | None = None  # of the entry that --from names
    by_hand: ByHand | None = None  # for a running server, which has no file to change
    offer: Offer | None = None  # for a model that has no drafter
    prospect: Prospect | None = None  # of the drafter that it offers to move
    check_passed: bool | None = None  # with --check
    command: list[str] = []  # what to run next: the server, or specdec again
    purpose: str = Field(default="", exclude=True)  # of that command

    @property
    def exit_code(self) -> int:
        if self.check_passed is False:
            return RefusedError.exit_code
        return ExternalError.exit_code if self.has_too_many_failures else 0


@takes(TuneKeywords)
def tune(
    model: ModelName | None = None,
    *,
    drafter: ModelName | Sequence[ModelName] | None = None,
    from_file: str | Path | int | None = None,
    name: str | None = None,
    apply: bool = False,
    check: bool = False,
    fresh: bool = False,
    server: str | Path | None = None,
    output: str | Path | None = None,
    save_recipe: str | Path | None = None,
    yes: progress.Consent = False,
    **given: Unpack[TuneKeywords],
) -> Tuning:
    """Find the threads, placement and drafting that suit the model, and measure them against how it runs now.

    The arguments are the command's flags; `from_file` is --from: a file, an address or a process id. With neither
    that nor a model, it is the llama-server that is running.
    """
    arguments = {"model": model, "drafter": drafter, "from_file": from_file, "name": name, "apply": apply, **given}
    arguments |= {"fresh": fresh, "server": server, "output": output, "save_recipe": save_recipe, "yes": yes}
    if apply and not from_file:
        raise InputError("--apply changes the entry that --from names", fix="Add --from FILE in place of the model.")
    if check and (apply or drafter or save_recipe or model):
        raise InputError(
            "--check only times the drafting that the entry of --from has now",
            fix="Give it --from, and leave out --apply, --drafter and --save-recipe.",
        )
    parsed = parse_options(target=model, drafter=drafter, fresh=fresh, server=server, **given)
    entry = named_entry(from_file, name, parsed, or_running=not model)
    result_file = storage.user_path(output) if output else None
    if apply and entry and entry.pid:
        raise InputError(
            "a running server has no file that --apply could change",
            fix="Name the file that starts it with --from. Or leave out --apply, and tune says which flags to change.",
        )
    overruling = _overruling(entry, arguments) if entry else []
    if apply and overruling:
        raise InputError(
            "with engine flags, --server, --temperature or --thinking, the entry is not measured as it will be served",
            fix="Put them into the entry, or leave out --apply.",
        )
    if result_file:
        require_result_file(result_file)
    if apply and from_file:
        storage.require_writable(storage.user_path(str(from_file)).resolve())
    if save_recipe:
        require_recipe_file(save_recipe, parsed)
    if entry and entry.pid:
        make_way(entry, from_file, name)
    if check and entry:
        return _checked(entry, parsed, result_file, arguments)
    with with_entry(parsed, entry) as options:
        gathered = gather(with_defaults(options), yes)
        with prepared_sweep(gathered.options, yes) as sweep:
            sweep = replace(sweep, untried=gathered.untried, keeps_a_gain=bool(entry) and not apply)
            result = measure_tuned(about_entry(sweep, None if overruling else entry), result_file)
            prospect = _prospect(gathered.offer, sweep, result)
    tuning = conclude(result, arguments, overruling, entry)
    if gathered.offer:
        _add_offer(tuning, gathered.offer, prospect)
    if save_recipe:
        save_tune_recipe(result, gathered.options, save_recipe)
    return tuning


def _prospect(offer: Offer | None, sweep: Sweep, result: SweepResult) -> Prospect | None:
    if not (offer and offer.trained_for and result.engine.name == LLAMA_CPP):
        return None
    tuned = result.recommendation.tuned_baseline
    try:
        drafter, target = read_drafter(open_drafter(offer.drafter)), Models(sweep.options).target
        return time_rounds(drafter, target, sweep, result.trial(tuned).settings if tuned else {})
    except SpecdecError as error:
        progress.warn(f"A drafter of that shape could not be timed: {error.message}.")
        return None


def _add_offer(tuning: Tuning, offer: Offer, prospect: Prospect | None) -> None:
    """It is the next step, unless there is a gain to take first."""
    tuning.offer, tuning.prospect = offer, prospect
    if prospect and not prospect.could_pay:
        tuning.notes = [*tuning.notes, str(prospect)]
    elif judge(tuning).may_apply:
        tuning.notes = [*tuning.notes, f"{prospect or ''} {offer} {shell_line(offer.command)}".lstrip()]
    else:
        tuning.purpose, tuning.command = f"{prospect or ''} {offer}".lstrip(), offer.command


def _checked(entry: Entry, options: SweepOptions, result_file: Path | None, arguments: Mapping[str, Any]) -> Tuning:
    drafting = read_drafting(entry.drafting)
    if drafting.method == NO_DRAFTING:
        again = shell_line(_again(arguments))
        raise NothingToTuneError(
            f"{entry.name} does not draft, so there is nothing to check", fix=f"To tune it: {again}"
        )
    if is_lookup(drafting.method) and options.prompts is None:
        raise NothingToTuneError("only your own prompts can show whether n-grams pay", fix="Add --prompts FILE.")
    result = check_entry(options.model_copy(update={"fresh": True}), entry, result_file, arguments["yes"])
    verdict = judge(result)
    tuning = Tuning(**dict(result), whole_requests=verdict.whole_requests, check_passed=not verdict.shows_a_loss)
    if verdict.shows_a_loss:
        tuning.purpose, tuning.command = "The check has failed. To tune the entry anew:", _again(arguments)
    else:
        tuning.purpose = "The check has passed" + (", since no loss was shown." if verdict.outcome != "faster" else ".")
    return tuning


def conclude(
    result: SweepResult, arguments: Mapping[str, Any], overruling: Sequence[str] = (), entry: Entry | None = None
) -> Tuning:
    """Act on the verdict. `arguments` are tune's."""
    verdict = judge(result)
    tuning = Tuning(**dict(result), whole_requests=verdict.whole_requests, next_step=verdict.next_step)
    if not verdict.may_apply:
        tuning.purpose, tuning.command = _next_command(tuning, arguments)
    elif overruling:
        has_file = not (entry and entry.pid)
        tuning.purpose = "To change the entry, put your other options into it first, and run:"
        tuning.command = _again(arguments, apply=has_file, **dict.fromkeys(overruling))
    elif entry and entry.pid:
        _offer_flags(tuning, entry, arguments["yes"])
    elif arguments["from_file"]:
        _offer_change(tuning, arguments)
    else:
        _offer_command(tuning, arguments["yes"])
    return tuning


def _overruling(entry: Entry, arguments: Mapping[str, Any]) -> list[str]:
    """The options with which the entry is measured otherwise than it is served. An INI needs --server."""
    typed = values_of(parse_flags(arguments.get("engine_flags") or []))
    only_pins = typed.items() <= values_of(entry.flags).items()
    names = [
        *([] if only_pins else ["engine_flags"]),
        "temperature",
        "thinking",
        *(["server"] if entry.program else []),
    ]
    return [name for name in names if arguments.get(name) not in (None, "", [], ())]


def _offer_change(tuning: Tuning, arguments: Mapping[str, Any]) -> None:
    file, write = storage.user_path(arguments["from_file"]), arguments["apply"]
    try:
        tuning.change = Update(open_settings(file), write, arguments["yes"]).apply(tuning, arguments["name"])
    except RefusedError as error:
        if write:
            progress.note("What was measured is kept: see `specdec report`.")
            raise
        tuning.warnings = [*tuning.warnings, f"{error.message}. {error.detail} {error.fix}"]
    if tuning.change and tuning.change.diff and not write:
        tuning.purpose = "To try the new entry and write it, without measuring again:"
        tuning.command = _again(arguments, apply=True, fresh=False)


def _offer_flags(tuning: Tuning, entry: Entry, consent: progress.Consent) -> None:
    try:
        tuning.by_hand = steps_by_hand(tuning, entry, consent)
    except RefusedError as error:
        tuning.warnings = [*tuning.warnings, f"{error.message}. {error.fix}"]
    else:
        tuning.purpose = "Change this where you start the server, and restart it:"


def _offer_command(tuning: Tuning, consent: progress.Consent) -> None:
    tuning.purpose, tuning.command = "For your server's settings:", ["specdec", "export", "--help"]
    try:
        if command := with_lasting_command(tuning, consent):
            tuning.purpose, tuning.command = "Run:", command
    except InputError as error:
        tuning.purpose = f"{error.detail} To copy it, and get the command:"
        tuning.command = ["specdec", "export", "--yes"]


def _next_command(tuning: Tuning, arguments: Mapping[str, Any]) -> tuple[str, list[str]]:
    advice, target = tuning.recommendation, tuning.inputs["target"]
    best = tuning.trial(advice.best_drafting or advice.trial)
    drafter = tuning.inputs[best.drafter_input].reference if best.drafter_input else None
    match tuning.next_step:
        case "download":
            return "To try the drafters that need a download:", _again(arguments, yes=True)
        case "verify" if drafter:
            return "Check the pair:", ["specdec", "verify", drafter, "--target", target.reference, "--deep"]
        case "more-time":
            return "More time may tell:", _again(arguments, budget=f"{max(round(tuning.seconds / 15), 1)}m")
        case "longer-answers":
            longer = max(_REASONING_TOKENS, 4 * tuning.workload.max_tokens)
            return "Leave it room to answer:", _again(arguments, max_tokens=longer, budget=None)
        case "state-load":
            return "If it mostly gets one request at a time, say so:", _again(arguments, concurrency=1)
        case "set-context":
            return "If less context is enough, give the server that with -c, and tune again.", []
        case "better-drafter" if drafter and best.method in ADAPTABLE:
            prompts = arguments["prompts"] if isinstance(arguments.get("prompts"), str | Path) else "FILE"
            options = ["--target", target.file or target.reference, "--prompts", str(prompts), "-o", "adapted"]
            purpose = "Teach it this model and your work, with 150 or more of your prompts:"
            return purpose, ["specdec", "adapt", drafter, *options]
    if tuning.next_step and not tuning.workload.own_prompts:
        return "Your own prompts may give another answer:", _again(arguments, prompts="FILE")
    return "", []


def _again(arguments: Mapping[str, Any], **changes: object) -> list[str]:
    """The same command, with these changes."""
    given = {**arguments, **changes}
    words = ["specdec", "tune", *map(str, filter(None, [given.pop("model")]))]
    engine_flags = given.pop("engine_flags", None) or []
    if isinstance(given.get("prompts"), list | tuple):
        given["prompts"] = "FILE"
    for key, value in given.items():
        flag = "--from" if key == "from_file" else f"--{key.replace('_', '-')}"
        if key == "thinking" and value is not None:
            words.append(flag if value else "--no-thinking")
        elif value is True:
            words.append(flag)
        elif value is not None and value is not False and not callable(value):
            several = value if isinstance(value, list | tuple) else [value]
            words += [word for each in several for word in (flag, str(each))]
    return [*words, "--", *engine_flags] if engine_flags else words
