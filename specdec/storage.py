"""Where specdec keeps files, and how it writes them so that no half file looks whole."""

import difflib
import errno
import hashlib
import itertools
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import platformdirs

from specdec import progress
from specdec.errors import ExternalError, InputError

CACHE_FORMAT = 1
OTHER_CACHE = "That is in specdec's cache. Set SPECDEC_HOME to a folder that you can write to."
# A thread waits for the interpreter after each block. In hashlib.file_digest's small ones it would hardly move.
_HASHED_AT_ONCE = 4 * 2**20


def user_path(name: str | Path) -> Path:
    """A path as typed. Path.expanduser raises for `~name` where there is no such user; a shell leaves it alone."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def did_you_mean(path: Path) -> str | None:
    """For a path that does not exist: the one beside it with nearly that name."""
    with suppress(OSError, ValueError):
        beside = {} if path.exists() else {file.name.lower(): file for file in path.parent.iterdir()}
        if close := difflib.get_close_matches(path.name.lower(), beside, n=1, cutoff=0.75):
            return f"Did you mean {beside[close[0]]}?"
    return None


def cache_path(*parts: str) -> Path:
    """A place in specdec's own cache. Nothing is created."""
    chosen = os.environ.get("SPECDEC_HOME")
    home = user_path(chosen).absolute() if chosen else platformdirs.user_cache_path("specdec")
    return home.joinpath(f"v{CACHE_FORMAT}", *parts)


def permanent_path(*parts: str) -> Path:
    """A place that `specdec cache --clear` leaves alone. Nothing is created."""
    is_chosen = bool(os.environ.get("SPECDEC_HOME"))
    home = cache_path().parent if is_chosen else platformdirs.user_data_path("specdec")
    return home.joinpath(*parts)


def short_digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()[:16]


def stamp(file: Path) -> str | None:
    """It changes when the file is written, and not when it gets a link."""
    return f"{file.stat().st_size}-{file.stat().st_mtime_ns}" if file.is_file() else None


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_HASHED_AT_ONCE):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other specdec processes away from `path` while it is made."""
    lock = filelock.FileLock(cache_path("locks", short_digest(path.absolute())))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        with progress.Task(f"Waiting for another specdec to finish {path.name}"):
            lock.acquire()
    except OSError:  # a read-only cache stops only what must be written into it
        pass
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name beside `path`, renamed to `path` if the block succeeds."""
    with _beside(path) as partial:
        yield partial
        partial.replace(path)


@contextmanager
def replacing_file(path: Path, *, like: Path | None = None, in_place: bool = False) -> Iterator[Path]:
    """As `replacing`, and the file keeps its owner, mode, ACL and extended attributes. A new one gets those of `like`.

    A link at `path` is replaced, not followed.
    """
    is_there = path.is_file() and not path.is_symlink()
    model = path if is_there else like
    with _beside(path) as partial:
        if model:
            partial.touch(0o600)  # the content may hold keys
        yield partial
        has_access = not model or _copy_access(model, partial)
        if is_there and (in_place or not has_access):
            _overwrite(path, partial)
            return
        try:
            partial.replace(path)
        except OSError as error:
            if error.errno != errno.EBUSY:  # a container's mount of this one file
                raise
            _overwrite(path, partial)


@contextmanager
def _beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A fixed name, so that a rerun clears what a killed run left.
    partial = path.with_name(f".{path.name}.partial")
    with locked(partial):
        remove(partial)
        try:
            yield partial
        finally:
            remove(partial)


def _copy_access(original: Path, copy: Path) -> bool:
    """False if this user may not. The mode comes last, so that nobody is let in whom the original keeps out."""
    status = original.stat()
    try:
        if sys.platform != "win32":
            os.chown(copy, status.st_uid, status.st_gid)
        if sys.platform == "linux":
            wanted, present = _attributes(original), _attributes(copy)
            for name in present.keys() - wanted.keys():  # the folder's default ACL
                os.removexattr(copy, name)
            for name, value in wanted.items() - present.items():
                os.setxattr(copy, name, value)
        shutil.copymode(original, copy)
    except OSError:
        return False
    return True


def _attributes(path: Path) -> dict[str, bytes]:
    """The ACL is one of them. Some file systems have none."""
    if sys.platform == "linux":
        with suppress(OSError):
            return {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return {}


def _overwrite(path: Path, new: Path) -> None:
    """The file grows first, so that a full disk leaves its old content whole."""
    old_size = path.stat().st_size
    try:
        with path.open("ab") as file, new.open("rb") as content:
            content.seek(old_size)
            shutil.copyfileobj(content, file)
    except OSError:
        os.truncate(path, old_size)
        raise
    with path.open("r+b") as file, new.open("rb") as content:
        shutil.copyfileobj(content, file)
        file.truncate()


def rewrite(path: Path, data: bytes, *, like: Path | None = None) -> None:
    """Give a user's file new content, and change nothing else of it: its access, its symbolic and hard links.

    A new file, such as a backup, gets the access of `like`, or is private where this user may not give it that.
    """
    path = Path(os.path.realpath(path))
    require_writable(path)
    # Only on Linux can Python copy an ACL.
    in_place = path.exists() and (path.stat().st_nlink > 1 or sys.platform != "linux")
    with replacing_file(path, like=like if like and like.exists() else None, in_place=in_place) as partial:
        partial.write_bytes(data)


def backup_path(path: Path) -> Path:
    """The first of NAME.1.bak, NAME.2.bak and so on that is free."""
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing_file(path) as partial:
        partial.write_bytes(text.encode())


def require_space(path: Path, size: int) -> None:
    folder = _nearest_existing(path)
    free = shutil.disk_usage(folder).free
    if free < size:
        raise ExternalError(
            f"there is not enough disk space in {folder}",
            detail=f"{path.name} needs {progress.format_size(size)}; {progress.format_size(free)} is free.",
            fix="Free some space, or use another disk through -o, SPECDEC_HOME or HF_HOME.",
        )


def require_writable(path: Path) -> None:
    """Find out before a long job, not after it, that its output file can't be written."""
    folder = _nearest_existing(path.parent)
    is_special = path.exists() and not path.is_file()  # renaming over it would replace a device or a pipe
    if is_special or not folder.is_dir() or not os.access(folder, os.W_OK):
        reason = "It is not a plain file." if is_special else f"{folder} is not a folder that you can write to."
        fix = OTHER_CACHE if path.is_relative_to(cache_path()) else "Choose another output file."
        raise InputError(f"{path} can't be written", detail=reason, fix=fix)
    # Root may write anything, so the mode counts too.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise InputError(f"{path} is read-only", fix="Make it writable, or choose another file.")


def require_not_input(output: Path, inputs: Iterable[Path], fix: str = "Choose another output file.") -> None:
    """Refuse to write over an input, under any of its names, or over a folder that holds one."""
    for file in inputs:
        is_inside = Path(os.path.realpath(file)).is_relative_to(os.path.realpath(output))
        if is_inside or (output.exists() and file.exists() and output.samefile(file)):
            raise InputError(f"{output} is one of this command's inputs", fix=fix)


def _nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(place for place in (path, *path.parents) if place.exists())
