"""A container or a service can't read specdec's folders. It can read its model, so a new drafter goes beside that."""

import filecmp
import getpass
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from specdec import progress, storage
from specdec.entries.entry import Entry
from specdec.entries.launch import on_host
from specdec.errors import RefusedError
from specdec.exports.deployment import Deployment
from specdec.exports.keeping import place_of
from specdec.kept_files import in_cache
from specdec.toolchain.llamacpp.flags import values_of

_HOLDS_MODELS = re.compile(r"model|gguf|cache", re.IGNORECASE)


def is_confined(entry: Entry) -> bool:
    return bool(entry.container) or bool(entry.user and entry.user not in ("root", getpass.getuser()))


def as_if_placed(deployment: Deployment, entry: Entry) -> Deployment:
    """With the path at which the entry's server can read the drafter. Nothing is written."""
    name = deployment.drafter and deployment.drafter.file
    return replace(deployment, kept={name: str(_place_for(place_of(name), entry))} if name else {})


def _place_for(drafter: Path, entry: Entry) -> Path:
    values, container = values_of(on_host(entry).flags), entry.container
    is_reachable = container and container.inside(str(drafter)) and container.inside(str(drafter.resolve()))
    if str(drafter) == values.get("--spec-draft-model") or (is_reachable and not in_cache(str(drafter))):
        return drafter
    model = Path(values.get("--model", ""))
    folders = [model.parent] if "--model" in values and not in_cache(str(model)) else []
    if container:  # its model may be mounted alone, or come from the Hub
        folders += [Path(each.source) for each in container.mounts if _HOLDS_MODELS.search(each.target)]
        folders = [each for each in folders if each.is_dir() and container.inside(str(each / drafter.name))]
    if not folders:
        raise RefusedError(
            f"{entry.name} has no folder from which it could read a new drafter",
            fix="Keep its model in a folder of its own and name it with -m. A container must mount that whole folder.",
        )
    place = folders[0] / drafter.name
    if place.exists() and not filecmp.cmp(place, drafter, shallow=False):
        return place.with_stem(f"{place.stem}-{storage.file_sha256(drafter)[:8]}")
    return place


@contextmanager
def placed(places: Mapping[str, str]) -> Iterator[None]:
    """Anyone who may enter its folder can read a copy. If the block fails, the new ones are taken away again."""
    with ExitStack() as undoing:
        for name, place in places.items():
            file, copy = place_of(name), Path(place)
            if copy.exists():
                continue
            storage.require_writable(copy)
            storage.require_space(copy, file.stat().st_size)
            with storage.replacing(copy) as partial, progress.Task(f"Copying {file.name}"):
                shutil.copyfile(file, partial)
                partial.chmod(0o644)
            undoing.callback(copy.unlink)
            progress.note(f"So that the server can read it, the drafter is copied to {copy}.")
        yield
        undoing.pop_all()
