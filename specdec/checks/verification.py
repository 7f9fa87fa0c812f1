"""Run every check on a pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from specdec.catalog import EngineName
from specdec.checks import (
    against_source,
    exllama,
    fit,
    gguf_engines,
    loading,
    structure,
    support,
)
from specdec.checks.findings import Finding, Pair, Verification

Check = Callable[[Pair], Iterator[Finding]]

CHECKS: tuple[Check, ...] = (
    structure.formats,
    structure.whole_files,
    structure.target_weights,
    fit.hidden_size,
    fit.depth,
    fit.layer_ids,
    fit.vocabulary,
    fit.mask_token,
    structure.block_size,
    structure.settings,
    structure.projection,
    structure.tensors,
    structure.token_map,
    structure.weights,
    structure.unknown_settings,
    structure.guessed_layer_ids,
    structure.unswitched_window,
)
_GGUF_CHECKS: tuple[Check, ...] = (
    gguf_engines.server,
    gguf_engines.dialect,
    gguf_engines.features,
    structure.window_pattern,
    structure.rotated_size,
    against_source.origin,
    against_source.settings,
    against_source.lost_parts,
    against_source.rope_order,
    loading.pre_tokenizer,
    against_source.causality,
)
ENGINE_CHECKS: dict[EngineName, tuple[Check, ...]] = {
    "llama.cpp": (
        *_GGUF_CHECKS,
        structure.context_rope_base,
        loading.header,
        loading.vectors,
        gguf_engines.target_states,
        gguf_engines.mrope_sections,
        gguf_engines.embedding_scale,
    ),
    "ik_llama.cpp": _GGUF_CHECKS,
    "exllamav3": (structure.context_rope_base, exllama.features, exllama.sizes, exllama.tap_shift),
}
_VERDICTS = ("matched", "not ruled out", "incompatible")


def check_pair(pair: Pair) -> Verification:
    engine_checks = () if any(structure.formats(pair)) else ENGINE_CHECKS[pair.engine]
    findings = [finding for check in (*CHECKS, *engine_checks) for finding in check(pair)]
    result = Verification(
        drafter=pair.drafter.label,
        target=pair.target.label,
        verdict="matched",
        findings=findings,
        engine=pair.engine,
        dialect=pair.drafter.dialect,
        loads_in=support.engines_of(pair.drafter),
    )
    if not result.compatible:
        result.verdict = "incompatible"
    elif not pair.is_named_target:
        result.verdict = "not ruled out"
        result.findings.append(fit.unconfirmed(pair))
    elif not result.complete:
        result.verdict = "not ruled out"
    return result


def combine(results: Sequence[Verification]) -> Verification:
    """One answer for several files: it is as bad as the worst, and each finding names its file."""
    drafters, targets = (
        {getattr(result, role): None for result in results if getattr(result, role)} for role in ("drafter", "target")
    )

    def file_of(result: Verification) -> str:
        return " for ".join(
            name for name, every in ((result.drafter, drafters), (result.target, targets)) if len(every) > 1
        )

    return Verification(
        drafter=", ".join(drafters),
        target=", ".join(targets),
        verdict=max((result.verdict for result in results), key=_VERDICTS.index),
        findings=[replace(f, message=f"{file_of(result)}: {f.message}") for result in results for f in result.findings],
        files=list(results),
    )
