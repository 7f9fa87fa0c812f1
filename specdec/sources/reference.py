"""The one way to name a model."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from specdec import storage
from specdec.errors import InputError
from specdec.sources import ollama

_FORMS = "Name a folder or file, owner/repo, owner/repo@revision, owner/repo:Q4_K_M or a huggingface.co address."
_NAME = r"\w[\w.-]{0,95}"
_HUB_NAME = re.compile(
    rf"(?P<repo>{_NAME}(?:/{_NAME})?)(?:/(?P<path>[^@:]+))?"
    r"(?::(?P<early_quant>[\w.-]+))?(?:@(?P<revision>[^:@\s]+))?(?::(?P<quant>[\w.-]+))?",
    re.ASCII,
)
_PATH_START = re.compile(r"[./~\\]|[A-Za-z]:[\\/]")
_HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")


@dataclass(frozen=True)
class HubReference:
    repo: str
    revision: str | None = None
    path: str = ""  # a file or folder inside the repository
    quant: str | None = None


ModelName = str | Path | HubReference


def parse_reference(text: str | Path, base: Path | None = None) -> Path | HubReference:
    """A local path if it exists (relative ones start at `base`), else Ollama's model, else a place on the Hub."""
    name = str(text).strip()
    if not name:
        raise InputError("a model's name is empty", fix=_FORMS)
    local = (base or Path()) / storage.user_path(name)
    if os.path.exists(local):  # noqa: PTH110 (Path's raises for a name that is too long)
        return local.absolute()
    if "://" in name or name.startswith(tuple(f"{host}/" for host in _HUB_HOSTS)):
        return _from_address(name)
    if isinstance(text, Path) or _is_meant_as_path(name):
        raise InputError(f"{local} does not exist", fix=storage.did_you_mean(local) or "Check the path.")
    return ollama.find_manifest(name) or _from_name(name)


def _is_meant_as_path(name: str) -> bool:
    names_file = name.lower().endswith((".gguf", ".safetensors"))
    return bool(_PATH_START.match(name)) or "\\" in name or (names_file and name.count("/") < 2)


def _from_name(name: str) -> HubReference:
    # owner/repo@revision/file.gguf is the Hub client's own order.
    name = re.sub(r"@([^/]+)(/.+\.gguf)$", r"\2@\1", name.rstrip("/"))
    match = _HUB_NAME.fullmatch(name)
    if not match or ".." in re.split("[/@]", name):
        raise InputError(f"{name} is neither an existing path nor a model's name on the Hub", fix=_FORMS)
    return HubReference(match["repo"], match["revision"], match["path"] or "", match["quant"] or match["early_quant"])


def _from_address(address: str) -> HubReference:
    if address.startswith("hf://"):
        return _from_name(address.removeprefix("hf://"))
    try:
        url = urlsplit(address if "://" in address else f"https://{address}")
    except ValueError as error:
        raise InputError(f"{address} is not a valid address", fix=_FORMS) from error
    if url.netloc not in (*_HUB_HOSTS, urlsplit(os.environ.get("HF_ENDPOINT", "")).netloc):
        raise InputError(f"{url.hostname} is not the Hugging Face Hub", fix="Download the file and pass its path.")
    page = re.fullmatch(r"/(.+?)/(?:tree|blob|resolve|raw|commit)/(refs/pr/\d+|[^/]+)(/.*)?", url.path)
    if not page:
        return _from_name(unquote(url.path.strip("/")))
    return _from_name(f"{page[1]}{unquote(page[3] or '').rstrip('/')}@{unquote(page[2])}")
