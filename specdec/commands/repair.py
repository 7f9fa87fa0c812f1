"""repair: rewrite a drafter GGUF so that an engine loads it and runs it as it was trained."""

from pathlib import Path

from pydantic import BaseModel

from specdec.checks.findings import Verification, parse_engine
from specdec.conversion.gguf.repair import repaired_gguf
from specdec.errors import InputError
from specdec.formats import dialects
from specdec.pairing.pairs import ModelName, open_models


class Repaired(BaseModel):
    output: str
    engine: str
    size_bytes: int
    changes: list[str]
    verification: Verification  # of the output


def repair(
    drafter: ModelName,
    target: ModelName | None = None,
    *,
    source: ModelName | None = None,
    engine: str = "llama.cpp",
    self_contained: bool = False,
    output: str | Path | None = None,
    force: bool = False,
) -> Repaired:
    """Write a mended copy, with the same weights. Without `output`, it goes into specdec's cache."""
    chosen = parse_engine(engine)
    if chosen not in dialects.OF_ENGINE:
        raise InputError(f"{chosen} does not load GGUF files", fix="Use --for llama.cpp or --for ik.")
    models = open_models(drafter, target, source)
    if models.drafter.format != "gguf":
        raise InputError(f"{models.drafter.label} is not a GGUF", fix="Use specdec convert for a safetensors drafter.")
    if source is not None and models.origin and not models.origin.is_same:
        raise InputError(
            f"{models.drafter.label} was not made from {models.origin.name}",
            detail="Their sizes or weights differ, so its settings may not be the file's.",
            fix="If the repository has changed since, name the old revision: --source REPO@COMMIT.",
        )
    path, changes, verification = repaired_gguf(models, chosen, output, self_contained=self_contained, force=force)
    return Repaired(
        output=str(path), engine=chosen, size_bytes=path.stat().st_size, changes=changes, verification=verification
    )
