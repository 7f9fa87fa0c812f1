"""See an entry serve before it is written: with all its slots busy, and with an image if it has a projector."""

import base64
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2

from specdec import processes
from specdec.engines.kept_logs import kept_log
from specdec.engines.llamacpp.server import ServerSession, free_port
from specdec.errors import ExternalError
from specdec.exports.isolation import isolated
from specdec.exports.launch import Launch
from specdec.toolchain.llamacpp.binary import clean_environment

_LOOPBACK = "127.0.0.1"
_ANSWER_SECONDS = 1800
_PROMPT_TOKENS, _ANSWER_TOKENS = 512, 32  # a prompt fills the usual batch, which is when a GPU needs the most memory
_TEXT = "The ferry leaves at nine, stops at both islands and is back by noon. " * 64  # n-grams draft from it too
_IMAGE_SIDE = 448


def prove(launch: Launch, router: Sequence[str]) -> str:
    """Says what the entry answered, or raises why it did not. `router` is the program, if the entry names none."""
    with isolated(launch) as private, _serving(private, router) as server:
        properties = server.ask("/props")
        slots = properties["total_slots"]
        server.fill_slots(slots, properties["default_generation_settings"]["n_ctx"])
        has_projector = any(flag.name == "--mmproj" for flag in launch.flags)
        if sees := properties.get("modalities", {}).get("vision", has_projector):
            server.show_image()
        server.require_as_asked()
    busy = f" with all {slots} slots busy" if slots > 1 else ""
    return f"The new entry started, and answered{busy}{', and to an image' if sees else ''}."


class _Session(ServerSession):
    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        return self._call("GET" if body is None else "POST", path, body, _ANSWER_SECONDS).json()

    def fill_slots(self, slots: int, context: int) -> None:
        share = context // slots  # they may have one cache in common
        prompt = self.ask("/tokenize", {"content": _TEXT})["tokens"][: min(_PROMPT_TOKENS, share // 2)]
        # The prompts of one request are queued together, so no slot can finish before the last has started.
        request = {"prompt": [prompt] * slots, "n_predict": min(_ANSWER_TOKENS, share // 4), "cache_prompt": False}
        reply = self.ask("/completion", request)
        answers = reply if isinstance(reply, list) else reply.get("results", [reply])
        if (busy := len({answer["id_slot"] for answer in answers if answer["tokens_predicted"]})) < slots:
            raise ExternalError(f"only {busy} of llama-server's {slots} slots answered")

    def show_image(self) -> None:
        row = bytes(column * 256 // _IMAGE_SIDE for column in range(_IMAGE_SIDE) for _ in "RGB")
        pixmap = b"P6 %d %d 255\n" % (_IMAGE_SIDE, _IMAGE_SIDE) + row * _IMAGE_SIDE
        url = f"data:image/x-portable-pixmap;base64,{base64.b64encode(pixmap).decode()}"
        content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Describe this image."}]
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": _ANSWER_TOKENS}
        try:
            self.ask("/v1/chat/completions", body)
        except ExternalError as error:
            raise ExternalError(f"given an image, {error.message}", detail=error.detail, fix=error.fix) from error


@contextmanager
def _serving(launch: Launch, router: Sequence[str]) -> Iterator[_Session]:
    port, key = free_port(), secrets.token_hex(16)
    client = httpx2.Client(
        base_url=f"http://{_LOOPBACK}:{port}",
        headers={"Authorization": f"Bearer {key}"},
        limits=httpx2.Limits(max_connections=None),
        trust_env=False,
    )
    with tempfile.TemporaryDirectory() as folder, kept_log("the new entry") as log:
        key_file = Path(folder, "key")
        key_file.write_text(key)
        command = [*(launch.program or router), *(word for flag in launch.flags for word in flag.words)]
        command += ["--host", _LOOPBACK, "--port", str(port), "--api-key-file", str(key_file)]
        environment = clean_environment() | dict(launch.environment)
        with client, log.open("ab") as output, processes.spawned(command, stdout=output, env=environment) as process:
            try:
                yield _Session(process, client, log)
            except (LookupError, TypeError, ValueError) as error:
                raise ExternalError("the server's replies are not those of llama-server") from error
