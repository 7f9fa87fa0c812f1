"""HTTP to one server that the user named. The key goes there and nowhere else: no redirects, no proxies."""

import base64
import ipaddress
import json
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from specdec import processes
from specdec.errors import ExternalError, InputError

_API_PATH = re.compile(r"(/v1(/chat/completions|/completions|/models)?)?/*$")
_FORM = "Write http://HOST:PORT, with #NAME for a preset or model. In a password or a name, write @ / # as %40 %2F %23."
KEY_VARIABLE = "SPECDEC_API_KEY"
_CONNECT_SECONDS, _QUESTION_SECONDS = 10, 60


@dataclass(frozen=True)
class Address:
    """What a user's `--url` names. Its credentials are kept apart from all that is shown or stored."""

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


class Connection:
    def __init__(self, address: Address, key_variable: str) -> None:
        self.root, self._key_variable = address.root, key_variable
        key = os.environ.get(key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{key_variable} holds characters that no API key has", fix="Set it again.")
        basic = base64.b64encode(":".join(address.login).encode()).decode() if address.login else ""
        self._secrets = [secret for secret in (basic, key, *(address.login or ())[::-1]) if secret]
        authorisation = f"Basic {basic}" if basic else f"Bearer {key}" if key else None
        try:
            self._client = httpx2.Client(
                base_url=address.root,
                headers={"Authorization": authorisation} if authorisation else {},
                # Some servers drop a connection after a stream without saying so.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
                trust_env=False,
                verify=ssl.create_default_context() if address.root.startswith("https") else False,
            )
        except httpx2.InvalidURL:
            raise InputError("--url is not an http or https address", fix="Write http://HOST:PORT.") from None

    def close(self) -> None:
        self._client.close()

    def get(self, path: str) -> Any:
        with self._exchange("GET", path, _QUESTION_SECONDS) as response:
            self._require_success(response)
            return _parsed(response.read())

    def text_if_offered(self, path: str, query: Mapping[str, str] | None = None) -> str:
        """Empty if the server lacks the page, or keeps it from us."""
        with self._exchange("GET", path, _QUESTION_SECONDS, params=query) as response:
            return response.read().decode(errors="replace") if response.is_success else ""

    def json_if_offered(self, path: str, query: Mapping[str, str] | None = None) -> Any:
        return _parsed(self.text_if_offered(path, query))

    def events(self, path: str, body: Mapping[str, Any], timeout: float) -> Iterator[tuple[float, dict[str, Any]]]:
        """Each event of a streamed reply, with the seconds from the request to its arrival."""
        began, pending = time.perf_counter(), b""
        with self._exchange("POST", path, timeout, json=body) as response:
            self._require_success(response)
            for data in response.iter_bytes():
                arrived = time.perf_counter() - began
                if arrived > timeout:  # keep-alive comments would hold off the client's own timeout for ever
                    raise httpx2.ReadTimeout("timed out")
                *lines, pending = (pending + data).split(b"\n")
                for kind, _, payload in (line.partition(b":") for line in lines):
                    event = _parsed(payload) if kind in (b"data", b"error") else None
                    if isinstance(event, dict) and (kind == b"error" or event.get("error")):
                        raise self._failure("failed during an answer", json.dumps(event), "See the server's log.")
                    if isinstance(event, dict):
                        yield arrived, event

    def hide_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***").replace(json.dumps(secret)[1:-1], "***")
        return text

    @contextmanager
    def _exchange(self, method: str, path: str, seconds: float, **request: Any) -> Iterator[httpx2.Response]:
        timeout = httpx2.Timeout(seconds, connect=_CONNECT_SECONDS)
        try:
            with self._client.stream(method, path, timeout=timeout, **request) as response:
                yield response
        except httpx2.RequestError as error:
            reached = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            what = "stopped answering" if reached else "can't be reached"
            raise self._failure(what, str(error), "Check the address, and that the server is running.") from None

    def _require_success(self, response: httpx2.Response) -> None:
        status = response.status_code
        if status in (401, 403):
            raise self._failure(f"refused access (HTTP {status})", "", f"Put its API key in {self._key_variable}.")
        if 300 <= status < 400:
            raise self._failure("redirects, and specdec does not follow", "", "Give the final address with --url.")
        if not response.is_success:
            fix = {404: "Check the address.", 503: "Wait until it has loaded."}.get(status, "See the server's log.")
            raise self._failure(f"refused a request (HTTP {status})", response.read().decode(errors="replace"), fix)

    def _failure(self, what: str, said: str, fix: str) -> ExternalError:
        return ExternalError(f"{self.root} {what}", detail=processes.last_lines(self.hide_secrets(said), 3), fix=fix)


def _parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None
