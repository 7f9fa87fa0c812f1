"""Ask docker or podman about the container that a process runs in."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specdec import processes
from specdec.entries.container import Container, Mount, assigned, read_run
from specdec.errors import ExternalError
from specdec.toolchain.llamacpp.flags import Flag

_CONTROL_GROUP = re.compile(r"(docker|libpod)[-/]([0-9a-f]{64})")
_STATED_ANEW = ("--workdir", "--volume", "--volumes-from", "--mount")
# The option of `run` for each field of the reply.
_OPTIONS = {
    "User": "--user",
    "Runtime": "--runtime",
    "CpusetCpus": "--cpuset-cpus",
    "CpusetMems": "--cpuset-mems",
    "Memory": "--memory",
    "ShmSize": "--shm-size",
    "IpcMode": "--ipc",
    "GroupAdd": "--group-add",
    "CapAdd": "--cap-add",
    "SecurityOpt": "--security-opt",
}


@dataclass(frozen=True)
class Inspected:
    container: Container
    variables: dict[str, str]
    ports: set[int]  # of this machine


def inspected(pid: int) -> Inspected | None:
    """None for a process that is in no container, or in specdec's own."""
    group = _container_of(str(pid))
    if not group or group == _container_of("self"):
        return None
    engine = "docker" if group[0] == "docker" else "podman"
    with processes.spawned([engine, "inspect", group[1]], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        reply = child.communicate()[0]
    try:
        return read_inspection(engine, json.loads(reply)[0])
    except (ValueError, LookupError, TypeError) as error:
        raise ExternalError(
            f"process {pid} runs in a container, and {engine} does not tell about it",
            fix=f"If {engine} needs sudo, so does specdec. Or name the compose file or the script with --from.",
        ) from error


def read_inspection(engine: str, facts: Mapping[str, Any]) -> Inspected:
    config, host = facts["Config"], facts["HostConfig"]
    # podman leaves devices out of the reply, but keeps the command that made the container.
    typed = read_run(config.get("CreateCommand") or (), {})
    container = typed[0] if typed else Container((engine,), "", tuple(_options(config | host)))
    options = [option for option in container.options if option.spelling not in _STATED_ANEW]
    options += [Flag("--workdir", (config["WorkingDir"],))] if config.get("WorkingDir") else []
    mounts = [Mount(each["Source"], each["Destination"], "" if each["RW"] else "ro") for each in facts["Mounts"]]
    container = replace(
        container,
        engine=(engine, *container.engine[1:]),
        image=facts["Image"],  # its name may have moved on to a newer one
        options=tuple(options),
        mounts=tuple(mount for mount in mounts if mount.source),
        env_files=(),
        shares_network=host["NetworkMode"] == "host",
    )
    bindings = (facts["NetworkSettings"].get("Ports") or {}).values()
    ports = {int(binding["HostPort"]) for several in bindings for binding in several or ()}
    return Inspected(container, assigned(config.get("Env") or (), {}), ports)


def _options(fields: Mapping[str, Any]) -> Iterator[Flag]:
    def listed(field: str) -> list[Any]:
        value = fields.get(field) or []
        return value if isinstance(value, list) else [value]

    options = [(option, value) for field, option in _OPTIONS.items() for value in listed(field)]
    options += [("--cpus", count / 1e9) for count in listed("NanoCpus")]
    options += [("--device", f"{each['PathOnHost']}:{each['PathInContainer']}") for each in listed("Devices")]
    options += [("--ulimit", f"{each['Name']}={each['Soft']}:{each['Hard']}") for each in listed("Ulimits")]
    for request in listed("DeviceRequests"):
        names, count = request.get("DeviceIDs") or [], request["Count"]
        if request["Driver"] == "cdi":
            options += [("--device", name) for name in names]
        else:
            options.append(("--gpus", f'"device={",".join(names)}"' if names else "all" if count < 0 else count))
    yield from (Flag(option, (str(value),)) for option, value in options)
    yield from [Flag("--privileged")] * bool(fields.get("Privileged"))


def _container_of(process: str) -> tuple[str, ...] | None:
    with suppress(OSError):
        if found := _CONTROL_GROUP.search(Path("/proc", process, "cgroup").read_text()):
            return found.groups()
    return None
