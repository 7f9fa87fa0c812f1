"""How to ask llama-server for one round. It cuts a draft to the answer's room, less two tokens."""

import re
from collections.abc import Iterable
from dataclasses import replace

from specdec.catalog import P_MIN
from specdec.engines.llamacpp.flags import SYNTHETIC_LENGTH, SYNTHETIC_RATES
from specdec.engines.protocol import Setting
from specdec.toolchain.llamacpp.binary import Binary
from specdec.toolchain.llamacpp.flags import flag_name
from specdec.workload.requests import Request

_SHORTENS_DRAFTS = re.compile(rf"--.*({P_MIN}|n-min)|{SYNTHETIC_LENGTH}")


class LlamaRounds:
    def accepting_all(self, setting: Setting) -> Setting:
        rates = {SYNTHETIC_RATES.removeprefix("--"): ",".join("1" * setting.n_max)}
        return replace(setting, options={**setting.options, **rates}) if setting.n_max else setting

    def one_round(self, request: Request, length: int) -> Request:
        return replace(request, max_tokens=length + 2, extras={"cache_prompt": True, "ignore_eos": True})


def single_rounds(server: Binary, flags: Iterable[str]) -> LlamaRounds | None:
    """None where the build, or one of the sweep's flags, does not allow it."""
    is_possible = SYNTHETIC_RATES in server.help and not any(_SHORTENS_DRAFTS.fullmatch(flag_name(w)) for w in flags)
    return LlamaRounds() if is_possible else None
