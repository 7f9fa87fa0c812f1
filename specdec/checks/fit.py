"""Was the drafter made for this target?"""

from collections.abc import Iterator

from specdec.checks.findings import Finding, Pair
from specdec.checks.fixes import MEASURE, NAME_SOURCE, PUBLISHED_CONFIG, repair_fix
from specdec.formats.description import NORMAL, Target, Vocabulary
from specdec.formats.tensor_layout import vocabulary_tables
from specdec.sources import names
from specdec.sources.published import PUBLISHED_TARGETS

_MOST_PADDING = 1024


def other_model_fix(pair: Pair) -> str:
    model = names.published_model(pair.target.all_names)
    if model and model != pair.trained_for:
        return f"Try: specdec fetch {next(name for name, target in PUBLISHED_TARGETS.items() if target == model)}"
    wanted = f"{pair.trained_for} or a GGUF of it" if pair.trained_for else "the model that the drafter was trained for"
    return f"Use {wanted} as the target, or a drafter made for {pair.target.label}."


def hidden_size(pair: Pair) -> Iterator[Finding]:
    drafter, target = pair.drafter, pair.target
    if drafter.hidden_size != target.hidden_size:
        message = (
            f"The drafter was trained for another model: it reads hidden states of size {drafter.hidden_size}; "
            f"{target.label} has {target.hidden_size}."
        )
        yield Finding("hidden-size", "error", message, other_model_fix(pair))


def depth(pair: Pair) -> Iterator[Finding]:
    recorded = pair.drafter.target_depth or (pair.original and pair.original.target_depth)
    trained = recorded or (pair.trained_target and pair.trained_target.depth)
    if not trained:
        message = "The drafter does not record how many layers its target has."
        yield Finding("depth", "unchecked", message, NAME_SOURCE if pair.drafter.format == "gguf" else MEASURE)
    elif trained != pair.target.depth:
        message = (
            f"The drafter was trained for a model of {trained} layers; {pair.target.label} has {pair.target.depth}."
        )
        yield Finding("depth", "error", message, other_model_fix(pair))


def layer_ids(pair: Pair) -> Iterator[Finding]:
    ids, target = pair.drafter.target_layer_ids, pair.target
    if not ids:
        message = "The drafter does not say which of the target's layers it reads, so the engine won't load it."
        yield Finding("layer-ids", "error", message, _from_original(pair))
    # -1 is the embeddings' output.
    elif outside := [layer for layer in ids if not -1 <= layer < target.depth]:
        message = f"The drafter reads layer {outside[0]}; {target.label} has layers 0 to {target.depth - 1}."
        is_mendable = pair.original and pair.original.target_layer_ids != ids
        yield Finding("layer-ids", "error", message, repair_fix(pair) if is_mendable else other_model_fix(pair))
    elif list(ids) not in (sorted(set(ids)), sorted(ids, reverse=True)):  # the reverse order is an error elsewhere
        message = f"The target layers {list(ids)} do not rise, as every known drafter's do."
        yield Finding("layer-ids", "warning", message, MEASURE)


def vocabulary(pair: Pair) -> Iterator[Finding]:
    drafter, target = pair.drafter, pair.target
    expected = drafter.vocabulary or (pair.trained_target and pair.trained_target.vocabulary)
    if drafter.format == "gguf" and not drafter.vocabulary:
        message = "The drafter has no tokenizer, so the engine won't load it."
        yield Finding("vocabulary", "error", message, repair_fix(pair))
        if not drafter.vocab_size:
            return
    if drafter.vocab_size not in (0, target.vocab_size):
        sizes = f"The drafter has a vocabulary of {drafter.vocab_size} tokens; {target.label} has {target.vocab_size}."
        if not _may_be_padding(pair):
            yield Finding("vocabulary", "error", sizes, other_model_fix(pair))
            return
        message = f"{sizes} That may be padding: none of its tensors has that size, and it gets the target's tokens."
        yield Finding("vocabulary", "warning", message, MEASURE)
    if not target.vocabulary:
        yield no_tokenizer(target)
    elif not expected:
        reason = f"{pair.trained_for} could not be read" if pair.trained_for else "names no target"
        compared = "Only the vocabulary's size was" if drafter.vocab_size else "The vocabulary was not"
        message = f"{compared} compared: the drafter has no tokenizer and {reason}."
        yield Finding("vocabulary", "unchecked", message, "A sweep's acceptance rate shows whether the pair works.")
    else:
        yield from compare_tokens(expected, target.vocabulary, other_model_fix(pair))


