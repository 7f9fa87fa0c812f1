"""Command lines for llama-server and ik_llama.cpp."""

from specdec.errors import RefusedError
from specdec.publish.servers.deployment import IK, LLAMA_CPP, Deployment, Translation, file_name
from specdec.publish.servers.settings import Settings, unmeasured
from specdec.quoting import shell_line

_SPEC_TYPES = {"dflash": "draft-dflash", "mtp": "draft-mtp", "eagle3": "draft-eagle3", "draft": "draft-simple"}
# Both engines know these, with the same meaning.
_COMMON = (
    *("-c", "-np", "-t", "-tb", "-b", "-ub", "-fa", "-ctk", "-ctv", "-nkvo", "-ngl", "-mg", "-ts", "-dev", "-ot"),
    *("-cmoe", "-ncmoe", "-ngld", "-devd", "-ctkd", "-ctvd", "-td", "-tbd", "--jinja"),
)
_COMMON_SPLITS = ("none", "layer")


def llama_server(deployment: Deployment) -> Settings:
    return _command_for(LLAMA_CPP, deployment)


def ik_server(deployment: Deployment) -> Settings:
    return _command_for(IK, deployment)


def gguf_files(deployment: Deployment, server: str) -> tuple[str, str | None]:
    """The target's file and the drafter's."""
    target, drafter = deployment.target.file, deployment.drafter.file if deployment.drafter else None
    if not target or not all(file.lower().endswith(".gguf") for file in (target, drafter) if file):
        raise RefusedError(
            f"{server} loads GGUF files, and this result was not measured with any",
            detail=f"The sweep ran on {deployment.engine}" + (f", with {file_name(target)}." if target else "."),
            fix="Sweep a GGUF of the model.",
        )
    return target, drafter


def _command_for(engine: str, deployment: Deployment) -> Settings:
    if deployment.engine == engine and deployment.trial.command:
        return Settings(shell_line(deployment.trial.command) + "\n", [], deployment.trial.command)
    target, drafter = gguf_files(deployment, engine)
    measured = Translation(deployment, engine)
    measured.require_method(_SPEC_TYPES)
    command = ["llama-server", "-m", target, *(["-md", drafter] if drafter else [])]
    command += _drafting_flags(engine, deployment, measured) if deployment.drafts else []
    command += measured.take_flags(_COMMON)
    if measured.peek("--split-mode") in _COMMON_SPLITS:
        command += measured.take_flags(["-sm"])
    return Settings(shell_line(command) + "\n", [unmeasured(deployment, engine), *measured.finish()], command)


def _drafting_flags(engine: str, deployment: Deployment, measured: Translation) -> list[str]:
    trial = deployment.trial
    limits = {key: measured.take(f"--spec-draft-{key}") for key in ("n-min", "p-min")}
    given = {"n-max": str(trial.n_max)} | {key: value for key, value in limits.items() if value}
    if engine == IK:
        packed = ",".join(f"{key.replace('-', '_')}={value}" for key, value in given.items())
        return ["--spec-type", f"{trial.method}:{packed}"]
    words = [word for key, value in given.items() for word in (f"--spec-draft-{key}", value)]
    return ["--spec-type", _SPEC_TYPES[trial.method], *words]
