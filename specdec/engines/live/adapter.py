"""The adapter for servers that are already running, each measured as it is set up."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from specdec import progress
from specdec.engines.adapter import MEASURING, Adapter, Prepared
from specdec.engines.live.connection import KEY_VARIABLE, Connection, parse_address
from specdec.engines.live.server import LiveServer
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.engines.several import SeveralEngines
from specdec.errors import InputError


class LiveAdapter(Adapter):
    label = "--url"
    accepts = MEASURING | {"urls"}
    limits = (
        "specdec measures a running server as it is set up, and changes nothing on it. "
        "Start a server or a router preset for each setting, and give --url for each."
    )

    def claims(self, options: SweepOptions, models: Models) -> bool:
        return bool(options.urls)

    def check(self, options: SweepOptions, models: Models) -> None:
        for url in options.urls:
            parse_address(url)

    def prepare(self, options: SweepOptions, models: Models, context: int, consent: progress.Consent) -> Prepared:
        servers = _examined(options.urls)
        warnings = [f"{name} {limit}" for name, server in servers.items() for limit in server.limits()]
        if not all(server.address.is_local for server in servers.values()):
            warnings.append("The recorded hardware is this machine's, not the server's.")
        return Prepared(
            SeveralEngines(servers),
            Plan([_setting(*item) for item in servers.items()]),
            {},
            warnings,
            notes_on=lambda trials: _ignored_fields(servers),
            sent_earlier={name: server.sent.earlier for name, server in servers.items() if server.sent},
        )


def _ignored_fields(servers: Mapping[str, LiveServer]) -> list[str]:
    return [
        f"{name} ignores {', '.join(sorted(server.ignored))}, and used its own settings."
        for name, server in servers.items()
        if server.ignored
    ]


def _examined(urls: Sequence[str]) -> dict[str, LiveServer]:
    addresses = list(map(parse_address, urls))
    hosts = list(dict.fromkeys(address.host for address in addresses))
    with ExitStack() as on_failure:
        found = []
        for address in addresses:
            # One host's key is no other host's business.
            number = hosts.index(address.host) + 1
            connection = Connection(address, KEY_VARIABLE if number == 1 else f"{KEY_VARIABLE}_{number}")
            on_failure.callback(connection.close)
            found.append(LiveServer(address, connection))
        servers = dict(zip(_names(found), found, strict=True))
        for name, server in servers.items():
            with progress.Task(f"Asking {name} how it drafts"):
                server.examine()
        on_failure.pop_all()
    return servers


def _names(servers: Sequence[LiveServer]) -> list[str]:
    """The shortest kind of name that tells them apart."""
    for names in (
        [server.model.replace("\\", "/").rpartition("/")[2] for server in servers],
        [server.address.host for server in servers],
        [f"{server.address.root}#{server.model}" for server in servers],
    ):
        if all(names) and len(set(names)) == len(names):
            return names
    raise InputError("--url names the same model of the same server twice", fix="Name each once.")


def _setting(name: str, server: LiveServer) -> Setting:
    info = server.info()
    facts = {"url": server.address.root, "model": server.model, "engine": f"{info.name} {info.version}"}
    setup = server.setup
    return Setting(name, setup.method, setup.n_max, options=facts, stack=setup.stack, never_forgets=setup.may_remember)
