"""Run ik_llama.cpp's server for a sweep."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import httpx2

from specdec.engines.llamacpp import ik_flags as flags
from specdec.engines.llamacpp.server import LlamaServer, ServerSession
from specdec.errors import ExternalError
from specdec.toolchain.llamacpp.binary import Binary
from specdec.tuning.protocol import Setting

_DROPPED_DRAFTING = re.compile(
    r".*(MTP will be disabled|[Rr]emoving (the )?MTP|speculative decoding (is )?not supported).*"
)


class IkServer(LlamaServer):
    name = "ik_llama.cpp"

    def __init__(self, binary: Binary, target: Path, user_flags: Sequence[str], context: int, slots: int = 1) -> None:
        super().__init__(binary, target, user_flags, context, slots)
        # Without it the model's own chat template is only approximated, and the thinking switch is ignored.
        if "--jinja" in binary.help and "--jinja" not in self.flags:
            self.flags = ["--jinja", *self.flags]

    def command(self, setting: Setting) -> list[str]:
        own = flags.setting_flags(setting, stages=flags.takes_stages(self.binary.help))
        return [str(self.binary.path), "-m", str(self.target), *self.flags, *own]

    def measuring_flags(self) -> list[str]:
        # This stops only the llama.log that it would write into the user's folder; its errors still reach us.
        return ["--log-disable", *super().measuring_flags()]

    def open_session(self, process: "subprocess.Popen[bytes]", client: httpx2.Client, log: Path) -> ServerSession:
        session = super().open_session(process, client, log)
        if dropped := _DROPPED_DRAFTING.search(log.read_text(encoding="utf-8", errors="replace")):
            raise ExternalError(
                "ik_llama.cpp did not draft as it was asked to",
                detail=dropped[0],
                fix="Update it, or use llama.cpp for this model.",
            )
        return session
