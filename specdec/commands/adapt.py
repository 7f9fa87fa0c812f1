"""adapt: teach a drafter one target and one user's work."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from specdec import progress, storage
from specdec.adaptation.result import Adapted
from specdec.adaptation.start import adapt_drafter
from specdec.engines.options import parse_options
from specdec.errors import InputError
from specdec.keywords import AdaptKeywords, takes
from specdec.pairing.pairs import open_pair
from specdec.sources.reference import ModelName


@takes(AdaptKeywords)
def adapt(
    drafter: ModelName,
    target: ModelName,
    *,
    prompts: str | Path | Sequence[Any],
    output: str | Path,
    n_max: int | None = None,
    source: ModelName | None = None,
    server: str | Path | None = None,
    force: bool = False,
    yes: progress.Consent = False,
    **given: Unpack[AdaptKeywords],
) -> Adapted:
    """Fine-tune a drafter on the answers of a target GGUF, measure it on held-out prompts, and write it to `output`.

    The arguments are the command's flags. The same call goes on from where an interrupted one stopped.
    """
    if not prompts or not output:
        raise InputError("adapt needs your prompts and an output folder", fix="Give --prompts FILE and -o FOLDER.")
    options = parse_options(prompts=prompts, server=server, **given)
    folder = storage.user_path(output).absolute()
    return adapt_drafter(open_pair(drafter, target, source), options, n_max, folder, yes, force=force)
