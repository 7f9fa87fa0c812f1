"""Write a GGUF drafter again, in an engine's dialect and with its original's settings."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gguf import GGMLQuantizationType

from specdec import storage
from specdec.catalog import EngineName
from specdec.checks.findings import IncompatibleError, Pair, Verification
from specdec.checks.fixes import CONVERT_ANEW, NAME_SOURCE, is_repairable, only_in_original
from specdec.checks.loading import doubtful_pre_tokenizer
from specdec.conversion.gguf import output as gguf_output
from specdec.conversion.gguf import repair_metadata, tables
from specdec.conversion.gguf.metadata import default_causality, drafter_metadata
from specdec.conversion.gguf.tensors import converted, copied, rope_factors
from specdec.conversion.gguf.writer import write_drafter
from specdec.errors import InputError
from specdec.formats import dialects
from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter
from specdec.formats.gguf_values import Value, scalar
from specdec.formats.reader import read_drafter
from specdec.formats.tensor_layout import narrow_vectors
from specdec.pairing.pairs import verify_pair
from specdec.sources.source import LocalSource


def repaired_gguf(
    pair: Pair,
    engine: EngineName,
    output: str | Path | None = None,
    *,
    self_contained: bool = False,
    force: bool = False,
) -> tuple[Path, list[str], Verification]:
    """The file, what differs from the input, and the verdict on the file."""
    drafter, target, dialect = pair.drafter, pair.target, dialects.OF_ENGINE[engine]
    original = pair.origin.original if pair.origin else None
    whole = repair_metadata.mended(drafter, original)
    _require_repairable(replace(pair, drafter=whole), engine, has_original=original is not None)
    borrowed = tables.borrowed_tables(drafter, target) if self_contained else {}
    values = _metadata(pair, whole, original)
    changes = [*repair_metadata.describe_changes(drafter, values, dialect)]
    narrow = narrow_vectors(drafter)
    tensors = [
        converted(drafter.source, name, tensor, GGMLQuantizationType.F32)
        if name in narrow
        else copied(drafter.source, name, tensor)
        for name, tensor in sorted(drafter.tensors.items())
    ]
    if narrow:
        changes.append(f"{len(narrow)} vectors: widened to F32, with the same values")
    added = tables.table_tensors(drafter, target, borrowed, GGMLQuantizationType.Q8_0)
    changes += [f"tensor {tensor.name}: copied from the target" for tensor in added]
    if whole.rope.scaling == "llama3" and "rope_freqs.weight" not in drafter.tensors:
        added.append(rope_factors(whole))
        changes.append("tensor rope_freqs.weight: computed from the source's config")

    # The same on every machine, so a local input is pinned by its content.
    inputs = (drafter.source.identity(drafter.weight_files), keys.seal(values), changes, engine)
    provenance = {
        **drafter.provenance,
        **_provenance(pair, whole, original),
        "repaired": storage.short_digest(*inputs, target.identity, tables.fingerprint(target, borrowed)),
    }
    values |= {keys.PROVENANCE_PREFIX + key: scalar(value) for key, value in provenance.items()}

    def verify_file(file: Path) -> Verification:
        return verify_pair(replace(pair, drafter=read_drafter(LocalSource(file))), engine)

    def write(partial: Path) -> None:
        for name in drafter.weight_files:
            drafter.source.path(name)
        write_drafter(partial, values, [*tensors, *added], dialect)
        if not (check := verify_file(partial)).compatible:
            check.drafter = drafter.label
            # A second repair would not help, and the file that it names is about to go.
            check.findings = [replace(f, fix=CONVERT_ANEW) if is_repairable(f) else f for f in check.findings]
            raise IncompatibleError(check)

    name = f"{drafter.label.removesuffix('.gguf')}-repaired"
    path = gguf_output.produce(pair, name, output, lambda: provenance, write, force=force)
    return path, changes, verify_file(path)


def _require_repairable(pair: Pair, engine: EngineName, *, has_original: bool) -> None:
    drafter = pair.drafter
    verification = verify_pair(pair, engine)
    if any(finding.severity == "error" and not is_repairable(finding) for finding in verification.findings):
        verification.findings = [finding for finding in verification.findings if not is_repairable(finding)]
        raise IncompatibleError(verification)
    # The dialect only casts doubt on a rope base that is the file's own.
    if missing := only_in_original(replace(drafter, dialect=dialects.CURRENT.name) if has_original else drafter):
        raise InputError(
            f"{drafter.label} can't be repaired from what it and {'its source' if has_original else 'the target'} hold",
            detail=f"It lacks {'; '.join(missing)}.",
            fix="Name a source whose config.json has them." if has_original else NAME_SOURCE,
        )


def _metadata(pair: Pair, whole: Drafter, original: Drafter | None) -> dict[str, Value]:
    keeps_tokenizer = whole.vocabulary is not None and keys.has_whole_tokenizer(whole.gguf_values)
    keeps_tokenizer &= not doubtful_pre_tokenizer(whole, pair.target)
    kept = repair_metadata.kept_values(whole, keeps_tokenizer=keeps_tokenizer)
    tokenizer: Mapping[str, Value] = {} if keeps_tokenizer else gguf_output.target_tokenizer(pair.target)
    fresh = drafter_metadata(whole, pair.target, tokenizer=tokenizer, causal=default_causality(whole))
    fresh = repair_metadata.written_values(whole, fresh)
    values = {**fresh, **kept, **{key: value for key, value in fresh.items() if not key.startswith("general.")}}
    is_confirmed = not original.unsupported if original else whole.is_sealed
    return values | ({keys.SEAL: scalar(keys.seal(values))} if is_confirmed else {})


def _provenance(pair: Pair, whole: Drafter, original: Drafter | None) -> dict[str, int | str]:
    facts = {
        "drafter": original.source.reference if original and original.source.repo else None,
        "trained_for": pair.trained_for,
        "target_depth": whole.target_depth,
    }
    return {key: value for key, value in facts.items() if value is not None}
