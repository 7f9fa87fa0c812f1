"""Can a plain small model draft for this target? It reads nothing of the target but its tokens."""

from collections.abc import Iterator

from specdec.catalog import EXLLAMA, LLAMA_CPP
from specdec.checks import structure
from specdec.checks.findings import AnyPair, Finding, Verification
from specdec.checks.fixes import MEASURE

# llama.cpp's own limits: by how many tokens the sizes may differ, and from which id on all must be the same.
_MOST_EXTRA_TOKENS, _FIRST_COMPARED = 128, 5
_OTHER_FAMILY = 0.05  # the share of differing tokens
_OWN_FAMILY = "Use a draft model of the target's own family and generation."


def check_draft_model(pair: AnyPair) -> Verification:
    findings = [finding for check in (structure.formats, structure.whole_files, _vocabulary) for finding in check(pair)]
    is_refused = any(finding.severity == "error" for finding in findings)
    if not is_refused:
        message = "Only a run shows how often a draft model agrees with its target."
        findings.append(Finding("identity", "unchecked", message, MEASURE))
    return Verification(
        drafter=pair.drafter.label,
        target=pair.target.label,
        verdict="incompatible" if is_refused else "not ruled out",
        findings=findings,
        engine=pair.engine,
    )


def _vocabulary(pair: AnyPair) -> Iterator[Finding]:
    model, target = pair.drafter, pair.target
    own, wanted = (each.vocabulary.tokens if each.vocabulary else () for each in (model, target))
    # Converters differ in how they spell a space.
    both = list(zip(own, wanted, strict=False))
    differing = [number for number, (a, b) in enumerate(both) if a.replace("▁", " ") != b.replace("▁", " ")]
    # A model that is yet to be converted may get other names for its unused tokens.
    is_compared_exactly = pair.engine == LLAMA_CPP and model.format == target.format == "gguf"
    if len(differing) > _OTHER_FAMILY * len(both):
        yield Finding("vocabulary", "error", f"{len(differing)} of their token ids mean different things.", _OWN_FAMILY)
    elif pair.engine != EXLLAMA and abs(model.vocab_size - target.vocab_size) > _MOST_EXTRA_TOKENS:
        message = f"Their vocabularies have {model.vocab_size} and {target.vocab_size} tokens."
        yield Finding("vocabulary", "error", message, _OWN_FAMILY)
    elif is_compared_exactly and differing and (last := differing[-1]) >= _FIRST_COMPARED:
        example = f"token {last} is {own[last]!r} for the draft model and {wanted[last]!r} for the target"
        yield Finding("vocabulary", "error", f"{LLAMA_CPP} needs the same tokens in both, but {example}.", _OWN_FAMILY)
    elif not both:
        message = "One of them has no tokenizer.json, so only the sizes of their vocabularies were compared."
        yield Finding("vocabulary", "unchecked", message, "Add its tokenizer files, or name a GGUF of it.")
