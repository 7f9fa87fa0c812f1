"""The one way to change a user's server, for `tune --apply` and `export --into` alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, Field

from specdec import progress, storage
from specdec.catalog import CURRENT, METHODS, is_current, stack_name
from specdec.engines.options import SweepOptions, parse_options
from specdec.entries.change import Change, change_between
from specdec.entries.entry import Entry, moved_files, sets_drafting
from specdec.entries.isolation import fingerprint
from specdec.entries.launch import on_host
from specdec.entries.model import loads
from specdec.entries.settings_file import SettingsFile
from specdec.errors import ExternalError, InputError, RefusedError
from specdec.exports import keeping, placing
from specdec.exports.deployment import Deployment, choose_deployment
from specdec.exports.smoke_test import try_serving
from specdec.exports.table import Server
from specdec.kept_files import in_cache
from specdec.quoting import file_name, shell_line
from specdec.results.permissions import program_permission, refusal
from specdec.results.result import Served, SweepResult, Verdict
from specdec.results.result_file import was_measured_here
from specdec.results.verdict import drafting_dropped, judge
from specdec.search.tuned_sweep import confirm_on_entry
from specdec.toolchain.llamacpp.drafting import read_drafting
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, last_value, split_command, values_of, words_of

_Edit = Callable[[Deployment], SettingsFile]  # gives the new text, with the paths that the deployment has


class Applied(BaseModel):
    file: str
    name: str
    diff: str = Field(default="", exclude=True)  # empty: there is nothing to change
    warnings: list[str] = []
    is_written: bool = False
    backup: str | None = None
    proof: str = ""  # what the new entry answered
    kept: dict[str, str] = {}  # the lasting path of each cached file that it names
    verdict: Verdict | None = Field(default=None, exclude=True)  # the one about this entry that allowed the change


class ByHand(BaseModel):
    """What to change wherever the server is started."""

    copies: dict[str, str]  # each file that must be copied first, and where to
    set_flags: list[str]  # in place of the server's flags of the same names
    take_out: list[str]
    set_variables: dict[str, str] = {}

    @property
    def steps(self) -> list[str]:
        steps = [f"copy {name} to {place}" for name, place in self.copies.items()]
        steps += [f"set the variable {name}={value}" for name, value in self.set_variables.items()]
        steps += [f"set {shell_line(self.set_flags)}"] * bool(self.set_flags)
        return steps + [f"take out {', '.join(self.take_out)}"] * bool(self.take_out)


@dataclass(frozen=True)
class Update:
    """Of one settings file. Without `write`, nothing is started or written."""

    settings: SettingsFile
    write: bool
    consent: progress.Consent

    def apply(self, result: SweepResult, name: str | None) -> Applied:
        """Give the entry the setting that a result about it recommends."""
        verdict, entry = judge(result), self.settings.entry(name)
        if not verdict.may_apply:
            raise self._refusal(verdict)
        deployment = choose_deployment(result, None, entry.name)
        if not (result.entry and _is_about(deployment, entry)):
            changed = f"{entry.name}, its files or its engine changed since the measurement"
            raise RefusedError(f"{changed}, so {self.settings.path} stays as it is", fix="Run the command again.")
        before = split_command(result.trial(CURRENT).command)[1]

        def edit(kept: Deployment) -> SettingsFile:
            return self.settings.with_change(kept.name, _change(entry, before, split_command(kept.command)[1], kept))

        return self._make(deployment, edit, result.entry.served, entry).model_copy(update={"verdict": verdict})

    def export(self, deployment: Deployment, server: Server, name: str | None, prompts: object) -> Applied:
        """Any other result only proposes a setting: that is then measured against the entry itself."""
        result, verdict = deployment.result, judge(deployment.result)
        entry = _entry_for(deployment, self.settings, is_named=name is not None)
        if entry is None:
            return self._add(deployment, server, has_prompts=prompts is not None)
        name, deployment = name or entry.name, replace(deployment, name=str(entry.name))
        is_allowed = verdict.may_apply and deployment.trial.id == verdict.trial
        if is_allowed and prompts is None and _is_about(deployment, entry):
            return self.apply(result, name)

        proposal = self._propose(deployment, server, entry)
        if verdict.outcome != "faster" and not deployment.is_chosen:
            is_there_already = verdict.outcome == "no-gain" and not proposal.diff
            if not is_there_already:
                raise self._refusal(verdict)
        if not proposal.diff:
            return proposal
        if prompts is None:
            _require_nothing_dropped(deployment, entry)
        options = _options_for(deployment, entry, prompts)
        if not self.write:
            proposal.warnings.append(f"This is written only if it measures faster on {entry.name} itself.")
            return proposal
        keeping.require_drafter(deployment, is_started=True)
        storage.require_writable(self.settings.path.resolve())
        progress.note(f"{deployment.trial.id} is measured on {entry.name} as it is now, and written if it is faster.")
        confirmed = confirm_on_entry(options, entry, self.consent)
        return replace(self, settings=self.settings.reread()).apply(confirmed, name)

    def _propose(self, deployment: Deployment, server: Server, entry: Entry) -> Applied:
        def tuned_flags(flags: list[Flag]) -> list[Flag]:
            return [flag for flag in flags if sets_drafting(flag.name) or flag.name in deployment.varied_flags]

        def edit(kept: Deployment) -> SettingsFile:
            before, after = (
                tuned_flags([*on_host(entry).flags]),
                tuned_flags(split_command(server.write(kept).command)[1]),
            )
            return self.settings.with_change(kept.name, _change(entry, before, after, kept))

        return replace(self, write=False)._make(deployment, edit, None, entry)

    def _add(self, deployment: Deployment, server: Server, *, has_prompts: bool) -> Applied:
        verdict, name = judge(deployment.result), deployment.name
        if verdict.outcome == "inconclusive" and not deployment.is_chosen:
            raise self._refusal(verdict)

        def edit(kept: Deployment) -> SettingsFile:
            new = self.settings.with_new_entry(name, server.write(kept).command)
            program = new.entry(name).program
            if self.write and program and file_name(program[0]) != program[0] and not deployment.trusts_program:
                message = "this result was not measured here, and a new entry is started before it is written"
                raise refusal(message, [program_permission(program)])
            return new

        applied = self._make(deployment, edit, None)
        applied.warnings.append(
            f"{name} is a new entry, so check its context and slots. To update another instead, add --name."
        )
        if has_prompts:
            applied.warnings.append("--prompts is not used: there is no old entry to measure the new one against.")
        return applied

    def _make(self, deployment: Deployment, edit: _Edit, old: Served | None, entry: Entry | None = None) -> Applied:
        """The new text is read back, and its entry must serve with all that the `old` one offered."""
        settings, name = self.settings, deployment.name
        keeping.require_drafter(deployment, is_started=self.write)
        is_confined = bool(entry and placing.is_confined(entry))
        deployment = (
            placing.as_if_placed(deployment, entry) if entry and is_confined else keeping.as_if_kept(deployment)
        )
        new = _edited(edit, deployment)
        deployment = deployment if is_confined else keeping.named_in(new.text, deployment)
        applied = Applied(
            file=str(settings.path), name=name, diff=settings.diff_to(new, name), kept={**deployment.kept}
        )
        if not (self.write and applied.diff):
            return applied
        storage.require_writable(settings.path.resolve())
        if not is_confined:
            keeping.keep_files(deployment, self.consent)
        with placing.placed(deployment.kept if is_confined else {}):
            applied.proof = self._try(new.entry(name), deployment.own_program, old)
            backup = settings.save_as(new)
        applied.backup, applied.is_written = str(backup) if backup else None, True
        return applied

    def _try(self, new: Entry, program: str | None, old: Served | None) -> str:
        try:
            with progress.Task("Trying the new entry"):
                return try_serving(new, program, old)
        except ExternalError as error:
            raise RefusedError(
                f"the new entry did not serve as it should, so {self.settings.path} stays as it is",
                detail=str(error),
                fix="If your own server holds the GPU's memory, stop it and try again.",
            ) from error

    def _refusal(self, verdict: Verdict) -> RefusedError:
        return RefusedError(
            f"the verdict allows no change, so {self.settings.path} stays as it is",
            detail=" ".join((verdict.headline, *verdict.conditions)),
            fix=f"To search on that server itself: specdec tune --from {self.settings.path} --prompts FILE",
        )


def _edited(edit: _Edit, deployment: Deployment) -> SettingsFile:
    """Flags that the user is told to set by hand may name a file that is not in its place yet."""
    try:
        return edit(deployment)
    except RefusedError as error:
        due = [(name, path) for name, path in deployment.kept.items() if not Path(path).exists()]
        copies = [f"First copy {name} to {path}. " for name, path in due if file_name(path) in (error.fix or "")]
        error.fix = "".join([*copies, error.fix or ""])
        raise


def steps_by_hand(result: SweepResult, entry: Entry, consent: progress.Consent) -> ByHand:
    """For an entry that has no file."""
    deployment, copies = choose_deployment(result, None, entry.name), {}
    if placing.is_confined(entry):
        deployment = placing.as_if_placed(deployment, entry)
        copies = {name: place for name, place in deployment.kept.items() if not Path(place).exists()}
    else:  # only the drafter is new
        drafter = deployment.drafter and deployment.drafter.file
        kept = keeping.as_if_kept(deployment).kept
        deployment = replace(deployment, kept={name: path for name, path in kept.items() if name == drafter})
        keeping.keep_files(deployment, consent)
    before, after = (split_command(words)[1] for words in (result.trial(CURRENT).command, deployment.command))
    change = _change(entry, before, after, deployment)
    flags, dropped = words_of(change.wanted), sorted(change.dropped)
    return ByHand(copies=copies, set_flags=flags, take_out=dropped, set_variables=change.variables)


def _is_about(deployment: Deployment, entry: Entry) -> bool:
    """Whether the figures are for this very entry, with the same files, engine and machine."""
    result = deployment.result
    if not (result.entry and result.entry.fingerprint and was_measured_here(result)):
        return False
    models = [result.inputs[role] for role in ("target", deployment.trial.drafter_input) if role]
    if any(storage.stamp(keeping.place_of(model.file or "")) != model.stamp for model in models):
        return False
    try:
        return result.entry.fingerprint == fingerprint(entry, split_command(deployment.trial.command)[0])
    except (InputError, ExternalError):  # its program or its image is gone
        return False


def _entry_for(deployment: Deployment, settings: SettingsFile, *, is_named: bool) -> Entry | None:
    """The named one, or else the one that loads the measured target. None: a new one is due."""
    target, name = deployment.result.inputs["target"], deployment.name
    if is_named:
        return settings.entry(name) if settings.find(name) else None
    entries = filter(None, map(settings.find, settings.names))
    loading = [str(entry.name) for entry in entries if loads(entry, target)]
    if len(loading) > 1:
        raise InputError(f"{settings.path} loads this model as {' and as '.join(loading)}", fix="Choose with --name.")
    if loading:
        return settings.entry(loading[0])
    if not (namesake := settings.find(name)):
        return None
    model = next((value for flag, value in values_of(namesake.flags).items() if flag in MODEL_FLAGS), "no model")
    if file_name(model) != file_name(target.file or ""):  # else the file has only moved
        raise InputError(
            f"the entry {name} loads {model}, not the measured {target.file}",
            fix=f"To measure the drafting on it all the same, add --name {name}.",
        )
    return settings.entry(name)


def _require_nothing_dropped(deployment: Deployment, entry: Entry) -> None:
    present, drafter = read_drafting(entry.drafting), last_value(entry.drafting, "--spec-draft-model")
    if dropped := drafting_dropped(deployment.result, deployment.trial, (*present.stack, present.method), drafter):
        raise RefusedError(
            f"this would take out the entry's {' and '.join(dropped)}, which only your own prompts can judge",
            fix="Add --prompts FILE.",
        )


def _options_for(deployment: Deployment, entry: Entry, prompts: object) -> SweepOptions:
    """A sweep of this one trial."""
    trial = deployment.trial
    if is_current(trial.id):
        raise RefusedError("the trial current is another entry's own setting", fix="Choose another with --trial.")
    given = {
        "vary": {key: [value] for key, value in trial.settings.items() if key != "engine"},
        "server": None if entry.program or entry.container else deployment.own_program,
        "prompts": prompts,
    }
    if not deployment.drafts:
        return parse_options(**given).model_copy(update={"n_max": []})
    method = METHODS[trial.method]
    if deployment.drafter and deployment.drafter.file:
        given[method.named_by or "drafters"] = keeping.place_of(deployment.drafter.file)
    return parse_options(**given, methods=[stack_name(method.family, trial.stack)], n_max=trial.n_max or None)


def _change(entry: Entry, before: list[Flag], after: list[Flag], deployment: Deployment) -> Change:
    """The entry's model and program stay. Only their paths change, if clearing a cache would take them away."""
    change = change_between(*([flag for flag in flags if flag.name != "--model"] for flags in (before, after)))
    change.variables = dict(deployment.variables.items() - entry.environment.items())
    model, program = values_of(entry.flags).get("--model", ""), next(iter(entry.program or ()), "")
    if model in deployment.kept and (cached := in_cache(model)) and cached.would_be_pruned:
        change.wanted.insert(0, Flag("-m", (deployment.kept[model],)))
    if program in deployment.kept:
        change.moved_program = (program, deployment.kept[program])
    if entry.container:
        change.wanted = moved_files(change.wanted, entry.container.inside)
    return change
