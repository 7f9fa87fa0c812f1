"""Give the cached files that settings name a lasting home."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from specdec import progress, storage
from specdec.errors import InputError
from specdec.exports.deployment import Deployment, choose_deployment
from specdec.kept_files import Cached, in_cache, kept_folder
from specdec.results.result import SweepResult
from specdec.results.result_file import remember_as_measured_here


def as_if_kept(deployment: Deployment) -> Deployment:
    """With the lasting path of each cached file. Nothing is written."""
    return replace(deployment, kept={name: str(cached.kept) for name, cached in _cached(deployment) if _exists(cached)})


def keep_files(deployment: Deployment, text: str, consent: progress.Consent, *, dry_run: bool) -> Deployment:
    """Keep those that `text`, written as if all were kept, has a use for."""
    used = {
        name: cached for name, cached in _cached(deployment) if name in deployment.kept and cached.folder.name in text
    }
    for name, cached in () if dry_run else used.items():
        _keep(cached, True if name != deployment.measured_file else consent)
    if used:
        verb = "would keep" if dry_run else "keeps"
        progress.note(f"So that these settings outlast the caches, specdec {verb} their files in {kept_folder()}.")
    return replace(deployment, kept={name: deployment.kept[name] for name in used})


def with_lasting_command(result: SweepResult, consent: progress.Consent) -> list[str]:
    """The recommended trial's, which it then has in the result too."""
    deployment = as_if_kept(choose_deployment(result, None, None))
    keep_files(deployment, " ".join(deployment.command), consent, dry_run=False)
    deployment.trial.command = deployment.command
    remember_as_measured_here(result)
    return deployment.trial.command


def require_drafter(deployment: Deployment) -> None:
    """An entry that works must not become one that can't start."""
    drafter = deployment.drafter and deployment.drafter.file
    if drafter and (cached := in_cache(drafter)) and not _exists(cached):
        raise InputError(f"the drafter {drafter} is no longer in the cache", fix="Run the sweep again, which makes it.")


def stamp_of(name: str | None) -> str | None:
    """Of a measured file, or of what is kept of it."""
    cached = in_cache(name or "")
    return storage.stamp(cached.kept if cached and not cached.path.exists() else Path(name or ""))


def _cached(deployment: Deployment) -> Iterator[tuple[str, Cached]]:
    measured = replace(deployment, kept={})
    names = (*measured.command[:1], measured.target.file, measured.drafter and measured.drafter.file)
    return ((name, cached) for name in names if name and (cached := in_cache(name)))


def _exists(cached: Cached) -> bool:
    return cached.path.exists() or cached.kept.exists()


def _keep(cached: Cached, consent: progress.Consent) -> None:
    if not cached.link():
        size = progress.format_size(cached.size)
        cost = f"{cached.path} lies in a cache. No hard link reaches {kept_folder()}, and a copy takes {size}."
        progress.require_consent(consent, cost, "Or move it out of the cache, and measure it there.")
        cached.copy()
