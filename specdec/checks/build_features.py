"""What a drafter may need of llama.cpp that its early builds with DFlash lack."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from specdec.checks.findings import Finding, Pair, Severity


@dataclass(frozen=True)
class Feature:
    label: str
    is_needed: Callable[[Pair], object]
    stops_loading: bool = False  # else a build without it runs the drafter wrongly, and says nothing
    sign: bytes | None = None  # text that only programs with it hold
    # Of the builds between these two, the number tells nothing.
    last_without: int = 10454
    first_with: int = 11312


def _has_tensor(name: str) -> Callable[[Pair], bool]:
    return lambda pair: name in pair.drafter.tensors


def _has_scale(pair: Pair) -> bool:
    drafter = pair.drafter
    scales = (drafter.embedding_scale or pair.target.embedding_scale, drafter.logit_scale, drafter.value_scale)
    return bool(drafter.logit_softcap) or any(scale not in (None, 1) for scale in scales)


DFLASH2, CUT_HEAD, OWN_HEAD, CAUSAL = "dflash2", "cut-head", "own-head", "causal"
FEATURES = {
    DFLASH2: Feature(
        "DFlash2",
        lambda pair: pair.drafter.method == DFLASH2,
        stops_loading=True,
        sign=b"selector_hidden",
        last_without=10630,
        first_with=10660,
    ),
    CUT_HEAD: Feature("a cut head", _has_tensor("d2t"), stops_loading=True, sign=b"DFlash using d2t"),
    OWN_HEAD: Feature(
        "an output head of its own",
        lambda pair: "output.weight" in pair.drafter.tensors and "d2t" not in pair.drafter.tensors,
        stops_loading=True,
        sign=b"DFlash using d2t",
    ),
    "post-norms": Feature("Gemma-style layers", _has_tensor("blk.0.post_ffw_norm.weight"), stops_loading=True),
    "rope-factors": Feature(
        "llama3 rope scaling",
        lambda pair: pair.drafter.rope.scaling == "llama3" or "rope_freqs.weight" in pair.drafter.tensors,
        stops_loading=True,
    ),
    CAUSAL: Feature("causal attention", lambda pair: any(pair.drafter.causal_layers), sign=b"dflash.attention.causal"),
    "after-anchor": Feature(
        "DSpark drafting from after the anchor",
        lambda pair: pair.drafter.method == "dspark" and not pair.drafter.samples_from_anchor,
        sign=b"dflash.sample_from_anchor",
    ),
    "activation": Feature(
        "non-SiLU activation", lambda pair: pair.drafter.activation != "silu", sign=b"DFlash hidden activation"
    ),
    "scales": Feature("scaled embeddings, values or logits", _has_scale),
    "mrope": Feature("M-RoPE positions", lambda pair: pair.target.uses_mrope),
}


def needed_by(pair: Pair) -> set[str]:
    return {name for name, feature in FEATURES.items() if feature.is_needed(pair)}


def shortfalls(build: str, has: Mapping[str, bool | None], needs: Collection[str]) -> Iterator[Finding]:
    """What the named `build` lacks of the `needs`, or may lack. It is taken to have what `has` does not mention."""
    lacking = [FEATURES[name] for name in has if name in needs and has[name] is False]
    refused = [feature for feature in lacking if feature.stops_loading]
    ignored = [feature for feature in lacking if not feature.stops_loading]
    unknown = [FEATURES[name] for name in has if name in needs and has[name] is None]
    if refused:
        yield _finding("error", f"{build} is too old to load a drafter with", refused)
    if ignored:
        yield _finding("warning", f"{build} is too old, and would draft worse: it ignores the drafter's", ignored)
    if unknown:
        yield _finding("unchecked", f"specdec can't tell whether {build} is new enough for", unknown)


def _finding(severity: Severity, opening: str, features: list[Feature]) -> Finding:
    least = max(feature.first_with for feature in features)
    message = f"{opening} {'; '.join(feature.label for feature in features)}."
    fix = f"Use llama.cpp b{least} or later. `specdec engine install --prebuilt` gets one to name with --server."
    return Finding("engine", severity, message, fix)
