"""adapt: teach a drafter one target and one user's work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specdec import progress, storage
from specdec.adaptation.result import Adapted
from specdec.adaptation.start import adapt_drafter
from specdec.engines.options import parse_options
from specdec.errors import InputError
from specdec.pairing.pairs import open_pair
from specdec.sources.reference import ModelName


def adapt(
    drafter: ModelName,
    target: ModelName,
    *,
    prompts: str | Path | Sequence[Any],
    output: str | Path,
    budget: str | float | None = None,
    n_max: int | None = None,
    source: ModelName | None = None,
    system: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    top_k: int | None = None,
    min_p: float | None = None,
    thinking: bool | None = None,
    server: str | Path | None = None,
    engine_flags: Sequence[str] | None = None,
    force: bool = False,
    yes: progress.Consent = False,
) -> Adapted:
    """Fine-tune a drafter on the answers of a target GGUF, measure it on held-out prompts, and write it to `output`.

    The arguments are the command's flags. The same call goes on from where an interrupted one stopped.
    """
    if not prompts or not output:
        raise InputError("adapt needs your prompts and an output folder", fix="Give --prompts FILE and -o FOLDER.")
    sampling = {"temperature": temperature, "top_p": top_p, "top_k": top_k, "min_p": min_p, "thinking": thinking}
    asking = {"prompts": prompts, "system": system, "max_tokens": max_tokens, **sampling}
    options = parse_options(**asking, budget=budget, server=server, engine_flags=engine_flags)
    folder = storage.user_path(output).absolute()
    return adapt_drafter(open_pair(drafter, target, source), options, n_max, folder, yes, force=force)
