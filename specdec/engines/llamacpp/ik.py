"""Run ik_llama.cpp's server for a sweep."""

import re
from collections.abc import Collection
from typing import Any

from specdec.catalog import DFLASH, DRAFT_MODEL, IK, MTP, P_MIN, STREAM_BATCH, STREAM_VARIABLE
from specdec.engines.adapter import refuse_ngram_kinds
from specdec.engines.llamacpp import flags
from specdec.engines.llamacpp.server import LlamaServer
from specdec.engines.llamacpp.session import ServerSession
from specdec.engines.options import SweepOptions
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError, InputError
from specdec.toolchain.llamacpp.drafting import IK_STAGE_KEYS, ik_flags

_DROPPED_DRAFTING = re.compile(
    r".*(MTP will be disabled|[Rr]emoving (the )?MTP|speculative decoding (is )?not supported).*"
)
_RESERVED = {
    "Use --methods and --n-max.": "-mtp --multi-token-prediction --spec-stage --spec-autotune --spec-ngram-size-m"
}


def check_ik(options: SweepOptions, families: Collection[str]) -> None:
    refuse_ngram_kinds(options, IK)
    if options.concurrency > 1 and (MTP in families or DFLASH in families):
        raise InputError(f"{IK} drafts with MTP or DFlash for one request at a time", fix="Leave out --concurrency.")
    flags.check_user_flags((*options.engine_flags, *(f"--{key}" for key in options.vary)), _RESERVED)
    if STREAM_BATCH in options.vary:
        raise InputError(f"{IK} does not read {STREAM_VARIABLE}", fix=f"Leave out --vary {STREAM_BATCH}.")
    if P_MIN in options.vary and not (MTP in families or DRAFT_MODEL in families):
        raise InputError(f"{IK} uses p-min only for MTP and draft models", fix="Leave out --vary p-min.")


class _IkSession(ServerSession):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if dropped := _DROPPED_DRAFTING.search(self.read_log()):
            raise ExternalError(
                "ik_llama.cpp did not draft as it was asked to",
                detail=dropped[0],
                fix="Update it, or use llama.cpp for this model.",
            )


class IkServer(LlamaServer):
    name = IK
    session_type = _IkSession

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Without it the model's own chat template is only approximated, and the thinking switch is ignored.
        if "--jinja" in self.binary.help and "--jinja" not in self.flags and not self.entry:
            self.flags = ["--jinja", *self.flags]

    def flags_for(self, setting: Setting) -> list[str]:
        stage = {IK_STAGE_KEYS[key]: value for key, value in setting.options.items() if key in IK_STAGE_KEYS}
        others = {key: value for key, value in setting.options.items() if key not in IK_STAGE_KEYS}
        packed = "--spec-type SPEC" in self.binary.help
        own = ik_flags(setting.method, setting.n_max, setting.drafter, stage, packed=packed) if setting.n_max else []
        return flags.with_options([*self.flags, *own], others, self.binary.help)

    def measuring_flags(self) -> list[str]:
        # This stops only the llama.log that it would write into the user's folder; its errors still reach us.
        return ["--log-disable", *super().measuring_flags()]
