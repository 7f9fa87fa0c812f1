"""Make a verified pair's drafter GGUF, or find the one already made."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gguf import GGMLQuantizationType

from specdec import progress, storage
from specdec.catalog import LLAMA_CPP, EngineName
from specdec.checks.findings import Pair
from specdec.checks.fixes import repair_fix
from specdec.conversion.gguf import output as gguf_output
from specdec.conversion.gguf import tables
from specdec.conversion.gguf.head import Head
from specdec.conversion.gguf.metadata import default_causality, drafter_metadata
from specdec.conversion.gguf.quants import DEFAULT_QUANT, DIRECT_QUANTS
from specdec.conversion.gguf.tensors import copied, output_tensors, own_rows, token_map
from specdec.conversion.gguf.writer import correct_value, write_drafter
from specdec.errors import InputError, RefusedError
from specdec.formats import dialects
from specdec.formats import gguf_keys as keys
from specdec.formats.description import Drafter, Tensor
from specdec.formats.gguf_header import read_gguf
from specdec.formats.gguf_values import scalar
from specdec.formats.tensor_layout import borrows_tables
from specdec.sources.source import LocalSource
from specdec.toolchain.llamacpp import tools

# Raise it when the same input must give other bytes, so that cached files are made anew.
_CONVERTER_REVISION = 2
_UNHASHED = "content:" + storage.short_digest()
_OF_THE_FILE = ("general.alignment", "split.")


@dataclass(frozen=True)
class GgufOptions:
    quant: str = DEFAULT_QUANT
    causal: bool | None = None
    server: str | Path | None = None
    consent: progress.Consent = False
    self_contained: bool = False  # with the target's embeddings and head
    engine: EngineName = LLAMA_CPP  # whose dialect is written
    head: Head | None = None  # None: not cut


def write_gguf_drafter(
    pair: Pair, options: GgufOptions, output: str | Path | None = None, *, force: bool = False
) -> Path:
    drafter, head = pair.drafter, options.head
    if drafter.format == "gguf" and head:
        return _cut_gguf(pair, head, output, self_contained=options.self_contained, force=force)
    if drafter.format != "safetensors":
        raise InputError(
            f"{drafter.label} is converted already",
            fix="Use it as it is, mend it with specdec repair, or name the original safetensors drafter.",
        )
    causal = _causality(drafter, options)
    # A mask embedding of its own has no place but in a copy of the table.
    needs_tables = options.self_contained or drafter.mask_embedding
    borrowed = tables.borrowed_tables(drafter, pair.target, head_only=not needs_tables) if needs_tables or head else {}
    facts = _provenance(pair, options, causal, borrowed)
    name = f"{drafter.label}-{options.quant.upper()}" + (f"-{len(head.ids)}rows" if head else "")
    # Hashing a local drafter takes as long as copying it, so it is done meanwhile and filled in afterwards.
    with ThreadPoolExecutor(1) as pool:
        identity = pool.submit(drafter.source.identity, drafter.files)

        def write(partial: Path) -> None:
            early = identity.result() if drafter.source.repo else _UNHASHED
            _write(pair, options, causal, borrowed, {"drafter": early, **facts}, partial)
            correct_value(partial, f"{keys.PROVENANCE_PREFIX}drafter", scalar(early), scalar(identity.result()))

        return gguf_output.produce(
            pair, name, output, lambda: {"drafter": identity.result(), **facts}, write, force=force
        )


def require_splittable(pair: Pair, split_mode: str | None, *, self_contained: bool = False) -> None:
    """Refuse a split by tensor that would crash llama-server. `self_contained`: the drafter is yet to be made so."""
    drafter = pair.drafter
    gets_tables = drafter.format != "gguf" and (self_contained or drafter.mask_embedding)
    if split_mode != "tensor" or gets_tables or not borrows_tables(drafter):
        return
    fix = (
        repair_fix(Pair(drafter, pair.target), "--self-contained")
        if drafter.format == "gguf"
        else "Make it with specdec convert --self-contained."
    )
    raise RefusedError(
        f"{drafter.label} would crash llama-server when the target is split by tensor",
        detail="It borrows the target's embeddings and output head, which that split spreads over the GPUs.",
        fix=f"{fix}\nThen put it on one GPU (-devd CUDA0). Or split by layer.",
    )


def _write(
    pair: Pair,
    options: GgufOptions,
    causal: bool | None,
    borrowed: Mapping[str, Tensor],
    provenance: gguf_output.Provenance,
    path: Path,
) -> None:
    drafter, target, dialect = pair.drafter, pair.target, dialects.OF_ENGINE[options.engine]
    values = drafter_metadata(drafter, target, tokenizer=gguf_output.target_tokenizer(target), causal=causal)
    values |= {keys.PROVENANCE_PREFIX + key: scalar(value) for key, value in provenance.items()}
    values[keys.SEAL] = scalar(keys.seal(values))
    table_type = GGMLQuantizationType[options.quant.upper() if options.quant in DIRECT_QUANTS else "Q8_0"]
    ids = options.head.ids if options.head else None
    added = tables.table_tensors(drafter, target, borrowed, table_type, ids) + ([token_map(ids)] if ids else [])

    def write_as(quant: str, file: Path, *, is_final: bool) -> None:
        for name in drafter.weight_files:
            drafter.source.path(name)
        tensors = output_tensors(drafter, GGMLQuantizationType[quant.upper()], ids) + (added if is_final else [])
        typed = values | {"general.file_type": scalar(DIRECT_QUANTS[quant])}
        write_drafter(file, typed, tensors, dialect if is_final else dialects.CURRENT)

    if options.quant in DIRECT_QUANTS:
        write_as(options.quant, path, is_final=True)
        return

    # The quantiser is llama.cpp's, so it gets that dialect, and no tables that are quantised already.
    quantiser = tools.find_quantiser(options.server, options.consent)
    unquantised, quantised = path.with_suffix(".unquantised"), path.with_suffix(".quantised")
    try:
        is_bf16 = all(tensor.dtype in ("BF16", "I64") for tensor in drafter.tensors.values())
        write_as("bf16" if is_bf16 else "f32", unquantised, is_final=False)
        tools.quantise(quantiser, unquantised, quantised, options.quant)
        source = LocalSource(quantised)
        header = read_gguf(source)
        write_drafter(
            path, header.values, [*(copied(source, *item) for item in header.tensors.items()), *added], dialect
        )
    finally:
        storage.remove(unquantised)
        storage.remove(quantised)


def _causality(drafter: Drafter, options: GgufOptions) -> bool | None:
    if options.engine != LLAMA_CPP:
        if options.causal is not None:
            progress.warn("ik_llama.cpp makes exactly the sliding layers causal, whatever --causal says.")
        return None
    if options.causal is not None:
        return options.causal
    if len(set(drafter.causal_layers)) > 1:
        progress.note(
            "The drafter mixes causal and non-causal layers, and llama.cpp has one setting for all: "
            "the file is marked causal. Compare with --no-causal."
        )
    return default_causality(drafter)


def _provenance(
    pair: Pair, options: GgufOptions, causal: bool | None, borrowed: Mapping[str, Tensor]
) -> dict[str, int | str]:
    drafter = pair.drafter
    facts = {
        "converter": _CONVERTER_REVISION,
        "target": pair.target.identity,
        "options": f"quant={options.quant} causal={causal} engine={options.engine}".lower(),
        "tables": tables.fingerprint(pair.target, borrowed) if borrowed else None,
        "trained_for": pair.trained_for,
        "target_depth": drafter.target_depth,
        "rows": storage.short_digest(options.head.ids) if options.head else None,
    }
    return {key: value for key, value in facts.items() if isinstance(value, int | str)}


def _cut_gguf(
    pair: Pair, head: Head, output: str | Path | None = None, *, self_contained: bool = False, force: bool = False
) -> Path:
    """Cut the head of a drafter that is a GGUF already. Every other tensor is copied."""
    drafter, target = pair.drafter, pair.target
    borrowed = tables.borrowed_tables(drafter, target, head_only=not self_contained)
    inputs = (drafter.source.identity(drafter.weight_files), [*borrowed], tables.fingerprint(target, borrowed))
    added = {"rows": storage.short_digest(head.ids), "cut": storage.short_digest(*inputs)}
    values = {key: value for key, value in drafter.gguf_values.items() if not key.startswith(_OF_THE_FILE)}
    values |= {keys.PROVENANCE_PREFIX + key: scalar(value) for key, value in added.items()}

    def write(partial: Path) -> None:
        for name in drafter.weight_files:
            drafter.source.path(name)
        rows = own_rows(drafter, head.ids)
        own = [copied(drafter.source, n, t, rows.get(n)) for n, t in sorted(drafter.tensors.items()) if n != "d2t"]
        taken = tables.table_tensors(drafter, target, borrowed, GGMLQuantizationType.Q8_0, head.ids)
        write_drafter(partial, values, [*own, *taken, token_map(head.ids)], dialects.CURRENT)

    name = f"{drafter.label.removesuffix('.gguf')}-{len(head.ids)}rows"
    return gguf_output.produce(pair, name, output, lambda: {**drafter.provenance, **added}, write, force=force)
