"""adapt: teach a drafter one user's work, or move it to another model of its family."""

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
    prompts: str | Path | Sequence[Any] | None = None,
    output: str | Path,
    trained_for: ModelName | None = None,
    n_max: int | None = None,
    source: ModelName | None = None,
    server: str | Path | None = None,
    force: bool = False,
    yes: progress.Consent = False,
    **given: Unpack[AdaptKeywords],
) -> Adapted:
    """Fine-tune a drafter on the answers of a target GGUF, measure it on held-out prompts, and write it to `output`.

    A drafter of another model of the family is first moved to the target, and then needs no prompts.
    The arguments are the command's flags. The same call goes on from where an interrupted one stopped.
    """
    if not output:
        raise InputError("adapt needs an output folder", fix="Give -o FOLDER.")
    options = parse_options(prompts=prompts or None, server=server, **given)
    folder = storage.user_path(output).absolute()
    return adapt_drafter(open_pair(drafter, target, source), trained_for, options, n_max, folder, yes, force=force)
