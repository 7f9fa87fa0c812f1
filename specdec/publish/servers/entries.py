"""What is common to updating a model's entry in a router's file and in llama-swap's."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from specdec import progress
from specdec.errors import InputError
from specdec.publish.servers.deployment import Deployment, file_name
from specdec.toolchain.llamacpp.flags import MODEL_FLAGS

_NO_BEARING_ON_SPEED = (*MODEL_FLAGS, "--port", "--host", "--alias", "--api-key", "--load-on-startup", "--stop-timeout")
_DEFAULT_QUANT = "q4_k_m"  # what the engine takes from a repository if none is named


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def appended(text: str, entry: str) -> str:
    """`entry` at the end, after an empty line."""
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + (gap + entry).replace("\n", newline_of(text))


def loads_same_file(values: Mapping[str, str], deployment: Deployment) -> bool:
    """Whether an entry with these flags loads the target that was measured, from a path or from the Hub."""
    target = deployment.target
    if target.file is None:
        return False
    if "--hf-repo" not in values:
        return "\0" not in (path := values.get("--model", "\0")) and Path(path).resolve() == Path(target.file).resolve()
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
    if model is not None and file_name(model) != file_name(deployment.target.file or ""):
        raise InputError(
            f"the entry {deployment.name} loads {model}, not the measured {deployment.target.file}",
            fix=f"Replace its model with --name {deployment.name}, or give --name for a new entry.",
        )


def report_context(before: Mapping[str, str], after: Mapping[str, str]) -> None:
    """A sweep's context only has to hold its own prompts."""
    for name in ("--ctx-size", "--parallel"):
        if name in before and after.get(name, before[name]) != before[name]:
            progress.warn(
                f"{name} goes from {before[name]} to the measured {after[name]}. "
                f"To keep yours, set it back, or sweep with `-- {name} {before[name]}`."
            )


def report_kept(names: Iterable[str]) -> None:
    if unmeasured := [name for name in dict.fromkeys(names) if name not in _NO_BEARING_ON_SPEED]:
        progress.warn(f"The file also gives this model {', '.join(unmeasured)}, which the sweep ran without.")
