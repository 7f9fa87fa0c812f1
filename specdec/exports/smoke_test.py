"""See an entry serve before it is written: with all its slots busy, and with an image if it has a projector."""

import base64
from typing import Any

from specdec.engines.llamacpp.session import ServerSession, serving
from specdec.entries.entry import Entry
from specdec.entries.isolation import isolated
from specdec.entries.launch import server_of
from specdec.errors import ExternalError
from specdec.results.result import Served
from specdec.toolchain.llamacpp.binary import find_server
from specdec.toolchain.llamacpp.flags import words_of

_ANSWER_SECONDS = 1800
_PROMPT_TOKENS, _ANSWER_TOKENS = 512, 32  # a prompt fills the usual batch, which is when a GPU needs the most memory
_IMAGE_SIDE = 448


def try_serving(entry: Entry, router: str | None, old: Served | None) -> str:
    """Says what the entry answered, or raises why it did not. `router` is the program, if the entry names none."""
    with isolated(entry) as private:
        program = private.program or (server_of(private, router) or find_server(None, False, methods=())).command
        with serving([*program, *words_of(private.flags)], private, "the new entry") as server:
            served = server.require_served()
            if old and (losses := served.losses_from(old)):
                raise ExternalError(f"it would offer less than the old one: {'; '.join(losses)}")
            has_projector = any(flag.name == "--mmproj" for flag in entry.flags)
            try:
                server.fill_slots(min(_PROMPT_TOKENS, served.context // served.slots // 2))
                if sees := _ask(server, "/props").get("modalities", {}).get("vision", has_projector):
                    _show_image(server)
            except (LookupError, TypeError, ValueError) as error:
                raise ExternalError("the server's replies are not those of llama-server") from error
            server.require_as_asked()
    busy = f" with all {served.slots} slots busy" if served.slots > 1 else ""
    image = ", and to an image" if sees else ""
    return f"The new entry started with {served.context:,} tokens of context a slot, and answered{busy}{image}."


def _ask(server: ServerSession, path: str, body: dict[str, Any] | None = None) -> Any:
    return server.call("GET" if body is None else "POST", path, body, _ANSWER_SECONDS).json()


def _show_image(server: ServerSession) -> None:
    row = bytes(column * 256 // _IMAGE_SIDE for column in range(_IMAGE_SIDE) for _ in "RGB")
    pixmap = b"P6 %d %d 255\n" % (_IMAGE_SIDE, _IMAGE_SIDE) + row * _IMAGE_SIDE
    url = f"data:image/x-portable-pixmap;base64,{base64.b64encode(pixmap).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Describe this image."}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": _ANSWER_TOKENS}
    try:
        _ask(server, "/v1/chat/completions", body)
    except ExternalError as error:
        raise ExternalError(f"given an image, {error.message}", detail=error.detail, fix=error.fix) from error
