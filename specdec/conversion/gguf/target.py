"""Get a target's weights as a GGUF that llama-server can run."""

import re
from pathlib import Path

from specdec import own_files, progress, storage
from specdec.conversion.gguf.output import is_whole_in_cache
from specdec.errors import InputError
from specdec.formats.description import Model, Target
from specdec.toolchain.llamacpp import source_tree, tools

_ASK_ABOVE_BYTES = 2 * 10**9
_CONVERTED_TYPE = "f16"
_USE_OWN_FILE = "If you have a GGUF of the model, name that as the target instead."


def approve_target(target: Target, consent: progress.Consent) -> None:
    """Raise now, before any long step, if the weights can't be had or the user declines their cost."""
    if not target.weight_files:
        raise InputError(f"{target.label} holds no weights, and a sweep must run them", fix=_USE_OWN_FILE)
    if target.format != "gguf" and is_converted(target):
        return
    download = target.download_bytes
    steps = [f"a download of {progress.format_size(download)}"] if download else []
    written = 0
    if target.format != "gguf":
        tools.require_converter(f"running {target.label} in llama.cpp", _USE_OWN_FILE)
        written = target.size_bytes
        steps.append(f"a conversion that writes about {progress.format_size(written)}")
    if max(download, written) > _ASK_ABOVE_BYTES:
        progress.require_consent(consent, f"Running {target.label} needs {' and '.join(steps)}.", _USE_OWN_FILE)


def runnable_target(target: Target) -> Path:
    if target.format == "gguf":
        return downloaded_gguf(target)
    path = converted_path(target)
    with storage.locked(path):
        if not is_converted(target):
            storage.require_space(path, target.size_bytes)
            with own_files.writing(path, force=True) as partial:
                tools.convert_target(target, partial, _CONVERTED_TYPE)
    return path


def is_converted(target: Target) -> bool:
    return is_whole_in_cache(converted_path(target))


def downloaded_gguf(model: Model) -> Path:
    """The first part, with the others beside it."""
    first, *_ = (model.source.path(name) for name in model.weight_files)
    return first


def converted_path(target: Target) -> Path:
    key = storage.short_digest(target.identity, target.source.stamp(target.weight_files), source_tree.PACKAGE_VERSION)
    name = re.sub(r"[^\w.-]+", "-", target.label.rpartition("/")[2])
    return storage.cache_path("targets", key, f"{name}-{_CONVERTED_TYPE.upper()}.gguf")
