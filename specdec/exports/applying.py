"""The one way to change a user's server, for `tune --apply` and `export --into` alike."""

from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel, Field

from specdec import progress, storage
from specdec.catalog import CURRENT, DRAFT_MODEL, METHODS, stack_name
from specdec.engines.options import SweepOptions, parse_options
from specdec.entries.change import Change, change_between
from specdec.entries.entry import Entry, sets_drafting
from specdec.entries.isolation import fingerprint
from specdec.entries.model import loads
from specdec.entries.settings_file import SettingsFile
from specdec.errors import ExternalError, InputError, RefusedError
from specdec.exports import keeping
from specdec.exports.deployment import Deployment, choose_deployment
from specdec.exports.smoke_test import try_serving
from specdec.kept_files import in_cache
from specdec.quoting import file_name
from specdec.results.result import Served, SweepResult
from specdec.results.verdict import drafting_dropped, judge
from specdec.search.tuned_sweep import confirm_on_entry
from specdec.toolchain.llamacpp.drafting import read_drafting
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS, Flag, split_command, values_of


class Applied(BaseModel):
    file: str
    name: str
    diff: str = Field(default="", exclude=True)  # empty: there is nothing to change
    warnings: list[str] = []
    is_written: bool = False
    backup: str | None = None
    proof: str = ""  # what the new entry answered
    kept: dict[str, str] = {}  # the lasting path of each cached file that it names


def apply_result(
    result: SweepResult, settings: SettingsFile, entry: Entry, *, write: bool, consent: progress.Consent
) -> Applied:
    """Give the entry the setting that the result recommends for it. Without `write`, nothing is started or written."""
    _require_allowed(result, settings)
    deployment = choose_deployment(result, None, entry.name)
    if not (result.entry and _is_about(deployment, entry)):
        raise RefusedError(
            f"{entry.name}, its files or its engine changed since the measurement, so {settings.path} stays as it is",
            fix="Run the command again.",
        )
    before = split_command(result.trial(CURRENT).command)[1]

    def edited(kept: Deployment) -> SettingsFile:
        after = split_command(kept.command)[1]
        return settings.with_change(kept.name, _change(entry, before, after, kept))

    return _write(settings, deployment, edited, result.entry.served, write=write, consent=consent)


def export_into(
    deployment: Deployment,
    settings: SettingsFile,
    command_of: Callable[[Deployment], list[str]],
    *,
    is_named: bool,
    prompts: object,
    write: bool,
    consent: progress.Consent,
) -> Applied:
    """Figures from another server only propose a setting: it is then measured against the entry itself."""
    result, entry = deployment.result, _entry_for(deployment, settings, is_named=is_named)
    if entry is None:
        if not deployment.is_chosen and judge(result).outcome == "inconclusive":
            _require_allowed(result, settings)

        def added(kept: Deployment) -> SettingsFile:
            return settings.with_new_entry(kept.name, command_of(kept))

        applied = _write(settings, deployment, added, None, write=write, consent=consent)
        applied.warnings.append(
            f"{applied.name} is a new entry, so check its context and slots. To update another instead, add --name."
        )
        return applied

    asked_as, deployment = deployment.name if is_named else entry.name, replace(deployment, name=str(entry.name))
    is_recommended = deployment.trial.id == judge(result).trial
    if is_recommended and _is_about(deployment, entry) and deployment.trial.id != CURRENT:
        return apply_result(result, settings, entry, write=write, consent=consent)

    def proposed(kept: Deployment) -> SettingsFile:
        def is_tuned(flag: Flag) -> bool:
            return sets_drafting(flag.name) or flag.name in kept.varied_flags

        before, after = ([*filter(is_tuned, flags)] for flags in (entry.flags, split_command(command_of(kept))[1]))
        return settings.with_change(kept.name, _change(entry, before, after, kept))

    preview = _write(settings, deployment, proposed, None, write=False, consent=consent)
    if not deployment.is_chosen and (preview.diff or judge(result).outcome == "inconclusive"):
        _require_allowed(result, settings)
    if not preview.diff:
        return preview
    present = read_drafting(entry.drafting)
    if prompts is None and (
        dropped := drafting_dropped(result, deployment.trial, (*present.stack, present.method), None)
    ):
        raise RefusedError(
            f"this would take out the entry's {' and '.join(dropped)}, which only your own prompts can judge",
            fix="Add --prompts FILE.",
        )
    if not write:
        preview.warnings.append(f"This is written only if it measures faster on {entry.name} itself.")
        return preview
    storage.require_writable(settings.path.resolve())
    progress.note(f"The result is not about {entry.name} as it is now, so {deployment.trial.id} is measured on it.")
    confirmed = confirm_on_entry(_options_for(deployment, entry, prompts), entry, consent)
    settings = settings.reread()
    return apply_result(confirmed, settings, settings.entry(asked_as), write=True, consent=consent)


