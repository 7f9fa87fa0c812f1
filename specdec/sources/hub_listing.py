"""Pin a repository to a commit and list its files, from memory when offline."""

import re
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

from huggingface_hub import hf_hub_url, is_offline_mode
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]
from pydantic import BaseModel, Field, TypeAdapter

from specdec import progress, storage
from specdec.errors import ExternalError, SpecdecError
from specdec.sources import hub_cache, hub_requests
from specdec.sources.hub_errors import explained

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_LARGEST_IN_GIT = 10 * 2**20  # git holds only a pointer to a larger file, and its hash is the pointer's


class Listing(BaseModel):
    format: int = 1
    repo: str  # as the Hub spells it
    commit: str
    sizes: dict[str, int | None]  # some mirrors give no sizes
    checksums: dict[str, str] = {}
    is_current: bool = Field(default=False, exclude=True)  # the Hub said so in this run

    def place(self, name: str) -> Path:
        return hub_cache.snapshot(self.repo, self.commit) / name


class _Repository(BaseModel):
    id: str


class _Revision(_Repository):
    sha: str = Field(pattern=r"^[0-9a-f]{40}$")


class _LargeFile(BaseModel):
    oid: str = ""


class _Entry(BaseModel):
    type: str
    path: str
    size: int | None = None
    oid: str = ""
    lfs: _LargeFile | None = None

    @property
    def checksum(self) -> str:
        if self.lfs:
            return self.lfs.oid
        return self.oid if self.size is not None and self.size <= _LARGEST_IN_GIT else ""


def pin(repo: str, revision: str) -> Listing:
    known = _recall(repo, revision)
    if known and known.commit == revision:
        if not known.checksums:
            with suppress(SpecdecError):
                return _ask_hub(repo, revision, waits=False)
        return known
    known = known or _from_client_cache(repo, revision)
    try:
        return _ask_hub(repo, revision, waits=not known)
    except ExternalError:
        if not known:
            raise
        if not is_offline_mode():
            progress.warn(f"The Hub could not be reached. Using the cached {repo} at {known.commit[:10]}.")
        return known


def keep_ref(listing: Listing, revision: str) -> None:
    """A remembered listing may be older than the ref that another tool wrote."""
    if _stays_inside(revision) and (listing.is_current or not hub_cache.read_ref(listing.repo, revision)):
        hub_cache.write_ref(listing.repo, revision, listing.commit)


def search(text: str, limit: int) -> list[str]:
    """The most downloaded repositories whose names hold these words."""
    with explained("the search"):
        reply = hub_requests.api("models", waits=True, search=text, sort="downloads", limit=limit)
        return [model.id for model in TypeAdapter(list[_Repository]).validate_json(reply.content)][:limit]


def _ask_hub(repo: str, revision: str, *, waits: bool) -> Listing:
    with explained(repo):
        validate_repo_id(repo)
        reply = hub_requests.api(f"models/{repo}/revision/{quote(revision, safe='')}", waits=waits)
        info = _Revision.model_validate_json(reply.content)
        validate_repo_id(info.id)
        try:
            files = _files_at(info.id, info.sha)
        except HfHubHTTPError as error:
            if error.response.status_code != 404 or not (files := _files_at(info.id, revision)):
                raise
            # A mirror may name an old commit that it no longer lists. Its files say which one it serves.
            served = hub_requests.file_metadata(hf_hub_url(info.id, files[0].path, revision=revision))
            info = _Revision(id=info.id, sha=str(served.commit_hash))
            files = _files_at(info.id, info.sha)
    listing = Listing(
        repo=info.id,
        commit=info.sha,
        sizes={file.path: file.size for file in files},
        checksums={file.path: file.checksum for file in files if _HASH.fullmatch(file.checksum)},
        is_current=True,
    )
    for name in {(repo, revision), (repo, listing.commit), (listing.repo, listing.commit)}:
        storage.write_text(_memory(*name), listing.model_dump_json())
    return listing


def _files_at(repo: str, revision: str) -> list[_Entry]:
    pages = hub_requests.api_pages(f"models/{repo}/tree/{quote(revision, safe='')}", recursive="true")
    entries = (entry for page in pages for entry in TypeAdapter(list[_Entry]).validate_json(page))
    return [entry for entry in entries if entry.type == "file" and _stays_inside(entry.path)]


def _stays_inside(name: str) -> bool:
    path = PureWindowsPath(name)  # it knows both separators, and drives
    return not path.anchor and ".." not in path.parts


def _memory(repo: str, revision: str) -> Path:
    return storage.cache_path("listings", f"{storage.short_digest(repo.lower(), revision)}.json")


def _recall(repo: str, revision: str) -> Listing | None:
    with suppress(OSError, ValueError):
        return Listing.model_validate_json(_memory(repo, revision).read_bytes())
    return None


def _from_client_cache(repo: str, revision: str) -> Listing | None:
    """What another tool has downloaded into the Hugging Face cache."""
    commit = hub_cache.read_ref(repo, revision) or revision
    snapshot = hub_cache.snapshot(repo, commit)
    if not snapshot.is_dir():
        return None
    files = (file for file in snapshot.rglob("*") if file.is_file())
    sizes: dict[str, int | None] = {file.relative_to(snapshot).as_posix(): file.stat().st_size for file in files}
    return Listing(repo=repo, commit=commit, sizes=sizes)
