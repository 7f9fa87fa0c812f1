"""convert: write a drafter in an engine's format."""

from dataclasses import replace
from pathlib import Path

from specdec import progress, storage
from specdec.catalog import LLAMA_CPP
from specdec.checks.findings import SidecarPair
from specdec.conversion.drafter import Converted, ConvertOptions, convert_drafter
from specdec.conversion.gguf.draft_vocab import FULL, parse_draft_vocab, require_use_for_text
from specdec.conversion.gguf.quants import parse_quant
from specdec.conversion.model_card import write_model_card
from specdec.errors import InputError
from specdec.formats.description import Drafter, Target
from specdec.formats.reader import read_drafter, read_model, read_target
from specdec.pairing.pairs import pair_up, require_compatible
from specdec.sources.gguf_names import BLOCK_DRAFTERS
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_source


def convert(
    drafter: ModelName,
    target: ModelName | None = None,
    *,
    to: str | None = None,
    quant: str | None = None,
    draft_vocab: int | str | Path | None = None,
    prompts: str | Path | None = None,
    causal: bool | None = None,
    self_contained: bool = False,
    bits: float | None = None,
    tap_shift: int | None = None,
    output: str | Path | None = None,
    force: bool = False,
    server: str | Path | None = None,
    python: str | Path | None = None,
    save_recipe: str | Path | None = None,
    yes: progress.Consent = False,
) -> Converted:
    """Verify a pair and convert its drafter. Without `output`, the result goes into specdec's cache.

    Of a model's GGUF that has an MTP head, that head is the drafter, and gets a file of its own.
    Without `to`, the format follows from the other options, and else from the models.
    `draft_vocab` cuts the output head to so many rows, which suit the questions and answers in the file `prompts`.
    """
    parsed_quant = None if quant is None else parse_quant(quant)
    rows = FULL if draft_vocab is None else parse_draft_vocab(draft_vocab)
    options = ConvertOptions(
        to, parsed_quant, causal, self_contained, bits, tap_shift, server, python, draft_vocab=rows
    )
    if prompts:
        from specdec.engines.head_text import head_texts
        from specdec.workload.prompts import each_prompt

        require_use_for_text([rows])
        if output and not storage.user_path(output).is_dir():
            storage.require_not_input(storage.user_path(output), [storage.user_path(prompts)])
        options = replace(options, texts=head_texts(each_prompt(Path(prompts))))
    source = open_source(drafter, BLOCK_DRAFTERS)
    found = read_model(source) if source.gguf else read_drafter(source)
    if isinstance(found, Drafter):  # hashing takes longest, so it runs while the target's tokenizer is read
        source.prepare_identity(found.files)
    described = None if target is None else read_target(open_source(target))
    if isinstance(found, Target) and found.has_mtp:
        _require_plain_copy(options, save_recipe)
        return _take_out_head(found, described or found, output, force=force)
    pair = pair_up(found if isinstance(found, Drafter) else read_drafter(source), described)
    converted = convert_drafter(pair, options, output, yes, force=force)
    if output:
        write_model_card(pair, Path(converted.output), converted)
    if save_recipe:
        from specdec.recipe.saving import lock_saved, save_convert_recipe  # it loads every engine

        chosen: dict[str, object] = {"quant": quant, "causal": causal, "self_contained": self_contained or None}
        chosen |= {"draft_vocab": None if rows == FULL else rows, "prompts": Path(prompts) if prompts else None}
        programs = ["--server", str(server)] if server else ["--python", str(python)] if python else []
        save_convert_recipe(
            save_recipe, drafter, target, programs, to=converted.format, bits=bits, tap_shift=tap_shift, **chosen
        )
        lock_saved(save_recipe, [server] if server else [], [python] if python else [])
    return converted


def _require_plain_copy(options: ConvertOptions, save_recipe: str | Path | None) -> None:
    plain = ConvertOptions(to=options.to and "gguf")
    given = [name for name, value in vars(options).items() if value != getattr(plain, name)]
    for name in (*given, *["save_recipe"] * bool(save_recipe)):
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{flag} does not apply to an MTP head, which is copied as it is", fix="Leave it out.")


def _take_out_head(model: Target, target: Target, output: str | Path | None, *, force: bool) -> Converted:
    from specdec.conversion.gguf.mtp_head import head_of, write_head

    pair = SidecarPair(head_of(model), target)
    verification = require_compatible(pair, LLAMA_CPP)
    path = write_head(pair, output, force=force)
    quant = pair.drafter.tensors[f"blk.{model.depth}.nextn.eh_proj.weight"].dtype.lower()
    return Converted(
        output=str(path), format="gguf", quant=quant, size_bytes=path.stat().st_size, verification=verification
    )