def _require_allowed(result: SweepResult, settings: SettingsFile) -> None:
    verdict = judge(result)
    if not verdict.may_apply:
        raise RefusedError(
            f"the verdict allows no change, so {settings.path} stays as it is",
            detail=" ".join((verdict.headline, *verdict.conditions)),
            fix=f"To search on that server itself: specdec tune --from {settings.path} --prompts FILE",
        )


def _is_about(deployment: Deployment, entry: Entry) -> bool:
    """Whether the figures are for this very entry, with the same files, engine and machine."""
    result, program = deployment.result, split_command(deployment.trial.command)[0]
    models = [result.inputs[role] for role in ("target", deployment.trial.drafter_input) if role]
    if not (result.entry and result.entry.fingerprint) or any(keeping.stamp_of(m.file) != m.stamp for m in models):
        return False
    try:
        return result.entry.fingerprint == fingerprint(entry, program)
    except InputError:  # its program is gone
        return False


def _entry_for(deployment: Deployment, settings: SettingsFile, *, is_named: bool) -> Entry | None:
    """The named one, or else the one that loads the measured target. None: a new one is due."""
    target, entries = deployment.result.inputs["target"], filter(None, map(settings.find, settings.names))
    loading = [] if is_named else [str(entry.name) for entry in entries if loads(values_of(entry.flags), target)]
    if len(loading) > 1:
        raise InputError(f"{settings.path} loads this model as {' and as '.join(loading)}", fix="Choose with --name.")
    name = next(iter(loading), deployment.name)
    if not (found := settings.find(name)):
        return None
    model = next((value for flag, value in values_of(found.flags).items() if flag in MODEL_FLAGS), "no model")
    if not (is_named or loading) and file_name(model) != file_name(target.file or ""):  # the file may have moved
        raise InputError(
            f"the entry {name} loads {model}, not the measured {target.file}",
            fix=f"To change its drafting all the same, add --name {name}. Any other name makes a new entry.",
        )
    return settings.entry(name)


def _options_for(deployment: Deployment, entry: Entry, prompts: object) -> SweepOptions:
    """A sweep of this one trial."""
    trial, drafter = deployment.trial, deployment.drafter and deployment.drafter.file
    if trial.id == CURRENT:
        raise RefusedError("the trial current is another entry's own setting", fix="Choose another with --trial.")
    cached = in_cache(drafter or "")
    drafter = str(cached.kept) if cached and not cached.path.exists() else drafter
    return parse_options(
        **{"draft_model" if trial.method == DRAFT_MODEL else "drafter": drafter},
        methods=[stack_name(METHODS[trial.method].family, trial.stack)] if deployment.drafts else None,
        n_max=trial.n_max or None,
        vary={key: [value] for key, value in trial.settings.items() if key != "engine"},
        server=None if entry.program else deployment.own_program,
        prompts=prompts,
    ).model_copy(update={} if deployment.drafts else {"n_max": []})


def _change(entry: Entry, before: list[Flag], after: list[Flag], deployment: Deployment) -> Change:
    """The entry's model and program stay. Only their paths change, if clearing a cache would take them away."""
    change = change_between(*([flag for flag in flags if flag.name != "--model"] for flags in (before, after)))
    model, program = values_of(entry.flags).get("--model", ""), next(iter(entry.program or ()), "")
    if model in deployment.kept and (cached := in_cache(model)) and cached.would_be_pruned:
        change.wanted.insert(0, Flag("-m", (deployment.kept[model],)))
    if program in deployment.kept:
        change.moved_program = (program, deployment.kept[program])
    return change


def _write(
    settings: SettingsFile,
    deployment: Deployment,
    edited: Callable[[Deployment], SettingsFile],
    old: Served | None,
    *,
    write: bool,
    consent: progress.Consent,
) -> Applied:
    """The new text is read back, and its entry must serve with all that the `old` one offered."""
    keeping.require_drafter(deployment)
    new = edited(deployment := keeping.as_if_kept(deployment))
    applied = Applied(file=str(settings.path), name=deployment.name, diff=settings.diff_to(new))
    write = write and bool(applied.diff)
    if write:
        storage.require_writable(settings.path.resolve())
    applied.kept = dict(keeping.keep_files(deployment, new.text, consent, dry_run=not write).kept)
    if not write:
        return applied
    try:
        with progress.Task("Trying the new entry"):
            applied.proof = try_serving(new.entry(deployment.name), deployment.own_program, old)
    except ExternalError as error:
        raise RefusedError(
            f"the new entry did not serve as it should, so {settings.path} stays as it is",
            detail=str(error),
            fix="If your own server holds the GPU's memory, stop it and try again.",
        ) from error
    backup = settings.save_as(new)
    applied.backup, applied.is_written = str(backup) if backup else None, True
    return applied
