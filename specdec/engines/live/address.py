"""What a user's `--url` names. Its credentials are kept apart from all that is shown or stored."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from specdec.errors import InputError

_API_PATH = re.compile(r"(/v1(/chat/completions|/completions|/models)?)?/*$")
_FORM = "Write http://HOST:PORT, with #NAME for a preset or model. In a password or a name, write @ / # as %40 %2F %23."


@dataclass(frozen=True)
class Address:
    root: str  # without credentials, and without /v1
    model: str | None = None
    login: tuple[str, str] | None = field(default=None, repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.root).netloc

    @property
    def is_local(self) -> bool:
        name = urlsplit(self.root).hostname or ""
        with suppress(ValueError):
            return ipaddress.ip_address(name).is_loopback
        return name == "localhost"

    @property
    def place(self) -> str:
        """The same for each name of this machine."""
        parts = urlsplit(self.root)
        return f":{parts.port}{parts.path}" if self.is_local else self.root


def parse_address(text: str) -> Address:
    """No message repeats the text: in a malformed address, any part may be a password."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        is_sound = parts.port != 0 and parts.scheme in ("http", "https") and bool(parts.hostname)
    except ValueError:
        is_sound = False
    if not is_sound or "@" in parts.path + parts.query + parts.fragment:
        raise InputError("--url is not an http or https address", fix=_FORM)
    if parts.query:
        raise InputError("--url can't have a query", fix=f"Put an API key in SPECDEC_API_KEY. {_FORM}")
    login = None if parts.username is None else (unquote(parts.username), unquote(parts.password or ""))
    root = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{_API_PATH.sub('', parts.path, count=1)}"
    return Address(root, unquote(parts.fragment) or None, login)