def no_tokenizer(target: Target) -> Finding:
    message = f"{target.label} has no tokenizer.json, so only the vocabulary's size was compared."
    return Finding("vocabulary", "unchecked", message, "Add the target's tokenizer files, or name a GGUF of it.")


def _may_be_padding(pair: Pair) -> bool:
    drafter = pair.drafter
    is_near = abs(drafter.vocab_size - pair.target.vocab_size) <= _MOST_PADDING
    return is_near and not drafter.vocabulary and not vocabulary_tables(drafter.tensors)


def _from_original(pair: Pair) -> str:
    return repair_fix(pair) if pair.drafter.format == "gguf" else PUBLISHED_CONFIG


def compare_tokens(expected: Vocabulary, found: Vocabulary, fix: str) -> Iterator[Finding]:
    if expected.tokens == found.tokens:
        return
    # Converters differ in how they spell a space, and in nothing else.
    differing = [
        i
        for i, (ours, theirs) in enumerate(zip(expected.tokens, found.tokens, strict=False))
        if ours != theirs and ours.replace("▁", " ") != theirs.replace("▁", " ")
    ]
    if not differing:
        return
    ordinary = [i for i in differing if NORMAL in (expected.types[i], found.types[i])]
    first = (ordinary or differing)[0]
    example = f"token {first} is {expected.tokens[first]!r} for the drafter and {found.tokens[first]!r} for the target"
    if ordinary:
        message = f"The tokenizers differ in {len(differing)} tokens, so drafts would be wrong: {example}."
        yield Finding("vocabulary", "error", message, fix)
    else:
        message = f"{len(differing)} special or unused tokens differ, as is common in fine-tunes: {example}."
        yield Finding("vocabulary", "warning", message, MEASURE)


def mask_token(pair: Pair) -> Iterator[Finding]:
    mask, target = pair.drafter.mask_token_id, pair.target
    if mask is None:
        message = "The drafter names no mask token, so it can't fill a block."
        yield Finding("mask-token", "error", message, _from_original(pair))
    elif not 0 <= mask < target.vocab_size:
        message = f"The mask token {mask} is outside the {target.vocab_size} tokens of {target.label}."
        is_mendable = pair.original and pair.original.mask_token_id != mask
        yield Finding("mask-token", "error", message, repair_fix(pair) if is_mendable else other_model_fix(pair))
    elif (
        target.vocabulary
        and target.vocabulary.types[mask] == NORMAL
        and pair.drafter.vocab_size in (0, target.vocab_size)
    ):
        message = (
            f"The mask token {mask} is ordinary text in {target.label} ({target.vocabulary.tokens[mask]!r}), "
            "which suggests another tokenizer."
        )
        yield Finding("mask-token", "warning", message, MEASURE)


def unconfirmed(pair: Pair) -> Finding:
    """The right shape does not prove the right weights: what do the names say?"""
    target, wanted = pair.target, pair.trained_for
    if sibling := _sibling(pair):
        message = (
            f"The drafter was trained for {wanted}, and {target.label} is a {sibling}: "
            "the shapes agree, but it will probably accept less than that model's own drafter."
        )
        return Finding("identity", "warning", message, f"{MEASURE} {other_model_fix(pair)}")
    if wanted and _is_other_tune(pair, wanted):
        message = f"The drafter was trained for {wanted}. {target.label} has its shape, but may accept less."
        return Finding("identity", "warning", message, MEASURE)
    wanted = wanted or "the model that the drafter was trained for"
    message = f"{target.label} has the right shape; that does not prove it is {wanted}."
    return Finding("identity", "note", message, MEASURE)


def _sibling(pair: Pair) -> str | None:
    """Only two models that each have a published drafter are known to be different ones."""
    if not pair.trained_for or any(names.mentions(name, pair.trained_for) for name in pair.target.all_names):
        return None
    wanted, found = names.published_model([pair.trained_for]), names.published_model(pair.target.all_names)
    return found if wanted and wanted != found else None


def _is_other_tune(pair: Pair, wanted: str) -> bool:
    target = pair.target
    if any(names.is_same(name, wanted) for name in (target.label, target.source.repo or "", *target.names)):
        return False
    # A local file can be called anything, so it counts only if its name is a relative of the wanted one.
    related = (names.mentions(name, wanted) or names.mentions(wanted, name) for name in target.all_names)
    return bool(target.source.repo) or any(related)
