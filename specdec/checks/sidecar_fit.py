"""Does an MTP head, a Gemma assistant or an EAGLE-3 drafter fit this target?"""

from collections.abc import Iterator

from specdec.catalog import IK
from specdec.checks import fit, gguf_engines, structure, value_ranges
from specdec.checks.findings import Finding, Severity, SidecarPair, Verification
from specdec.checks.fixes import GET_AGAIN, MEASURE
from specdec.formats import hidden_states, loader_keys, sidecars
from specdec.formats.description import Sidecar, SidecarKind
from specdec.formats.tensor_layout import EMBEDDINGS, HEAD

_EAGLE3_LAYERS = 3


def check_sidecar(pair: SidecarPair) -> Verification:
    """It is never `matched`: such a file names no target, and its layers are of too many kinds to know."""
    of_the_file = (structure.formats, structure.whole_files, _settings, _tensors, structure.weights)
    of_the_pair = (_width, _architecture, _layers, _caches, _vocabulary, _engine)
    findings = [finding for check in (*of_the_file, *of_the_pair) for finding in check(pair)]
    is_refused = any(finding.severity == "error" for finding in findings)
    if not is_refused:
        message = f"specdec checked that the {pair.drafter.kind} fits {pair.target.label}, but not each of its layers."
        findings.append(Finding("tensors", "unchecked", message, MEASURE))
    return Verification(
        drafter=pair.drafter.label,
        target=pair.target.label,
        verdict="incompatible" if is_refused else "not ruled out",
        findings=findings,
        engine=pair.engine,
    )


def _other_model(pair: SidecarPair, check: str, reason: str) -> Finding:
    message = f"The {pair.drafter.kind} was made for another model: {reason}."
    return Finding(check, "error", message, _own_drafters(pair))


def _own_drafters(pair: SidecarPair) -> str:
    return f"Use a drafter made for {pair.target.label}: specdec fetch --target lists them."


def _width(pair: SidecarPair) -> Iterator[Finding]:
    drafter, target = pair.drafter, pair.target
    borrows = drafter.kind == SidecarKind.EAGLE3 and not {EMBEDDINGS, HEAD} <= drafter.tensors.keys()
    for size in {drafter.state_size, drafter.hidden_size if borrows else drafter.state_size} - {target.hidden_size}:
        reason = f"it reads vectors of size {size}; {target.label} has {target.hidden_size}"
        yield _other_model(pair, "hidden-size", reason)


def _architecture(pair: SidecarPair) -> Iterator[Finding]:
    drafter, found = pair.drafter, hidden_states.gguf_architecture(pair.target)
    if found is None:
        message = f"specdec can't tell which of llama.cpp's architectures a {pair.target.architecture} is."
        yield Finding("architecture", "unchecked", message, "Name a GGUF of the model as the target.")
        return
    wanted = {SidecarKind.HEAD: drafter.architecture, SidecarKind.ASSISTANT: sidecars.GEMMA_ARCHITECTURE}
    runnable = sidecars.SEPARATE_HEADS if drafter.kind == SidecarKind.HEAD else hidden_states.EXPOSED
    if wanted.get(drafter.kind, found) != found:
        yield _other_model(pair, "architecture", f"a {wanted[drafter.kind]}, and {pair.target.label} is a {found}")
    elif found not in runnable:
        severity: Severity = "error" if pair.is_for_pinned_build else "warning"
        message = f"The llama.cpp that specdec builds runs no separate {drafter.kind} for a {found}."
        yield Finding("architecture", severity, message, "A newer llama.cpp may: name one with --server.")


def _layers(pair: SidecarPair) -> Iterator[Finding]:
    drafter, target = pair.drafter, pair.target
    ids = drafter.target_layer_ids
    if drafter.target_depth not in (None, target.depth):  # it reads only the last state, so it still runs
        message = (
            f"The {drafter.kind} comes from a model of {drafter.target_depth} layers; {target.label} has "
            f"{target.depth}, so it will probably accept little."
        )
        yield Finding("depth", "warning", message, MEASURE)
    if drafter.kind == SidecarKind.EAGLE3 and len(ids) != _EAGLE3_LAYERS:
        message = f"The {drafter.kind} lists {len(ids)} of the target's layers, and llama.cpp needs {_EAGLE3_LAYERS}."
        yield Finding("layer-ids", "error", message, GET_AGAIN)
    elif outside := [layer for layer in ids if not -1 <= layer < target.depth]:
        reason = f"it reads layer {outside[0]}; {target.label} has layers 0 to {target.depth - 1}"
        yield _other_model(pair, "layer-ids", reason)


def _caches(pair: SidecarPair) -> Iterator[Finding]:
    for kind, own in pair.drafter.shared_caches.items():
        if (found := pair.target.shared_caches.get(kind, own)) != own:
            reason = (
                f"it reads a {kind}-attention cache of {own[0]} heads of size {own[1]}; "
                f"{pair.target.label} has {found[0]} of size {found[1]}"
            )
            yield _other_model(pair, "shared-cache", reason)


def _vocabulary(pair: SidecarPair) -> Iterator[Finding]:
    drafter, target = pair.drafter, pair.target
    if drafter.vocab_size != target.vocab_size:
        reason = f"it has a vocabulary of {drafter.vocab_size} tokens; {target.label} has {target.vocab_size}"
        yield _other_model(pair, "vocabulary", reason)
    elif drafter.vocabulary and target.vocabulary:
        yield from fit.compare_tokens(drafter.vocabulary, target.vocabulary, _own_drafters(pair))
    else:
        yield fit.no_tokenizer(target)


def _settings(pair: SidecarPair) -> Iterator[Finding]:
    drafter = pair.drafter
    for check, setting in value_ranges.impossible_basics(drafter.norm_epsilon, drafter.rope_base):
        message = f"The {drafter.kind} has {setting}: the engine would abort, or draft nonsense."
        yield Finding(check, "error", message, GET_AGAIN)
    for fault in loader_keys.tokenizer_faults(drafter.tokenizer_values or {}):
        yield Finding("header", "error", f"The tokenizer {fault}, so llama.cpp won't run the file.", GET_AGAIN)


def _tensors(pair: SidecarPair) -> Iterator[Finding]:
    drafter = pair.drafter
    if missing := [name for name in _essential_tensors(drafter) if name not in drafter.tensors]:
        yield Finding("tensors", "error", f"The {drafter.kind} lacks {', '.join(missing)}.", GET_AGAIN)


def _essential_tensors(drafter: Sidecar) -> list[str]:
    """Those that it has in every architecture."""
    joining = [f"blk.{drafter.target_depth}.nextn.{name}.weight" for name in ("eh_proj", "enorm", "hnorm")]
    projections = ["nextn.pre_projection.weight", "nextn.post_projection.weight"]
    return {
        SidecarKind.HEAD: [EMBEDDINGS, *joining],
        SidecarKind.ASSISTANT: [EMBEDDINGS, "output_norm.weight", *projections],
        SidecarKind.EAGLE3: ["fc.weight", "output_norm.weight"],
    }[drafter.kind]


def _engine(pair: SidecarPair) -> Iterator[Finding]:
    yield from gguf_engines.method_in_server(pair)
    if pair.engine == IK:
        message = f"specdec does not know whether {IK} loads llama.cpp's file of this {pair.drafter.kind}."
        yield Finding("engine", "unchecked", message, MEASURE)
