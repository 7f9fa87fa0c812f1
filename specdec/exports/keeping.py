"""The files that settings name: they must be whole, and those in a cache get a lasting home."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from specdec import own_files, progress
from specdec.errors import InputError
from specdec.exports.deployment import Deployment, choose_deployment
from specdec.kept_files import Cached, in_cache, kept_folder
from specdec.results.result import SweepResult
from specdec.results.result_file import remember_as_measured_here, was_measured_here


def as_if_kept(deployment: Deployment) -> Deployment:
    """With the lasting path of each cached file. Nothing is written."""
    kept = {name: str(cached.kept) for name, cached in _cached(deployment) if place_of(name).exists()}
    return replace(deployment, kept=kept)


def named_in(text: str, deployment: Deployment) -> Deployment:
    """With only those lasting paths that `text`, written as if all were kept, has a use for."""
    used = {name for name, cached in _cached(deployment) if cached.folder.name in text}
    return replace(deployment, kept={name: path for name, path in deployment.kept.items() if name in used})


def keep_files(deployment: Deployment, consent: progress.Consent) -> None:
    """Of the files that can't be linked, only the target is large enough to ask about."""
    for name, cached in _cached(deployment):
        if name not in deployment.kept or cached.link():
            continue
        if name == deployment.measured_file:
            size = progress.format_size(cached.size)
            cost = f"{cached.path} lies in a cache. No hard link reaches {kept_folder()}, and a copy takes {size}."
            progress.require_consent(consent, cost, "Or move it out of the cache, and measure it there.")
        cached.copy()
    if deployment.kept:
        progress.note(f"So that these settings outlast the caches, specdec keeps their files in {kept_folder()}.")


def with_lasting_command(result: SweepResult, consent: progress.Consent) -> list[str]:
    """The recommended trial's, which it then has in the result too."""
    deployment = as_if_kept(choose_deployment(result, None, None))
    keep_files(named_in(" ".join(deployment.command), deployment), consent)
    deployment.trial.command = deployment.command
    remember_as_measured_here(result)
    return deployment.trial.command


def require_drafter(deployment: Deployment, *, is_started: bool) -> None:
    """Only settings for another machine may name a drafter that can't be loaded here."""
    name = deployment.drafter and deployment.drafter.file
    is_for_here = was_measured_here(deployment.result) and place_of(deployment.measured_file or "").exists()
    if not (name and (is_started or is_for_here)):
        return
    file = place_of(name)
    fix = "Run the sweep again, which makes it anew." if in_cache(name) else "Put a sound copy there, or sweep again."
    if not file.exists():
        raise InputError(f"the drafter {name} is {'no longer in the cache' if in_cache(name) else 'missing'}", fix=fix)
    if file.is_file() and _is_damaged(file):
        raise InputError(f"the drafter {file} is damaged", fix=fix)


def place_of(name: str) -> Path:
    """Where a measured file is now: once its cache was cleared, that is its lasting path."""
    cached = in_cache(name)
    return cached.kept if cached and not cached.path.exists() else Path(name)


def _is_damaged(file: Path) -> bool:
    """A user may have put another drafter where specdec once wrote one, but not in its cache."""
    from specdec.conversion.gguf.output import looks_whole  # it needs numpy

    if in_cache(str(file)) and (state := own_files.state(file)) is not own_files.State.UNKNOWN:
        return state is own_files.State.CHANGED
    return not looks_whole(file)


def _cached(deployment: Deployment) -> Iterator[tuple[str, Cached]]:
    measured = replace(deployment, kept={})
    names = (measured.program, measured.target.file, measured.drafter and measured.drafter.file)
    return ((name, cached) for name in names if name and (cached := in_cache(name)))
