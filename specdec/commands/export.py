"""export: write a measured trial as a server's settings."""

import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from specdec import progress, storage
from specdec.errors import InputError
from specdec.publish.servers import llama_swap, llamacpp, ollama, python_servers, router_ini, tabbyapi
from specdec.publish.servers.deployment import IK, LLAMA_CPP, Deployment, choose_deployment, comments
from specdec.publish.servers.settings import Settings
from specdec.quoting import shell_line
from specdec.tuning.result import SweepResult
from specdec.tuning.result_file import read_result


@dataclass(frozen=True)
class _Editor:
    kind: str
    fault_in: Callable[[str], str | None]
    entries_of: Callable[[str, Deployment], list[str]]
    merge: Callable[[str, Deployment], str]


# Each server's writer, and its file's name in a recipe's output folder.
SERVERS: dict[str, tuple[Callable[[Deployment], Settings], str]] = {
    "llama-server": (llamacpp.llama_server, "llama-server.sh"),
    "router-ini": (router_ini.section, "router.ini"),
    "llama-swap": (llama_swap.entry, "llama-swap.yaml"),
    "ik": (llamacpp.ik_server, "ik.sh"),
    "tabbyapi": (tabbyapi.config, "tabbyapi.yml"),
    "ollama": (ollama.modelfile, "Modelfile"),
    "vllm": (python_servers.vllm, "vllm.sh"),
    "sglang": (python_servers.sglang, "sglang.sh"),
}
_GGUF_ENGINES = {"llama-server": LLAMA_CPP, "router-ini": LLAMA_CPP, "ollama": LLAMA_CPP, "ik": IK}
_EDITORS = {
    "router-ini": _Editor("a router's INI", router_ini.fault_in, router_ini.entries_of, router_ini.merge),
    "llama-swap": _Editor("llama-swap's YAML", llama_swap.fault_in, llama_swap.entries_of, llama_swap.merge),
}


class Exported(BaseModel):
    server: str
    trial: str
    method: str
    n_max: int
    name: str
    measured: bool  # False: the sweep ran on another engine than this server's
    text: str
    command: list[str]  # for the servers whose settings are one
    notes: list[str]
    into: str | None = None


def export(
    result: str | Path | SweepResult,
    server: str = "llama-server",
    *,
    trial: str | None = None,
    name: str | None = None,
    into: str | Path | None = None,
) -> Exported:
    """The recommended trial, or the named one, as `server`'s settings. `into` updates its entry in a file."""
    server = server.strip().lower()
    if server not in SERVERS:
        raise InputError(f"{server!r} is not a server that specdec knows", fix=f"Choose one of: {', '.join(SERVERS)}.")
    if into is not None and server not in _EDITORS:
        raise InputError(
            f"--into can't update a file for {server}", fix=f"It works with --for {' or '.join(_EDITORS)}."
        )
    measured = result if isinstance(result, SweepResult) else read_result(storage.user_path(result))
    deployment = choose_deployment(measured, trial, name)
    write = SERVERS[server][0]
    write(deployment)  # what can't be expressed is refused before any file is written
    deployment, dialect_marks = _in_dialect_of(server, deployment)
    if into is not None:
        deployment = _update(storage.user_path(into), _EDITORS[server], deployment, is_named=name is not None)
    settings = write(deployment)
    marks = [*settings.marks, *dialect_marks]
    return Exported(
        server=server,
        trial=deployment.trial.id,
        method=deployment.trial.method,
        n_max=deployment.trial.n_max,
        name=deployment.name,
        measured=not settings.is_translated,
        text=comments(marks) + settings.text,
        command=settings.command,
        notes=[*marks, *_advice(deployment, is_chosen=trial is not None)],
        into=None if into is None else str(into),
    )


def _in_dialect_of(server: str, deployment: Deployment) -> tuple[Deployment, list[str]]:
    """llama.cpp and ik_llama.cpp don't load each other's DFlash files, so the other one gets a rewritten copy."""
    engine, drafter, target = _GGUF_ENGINES.get(server), deployment.drafter, deployment.target.file
    if engine in (None, deployment.engine) or deployment.trial.method != "dflash" or not (drafter and drafter.file):
        return deployment, []
    assert engine and target
    if not (Path(drafter.file).is_file() and Path(target).is_file()):
        command = shell_line(["specdec", "repair", drafter.file, "--target", target, "--for", engine])
        return deployment, [f"First rewrite the drafter for {engine}, and name that file below: {command}"]
    from specdec.commands.repair import repair  # it needs numpy

    rewritten = repair(Path(drafter.file), Path(target), engine=engine).output
    trial = deployment.trial.model_copy(update={"drafter": rewritten})
    return replace(deployment, trial=trial), [f"The drafter is the measured one, rewritten for {engine}."]


def _advice(deployment: Deployment, *, is_chosen: bool) -> list[str]:
    advice, notes = deployment.result.recommendation, []
    if not is_chosen and not deployment.drafts and advice.best_drafting:
        notes.append(
            f"The verdict is {advice.verdict}, so these settings don't draft. "
            f"For the best that does, add: --trial {advice.best_drafting}"
        )
    files = (model.file for model in (deployment.target, deployment.drafter) if model and model.file)
    notes += [f"{file} is not on this machine." for file in files if not Path(file).exists()]
    return notes


def _update(path: Path, editor: _Editor, deployment: Deployment, *, is_named: bool) -> Deployment:
    path = path.resolve()  # a link stays a link
    storage.require_writable(path)
    with storage.locked(path):
        # Bytes, not read_text: line ends, a byte-order mark and comments in any encoding must survive.
        text = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
        if fault := editor.fault_in(text):
            raise InputError(f"{path} is not {editor.kind}", detail=fault, fix="Check the file, and --for.")
        if not is_named and (entries := editor.entries_of(text, deployment)):
            if len(entries) > 1:
                raise InputError(f"{path} loads this model as {' and as '.join(entries)}", fix="Choose with --name.")
            deployment = replace(deployment, name=entries[0])
        merged = editor.merge(text, deployment)
        if merged == text:
            progress.note(f"{path} has these settings already.")
            return deployment
        with storage.replacing(path) as partial:
            partial.touch()
            if path.exists():
                _copy_access(path, partial)  # before the content, which may hold keys
            partial.write_bytes(merged.encode(errors="surrogateescape"))
    return deployment


def _copy_access(original: Path, copy: Path) -> None:
    """After an export under sudo, the server's own user must still be able to read its file."""
    if sys.platform != "win32":
        status = original.stat()
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(copy, *owner)
    shutil.copymode(original, copy)
