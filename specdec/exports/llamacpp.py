"""Command lines for llama-server and ik_llama.cpp."""

from dataclasses import replace
from pathlib import Path

from specdec.catalog import DFLASH, IK, LLAMA_CPP, LLAMA_SERVER, METHODS, EngineName
from specdec.errors import RefusedError
from specdec.exports.deployment import Deployment, ServerSettings, Translation
from specdec.quoting import file_name, shell_line
from specdec.sources.ollama import is_blob
from specdec.toolchain.llamacpp.drafting import SPEC_TYPES, ik_flags, llama_flags

# Both engines know these, with the same meaning.
_COMMON = (
    *("-c", "-np", "-t", "-tb", "-b", "-ub", "-fa", "-ctk", "-ctv", "-nkvo", "-ngl", "-mg", "-ts", "-dev", "-ot"),
    *("-cmoe", "-ncmoe", "-ngld", "-devd", "-ctkd", "-ctvd", "-td", "-tbd", "--jinja"),
)
_COMMON_SPLITS = ("none", "layer")


def llama_server(deployment: Deployment) -> ServerSettings:
    return _command_for(LLAMA_CPP, deployment)


def ik_server(deployment: Deployment) -> ServerSettings:
    return _command_for(IK, deployment)


def engines_own(deployment: Deployment) -> ServerSettings:
    """For a file that can hold the command of either engine."""
    return _command_for(IK if deployment.engine == IK else LLAMA_CPP, deployment)


def gguf_files(deployment: Deployment, server: str) -> tuple[str, str | None]:
    """The target's file and the drafter's."""
    target, drafter = deployment.target.file, deployment.drafter.file if deployment.drafter else None
    if not target or not all(file.lower().endswith(".gguf") or is_blob(file) for file in (target, drafter) if file):
        raise RefusedError(
            f"{server} loads GGUF files, and this result was not measured with any",
            detail=f"The sweep ran on {deployment.engine}" + (f", with {file_name(target)}." if target else "."),
            fix="Sweep a GGUF of the model.",
        )
    return target, drafter


def _command_for(engine: EngineName, deployment: Deployment) -> ServerSettings:
    if deployment.engine == engine and deployment.trial.command:
        return ServerSettings(shell_line(deployment.command) + "\n", [], deployment.command)
    target, drafter = gguf_files(deployment, engine)
    measured = Translation(deployment, engine)
    measured.method_in(SPEC_TYPES[engine])
    command = [LLAMA_SERVER, "-m", target]
    command += _drafting_flags(engine, deployment, drafter, measured) if deployment.drafts else []
    command += measured.take_flags(_COMMON)
    if measured.peek("--split-mode") in _COMMON_SPLITS:
        command += measured.take_flags(["-sm"])
    return ServerSettings(shell_line(command) + "\n", measured.finish(), command, engine)


def _drafting_flags(engine: str, deployment: Deployment, drafter: str | None, measured: Translation) -> list[str]:
    method, n_max = deployment.trial.method, deployment.trial.n_max
    if engine == LLAMA_CPP:
        own = llama_flags(method, n_max, drafter, deployment.trial.stack)
        return own + measured.take_flags(["--spec-draft-n-min", "--spec-draft-p-min"])
    limits = {key: measured.take(f"--spec-draft-{key}") for key in ("n-min", "p-min")}
    return ik_flags(method, n_max, drafter, {key.replace("-", "_"): value for key, value in limits.items() if value})


def in_dialect_of(engine: EngineName | None, deployment: Deployment) -> tuple[Deployment, list[str]]:
    """llama.cpp and ik_llama.cpp don't load each other's DFlash files, so the other one gets a rewritten copy."""
    drafter, target = deployment.drafter and deployment.drafter.file, deployment.target.file
    if engine is None or engine == deployment.engine or not (drafter and target):
        return deployment, []
    if METHODS[deployment.trial.method].family != DFLASH:
        return deployment, []
    if not (Path(drafter).is_file() and Path(target).is_file()):
        command = shell_line(["specdec", "repair", drafter, "--target", target, "--for", engine])
        return deployment, [f"First rewrite the drafter for {engine}, and name that file below: {command}"]
    from specdec.conversion.gguf.repair import repaired_gguf  # it needs numpy
    from specdec.pairing.pairs import open_pair

    rewritten, _, _ = repaired_gguf(open_pair(Path(drafter), Path(target)), engine)
    trial = deployment.trial.model_copy(update={"drafter": str(rewritten)})
    return replace(deployment, trial=trial), [f"The drafter is the measured one, rewritten for {engine}."]
