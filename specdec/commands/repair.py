"""repair: rewrite a drafter GGUF so that an engine loads it and runs it as it was trained."""

from pathlib import Path

from pydantic import BaseModel

from specdec.catalog import LLAMA_CPP, parse_engine
from specdec.checks.findings import Verification
from specdec.conversion.gguf.repair import repaired_gguf
from specdec.errors import InputError
from specdec.formats import dialects
from specdec.pairing.pairs import open_pair
from specdec.sources.reference import ModelName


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
    engine: str = LLAMA_CPP,
    self_contained: bool = False,
    output: str | Path | None = None,
    force: bool = False,
) -> Repaired:
    """Write a mended copy, with the same weights. Without `output`, it goes into specdec's cache."""
    chosen = parse_engine(engine)
    if chosen not in dialects.OF_ENGINE:
        raise InputError(f"{chosen} does not load GGUF files", fix=f"Use --for {' or '.join(dialects.OF_ENGINE)}.")
    pair = open_pair(drafter, target, source)
    if pair.drafter.format != "gguf":
        raise InputError(f"{pair.drafter.label} is not a GGUF", fix="Use specdec convert for a safetensors drafter.")
    if source is not None and pair.origin and not pair.origin.is_same:
        raise InputError(
            f"{pair.drafter.label} was not made from {pair.origin.name}",
            detail="Their sizes or weights differ, so its settings may not be the file's.",
            fix="If the repository has changed since, name the old revision: --source REPO@COMMIT.",
        )
    path, changes, verification = repaired_gguf(pair, chosen, output, self_contained=self_contained, force=force)
    return Repaired(
        output=str(path), engine=chosen, size_bytes=path.stat().st_size, changes=changes, verification=verification
    )
