"""Give the cached files that settings name a lasting home."""

from collections.abc import Iterator
from dataclasses import replace

from specdec import progress
from specdec.errors import InputError
from specdec.exports.deployment import Deployment
from specdec.kept_files import Cached, in_cache, kept_folder


def as_if_kept(deployment: Deployment) -> Deployment:
    """With the lasting path of each cached file. Nothing is written."""
    return replace(deployment, kept={name: str(cached.kept) for name, cached in _cached(deployment) if _exists(cached)})


def keep_files(deployment: Deployment, text: str, consent: progress.Consent, *, dry_run: bool) -> Deployment:
    """Keep those that `text`, written as if all were kept, has a use for."""
    kept = {}
    for name, cached in _cached(deployment):
        is_used = name in deployment.kept and cached.folder.name in text
        if is_used and (dry_run or _keep(cached, True if name != deployment.measured_file else consent)):
            kept[name] = deployment.kept[name]
    return replace(deployment, kept=kept)


def where_kept(deployment: Deployment, *, dry_run: bool) -> list[str]:
    """The same words for every server, so that a run with several exports says them once."""
    verb = "would keep" if dry_run else "keeps"
    note = f"So that these settings outlast the caches, specdec {verb} their files in {kept_folder()}."
    return [note] if deployment.kept else []


def require_drafter(deployment: Deployment) -> None:
    """An entry that works must not become one that can't start."""
    drafter = deployment.drafter and deployment.drafter.file
    if drafter and (cached := in_cache(drafter)) and not _exists(cached):
        raise InputError(f"the drafter {drafter} is no longer in the cache", fix="Run the sweep again, which makes it.")


def _cached(deployment: Deployment) -> Iterator[tuple[str, Cached]]:
    measured = replace(deployment, kept={})
    names = (*measured.command[:1], measured.target.file, measured.drafter and measured.drafter.file)
    return ((name, cached) for name in names if name and (cached := in_cache(name)))


def _exists(cached: Cached) -> bool:
    return cached.path.exists() or cached.kept.exists()


def _keep(cached: Cached, consent: progress.Consent) -> bool:
    if cached.link():
        return True
    cost = f"No hard link reaches {kept_folder()}, and a copy takes {progress.format_size(cached.size)}."
    if consent(f"{cached.path} lies in a cache. {cost}") if callable(consent) else consent:
        cached.copy()
        return True
    progress.warn(f"These settings stop working when {cached.path} leaves its cache. {cost} To copy it, add --yes.")
    return False
