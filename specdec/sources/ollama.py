"""The models that Ollama has installed: manifests/HOST/OWNER/MODEL/TAG names the GGUF, which lies in blobs/."""

import difflib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from specdec import storage
from specdec.errors import InputError

_SERVICE_STORE = Path("/usr/share/ollama/.ollama/models")  # where the Linux installer's service keeps them
_LAYOUTS = ("manifests", "manifests-v2")  # the later one wins
_REGISTRIES, _LIBRARY = ("registry.ollama.ai", "ollama.com"), "library"
_DIGEST = r"^sha256[:-][0-9a-f]{64}$"
_BLOB = re.compile(r"(^|[/\\])sha256-[0-9a-f]{64}$")
_WEIGHTS, _ADAPTER = "application/vnd.ollama.image.model", "application/vnd.ollama.image.adapter"
_LARGEST_MANIFEST = 4 * 2**20
# owner/model without a tag is the Hub's way to name a model.
_NAME = re.compile(r"[\w.-]+(?::[\w.-]+)?|[\w-]+/[\w.-]+:[\w.-]+", re.ASCII)


class Installed(NamedTuple):
    name: str
    weights: Path
    loras: tuple[Path, ...] = ()


class _Layer(BaseModel):
    media_type: str = Field(alias="mediaType")
    digest: str = Field(pattern=_DIGEST)


class _Manifest(BaseModel):
    layers: list[_Layer] | None = None  # a cloud model has none
    manifests: list["_Manifest"] = []  # one variant for each of Ollama's runners
    digest: str = Field(default="", pattern=_DIGEST)  # a variant may lie in a blob


def find_manifest(name: str) -> Path | None:
    """None if the name may be a repository's."""
    if not _NAME.fullmatch(name):
        return None
    installed = manifests_by_name()
    wanted = (name if ":" in name else f"{name}:latest").lower().removeprefix(f"{_LIBRARY}/")
    if wanted in installed:
        return installed[wanted].absolute()
    if "/" in name or ":" not in name:
        return None
    close = difflib.get_close_matches(wanted, installed, n=1)
    raise InputError(
        f"Ollama has no model {name} installed",
        detail=f"specdec looked in {' and '.join(map(str, _stores()))}.",
        fix=f"Did you mean {close[0]}?" if close else f"Run `ollama pull {name}`, or set OLLAMA_MODELS to its folder.",
    )


def manifests_by_name() -> dict[str, Path]:
    return {name_of(manifest).lower(): manifest for store in _stores() for manifest in _manifests(store)}


def weights_by_name() -> dict[str, Path]:
    found = {}
    for name, manifest in manifests_by_name().items():
        with suppress(InputError, OSError):
            found[name] = _weights(manifest)
    return found


def _stores() -> list[Path]:
    chosen = os.environ.get("OLLAMA_MODELS")
    return [storage.user_path(chosen)] if chosen else [_SERVICE_STORE, storage.user_path("~/.ollama/models")]


def is_blob(file: str) -> bool:
    return bool(_BLOB.search(file))


def locate(path: Path) -> Installed | None:
    """The model, if the path is one of Ollama's manifests or blobs. A blob means the weights without any LoRA."""
    if len(path.parents) > 4 and path.parts[-5] in _LAYOUTS and (path.parents[4] / "blobs").is_dir() and path.is_file():
        return Installed(name_of(path), _weights(path), tuple(_blobs(path, _ADAPTER)))
    if path.parent.name == "blobs" and is_blob(path.name):
        for manifest in sorted(_manifests(path.parent.parent), key=lambda manifest: len(name_of(manifest))):
            with suppress(InputError, OSError):
                if _weights(manifest) == path and not _blobs(manifest, _ADAPTER):
                    return Installed(name_of(manifest), path)
    return None


def loras_of(name: str) -> list[Path]:
    manifest = manifests_by_name().get(name.lower())
    return _blobs(manifest, _ADAPTER) if manifest else []


def name_of(manifest: Path) -> str:
    """As `ollama list` shows it."""
    host, owner, model, tag = manifest.parts[-4:]
    name = f"{owner}/{model}:{tag}"
    return name.removeprefix(f"{_LIBRARY}/") if host in _REGISTRIES else f"{host}/{name}"


def _manifests(store: Path) -> list[Path]:
    with suppress(OSError):  # the service's store may be closed to this user
        return [file for layout in _LAYOUTS for file in sorted(store.glob(f"{layout}/*/*/*/*")) if file.is_file()]
    return []


def _weights(manifest: Path) -> Path:
    blobs, name = _blobs(manifest, _WEIGHTS), name_of(manifest)
    if len(blobs) != 1:
        raise InputError(f"Ollama does not keep {name} as one GGUF on this machine", fix="Name a GGUF of that model.")
    if not blobs[0].is_file():
        raise InputError(f"the weights of {name} are missing", fix=f"Run `ollama pull {name}`.")
    return blobs[0]


def _blobs(manifest: Path, media_type: str) -> list[Path]:
    """Of the first variant that is a GGUF."""
    folder, name = manifest.parents[4] / "blobs", name_of(manifest)
    top = _read(manifest, name)
    for variant in top.manifests or [top]:
        stored = folder / variant.digest.replace(":", "-")
        layers = (_read(stored, name) if stored.is_file() else variant).layers or []
        if any(layer.media_type == _WEIGHTS for layer in layers):
            return [folder / layer.digest.replace(":", "-") for layer in layers if layer.media_type == media_type]
    return []


def _read(file: Path, name: str) -> _Manifest:
    with file.open("rb") as opened:
        text = opened.read(_LARGEST_MANIFEST)
    try:
        return _Manifest.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"Ollama's manifest of {name} is damaged", fix=f"Run `ollama pull {name}`.") from error
