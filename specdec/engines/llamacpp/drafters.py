"""The drafter files that a sweep on llama-server compares: each drafter in each type, with each head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specdec import progress
from specdec.catalog import IK, EngineName
from specdec.checks import build_features
from specdec.checks.findings import Pair
from specdec.checks.support import is_native
from specdec.conversion.gguf.draft_vocab import FULL, is_chosen_by_text
from specdec.conversion.gguf.drafter import GgufOptions, write_gguf_drafter
from specdec.conversion.gguf.head import Head, choose_head
from specdec.conversion.gguf.repair import repaired_gguf
from specdec.conversion.gguf.target import downloaded_gguf
from specdec.engines.head_text import generated_answers, head_texts
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.protocol import Engine
from specdec.formats.tensor_layout import borrows_tables
from specdec.workload.prompts import each_prompt, load_prompts


@dataclass(frozen=True)
class DrafterFile:
    pair: Pair
    path: Path
    suffix: str  # what its name adds to the method's
    head: Head | None  # if the sweep has cut it


def drafter_files(options: SweepOptions, models: Models, shared: GgufOptions, engine: Engine) -> Iterator[DrafterFile]:
    """`engine` may be started, to write the answers that a head's rows are chosen from."""
    questions, answers = _head_text(options, engine)
    for pair in models.pairs:
        running = replace(pair, target=models.target)  # a cut head's rows are those of the target that runs
        heads = [choose_head(running, wanted, [*questions, *answers]) for wanted in options.draft_vocab]
        quants = options.quant if pair.drafter.format != "gguf" else options.quant[:1]
        if answers:
            heads = [
                h if not h or h.chosen_from == "list" else replace(h, chosen_from="generated answers") for h in heads
            ]
        for head in {head and head.ids: head for head in heads}.values():
            rows = len(head.ids) if head else "rows" in pair.drafter.provenance and pair.drafter.draft_vocab_size
            for quant in quants:
                path = _file(running if head else pair, models, replace(shared, quant=quant, head=head))
                yield DrafterFile(pair, path, f"-{quant}" * (len(quants) > 1) + f"-{rows}rows" * bool(rows), head)


def needs_rewriting(pair: Pair, flavour: EngineName) -> bool:
    """Most published files are in llama.cpp's dialect, which the fork may not read."""
    return flavour == IK and pair.drafter.format == "gguf" and not is_native(pair.drafter, flavour)


def build_needs(options: SweepOptions, models: Models) -> set[str]:
    """What these files need of a build."""
    needs = {need for pair in models.pairs for each in models.as_run(pair) for need in build_features.needed_by(each)}
    if options.causal is False:
        needs.discard(build_features.CAUSAL)
    added = {
        build_features.CAUSAL: options.causal,
        build_features.CUT_HEAD: options.draft_vocab != [FULL],
        build_features.OWN_HEAD: options.self_contained and FULL in options.draft_vocab,
    }
    return needs | {need for need, is_added in added.items() if is_added}


def costs_of_heads(names: Sequence[str], files: Sequence[DrafterFile]) -> list[str]:
    """A borrowed head takes no memory, so a cut one mostly adds some."""
    if not any(file.head for file in files):
        return []
    sizes = [progress.format_size(file.path.stat().st_size) for file in files]
    return [f"The drafters' files take: {'; '.join(map(' '.join, zip(names, sizes, strict=True)))}."]


def _head_text(options: SweepOptions, engine: Engine) -> tuple[Sequence[str], Sequence[str]]:
    if not (options.prompts and any(map(is_chosen_by_text, options.draft_vocab))):
        return (), ()
    measured = load_prompts(options.prompts)
    texts = head_texts(each_prompt(options.prompts), measured)
    if not texts:
        progress.note("A head's rows are never chosen from a measured prompt, and there are no others.")
    return texts, generated_answers(options, measured, engine)


def _file(pair: Pair, models: Models, wanted: GgufOptions) -> Path:
    if pair.drafter.format != "gguf" or wanted.head:
        return write_gguf_drafter(pair, wanted)
    if needs_rewriting(pair, wanted.engine) or (wanted.self_contained and borrows_tables(pair.drafter)):
        file, _, _ = repaired_gguf(
            replace(pair, target=models.target), wanted.engine, self_contained=wanted.self_contained
        )
        return file
    return downloaded_gguf(pair.drafter)
