"""What `docker run` or `podman run` says about a server's container."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from specdec.toolchain.llamacpp.flags import Flag, words_of

ENGINES = ("docker", "podman", "nerdctl")
_SHORT = {"-e": "--env", "-v": "--volume", "-w": "--workdir", "-p": "--publish", "-l": "--label", "--net": "--network"}
# Every other option of `run` takes a value.
_SWITCH = re.compile(
    r"-[ditPq]+|--(detach|interactive|tty|rm|rmi|init|privileged|read-only|read-only-tmpfs|publish-all|quiet|replace"
    r"|no-healthcheck|no-hosts|oom-kill-disable|sig-proxy|env-host|http-proxy|tls-verify|disable-content-trust)"
)
# They give the user's container its name, its address and its life, of which a second one must have none.
_ITS_OWN = re.compile(
    r"-[ditPqah]+|--(detach.*|interactive|tty|attach|rmi?|replace|restart|name|hostname|publish.*|expose|network.*|ip6?"
    r"|mac-address|link.*|pod.*|label.*|log-.*|(no-)?health.*|.*idfile|sig-proxy|sdnotify|pull|creds|stop-.*)"
)
_VOLUME = re.compile(r"((?:[A-Za-z]:(?=[\\/].*:/))?[^:]+):(/[^:]*)(?::(.*))?")
_VOLUME_NAME = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class Mount:
    source: str  # a path of this machine, or a volume's name
    target: str
    mode: str = ""

    @property
    def is_path(self) -> bool:
        return not _VOLUME_NAME.fullmatch(self.source)


@dataclass(frozen=True)
class Container:
    engine: tuple[str, ...]  # the words before `run`
    image: str
    options: tuple[Flag, ...] = ()  # devices, limits and whatever else a second container needs too
    mounts: tuple[Mount, ...] = ()
    command: tuple[str, ...] = ()  # between the image and the server's flags
    env_files: tuple[str, ...] = ()  # those that have not been read
    shares_network: bool = False

    @property
    def words(self) -> list[str]:
        """What follows `run`, up to the server's flags."""
        volumes = [Flag("-v", (":".join(filter(None, (m.source, m.target, m.mode))),)) for m in self.mounts]
        unread = [Flag("--env-file", (name,)) for name in self.env_files]
        network = ["--network", "host"] if self.shares_network else []
        return [*network, *words_of([*self.options, *volumes, *unread]), self.image, *self.command]

    def option(self, name: str) -> str | None:
        return next(("".join(flag.values) for flag in reversed(self.options) if flag.spelling == name), None)

    def running(self, program: Sequence[str]) -> "Container":
        """The same container, with that program in place of whatever it starts."""
        options = [flag for flag in self.options if flag.spelling != "--entrypoint"]
        return replace(self, options=(*options, Flag("--entrypoint", (program[0],))), command=tuple(program[1:]))

    def outside(self, name: str) -> str | None:
        """This machine's path for one in the container. None if it is the image's, or a named volume's."""
        path = PurePosixPath(posixpath.normpath(posixpath.join(self.option("--workdir") or "/app", name)))
        holders = [mount for mount in self.mounts if path.is_relative_to(mount.target)]
        mount = max(holders, key=lambda mount: len(mount.target), default=None)
        return str(Path(mount.source, path.relative_to(mount.target))) if mount and mount.is_path else None

    def inside(self, name: str) -> str | None:
        """The container's path for one of this machine. None if no mount leads to it."""
        path = Path(name)
        holders = (mount for mount in self.mounts if mount.is_path and path.is_relative_to(mount.source))
        places = (str(PurePosixPath(mount.target, *path.relative_to(mount.source).parts)) for mount in holders)
        return next((place for place in places if self.outside(place) == str(path)), None)


def read_run(words: Sequence[str], environment: Mapping[str, str]) -> tuple[Container, dict[str, str], int] | None:
    """The container, its variables, and how many of the words they take, with the image. None if it is no `run`."""
    if "run" not in words or "compose" in words[: words.index("run")]:
        return None
    verb = words.index("run")
    options, at = _options(words, verb + 1)
    if at >= len(words):
        return None
    container = Container(tuple(word for word in words[:verb] if word != "container"), words[at])
    variables: dict[str, str] = {}
    for option in options:
        name, value = option.spelling, "".join(option.values)
        if name == "--env":
            variables |= assigned([value], environment)
        elif name == "--env-file":
            container = replace(container, env_files=(*container.env_files, value))
        elif name == "--network":
            container = replace(container, shares_network=value == "host")
        elif mount := _mount(name, value):
            container = replace(container, mounts=(*container.mounts, mount))
        elif not _ITS_OWN.fullmatch(name.partition("=")[0]):
            container = replace(container, options=(*container.options, option))
    return container, variables, at + 1


def assigned(lines: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Of -e or an --env-file: quotes are part of a value, and a bare name takes that of the engine's own variable."""
    known, variables = {**os.environ, **environment}, {}
    for name, equals, value in (line.lstrip().partition("=") for line in lines):
        if not name.startswith("#") and (equals or name in known):
            variables[name] = value if equals else known[name]
    return variables


def _options(words: Sequence[str], at: int) -> tuple[list[Flag], int]:
    """Those from that word on, and where they end."""
    options = []
    while at < len(words) and words[at].startswith("-"):
        word, at = words[at], at + 1
        name, equals, value = word.partition("=")
        if _SWITCH.fullmatch(name):
            options.append(Flag(word))
            continue
        if not word.startswith("--") and len(name) > 2:  # as in -p8080:8080
            name, value = word[:2], word[2:]
        elif not equals:
            value, at = "".join(words[at : at + 1]), at + 1
        options.append(Flag(_SHORT.get(name, name), (value,)))
    return options, at


def _mount(option: str, value: str) -> Mount | None:
    if option == "--volume" and (found := _VOLUME.fullmatch(value)):
        return Mount(found[1], posixpath.normpath(found[2]), found[3] or "")
    fields = {key: part for key, _, part in (field.partition("=") for field in value.split(","))}
    source = fields.get("source") or fields.get("src")
    target = fields.get("target") or fields.get("destination") or fields.get("dst")
    if option == "--mount" and fields.get("type") == "bind" and source and target:
        return Mount(source, posixpath.normpath(target), "ro" if fields.keys() & {"ro", "readonly"} else "")
    return None
