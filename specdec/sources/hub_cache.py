"""The Hugging Face cache, laid out as the Hub client does, so that every tool finds the same files."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.file_download import are_symlinks_supported

from specdec import storage

GIT_HASH_DIGITS = 40


def folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"


def snapshot(repo: str, commit: str) -> Path:
    return folder(repo) / "snapshots" / commit


def gguf_files() -> dict[str, Path]:
    return {file.name: file for file in sorted(Path(constants.HF_HUB_CACHE).glob("models--*/snapshots/*/*.gguf"))}


def read_ref(repo: str, revision: str) -> str | None:
    ref = folder(repo) / "refs" / revision
    return ref.read_text(errors="replace").strip() if ref.is_file() else None


def write_ref(repo: str, revision: str, commit: str) -> None:
    """`hf cache prune` deletes a snapshot that no ref names, and `hf` takes a ref without a snapshot for damage."""
    if revision != commit and snapshot(repo, commit).is_dir() and read_ref(repo, revision) != commit:
        with suppress(OSError):  # a read-only cache still serves its files
            storage.write_text(folder(repo) / "refs" / revision, commit)


def has_checksum(file: Path, checksum: str) -> bool:
    """The Hub lists a small file by git's hash of it, and a large one by its SHA-256."""
    if len(checksum) != GIT_HASH_DIGITS:
        return storage.file_sha256(file) == checksum
    data = file.read_bytes()
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest() == checksum


def add(download: Path | None, blob: Path, place: Path) -> None:
    """Make a finished download, or else the blob that is there already, appear at its place in a snapshot."""
    with storage.replacing(place) as new:
        if are_symlinks_supported():
            if download:
                download.replace(blob)
            new.symlink_to(os.path.relpath(blob, place.parent))
        elif download:
            download.replace(new)
        else:
            shutil.copyfile(blob, new)
