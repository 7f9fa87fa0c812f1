"""What is common to updating a model's entry in each kind of file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from specdec.errors import InputError
from specdec.exports.deployment import Deployment
from specdec.kept_files import in_cache
from specdec.quoting import file_name
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS

_DEFAULT_QUANT = "q4_k_m"  # what the engine takes from a repository if none is named


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def appended(text: str, entry: str) -> str:
    """`entry` at the end, after an empty line."""
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + (gap + entry).replace("\n", newline_of(text))


def loads_same_file(values: Mapping[str, str], deployment: Deployment) -> bool:
    """Whether an entry with these flags loads the target that was measured, from a path or from the Hub."""
    target = deployment.result.inputs["target"]
    if target.file is None:
        return False
    if "--hf-repo" not in values:
        places = [Path(target.file), *([cached.kept] if (cached := in_cache(target.file)) else [])]
        path = values.get("--model", "\0")
        return "\0" not in path and os.path.realpath(path) in map(os.path.realpath, places)
    repo, _, quant = values["--hf-repo"].lower().partition(":")
    file = file_name(target.file).lower()
    is_cached = f"models--{repo.replace('/', '--')}" in Path(target.file.lower()).parts
    if not (is_cached or target.reference.lower().startswith(f"{repo}/")) or "/" not in repo:
        return False
    if "--hf-file" in values:
        return file_name(values["--hf-file"]).lower() == file
    return re.search(rf"[-.]{re.escape(quant or _DEFAULT_QUANT)}[-.]", file) is not None


def require_same_model(values: Mapping[str, str], deployment: Deployment) -> None:
    """For the entry that merely has the name that a new one would get. The target's file may have moved."""
    model = next((values[flag] for flag in MODEL_FLAGS if flag in values), None)
    if model is not None and file_name(model) != file_name(deployment.measured_file or ""):
        raise InputError(
            f"the entry {deployment.name} loads {model}, not the measured {deployment.measured_file}",
            fix=f"To change its drafting all the same, add --name {deployment.name}. Any other name makes a new entry.",
        )
