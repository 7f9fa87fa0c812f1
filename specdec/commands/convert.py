"""convert: write a drafter in an engine's format."""

from pathlib import Path

from specdec import progress
from specdec.conversion.drafter import Converted, ConvertOptions, convert_drafter
from specdec.conversion.gguf.quants import parse_quant
from specdec.conversion.model_card import write_model_card
from specdec.pairing.pairs import open_pair
from specdec.sources.reference import ModelName


def convert(
    drafter: ModelName,
    target: ModelName | None = None,
    *,
    to: str | None = None,
    quant: str | None = None,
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

    Without `to`, the format follows from the other options, and else from the models.
    """
    parsed_quant = None if quant is None else parse_quant(quant)
    options = ConvertOptions(to, parsed_quant, causal, self_contained, bits, tap_shift, server, python)
    pair = open_pair(drafter, target)
    converted = convert_drafter(pair, options, output, yes, force=force)
    if output:
        write_model_card(pair, Path(converted.output), converted.quant)
    if save_recipe:
        from specdec.recipe.saving import save_convert_recipe  # it loads every engine

        chosen = {"quant": quant, "causal": causal, "self_contained": self_contained or None}
        programs = ["--server", str(server)] if server else ["--python", str(python)] if python else []
        save_convert_recipe(
            save_recipe, drafter, target, programs, to=converted.format, bits=bits, tap_shift=tap_shift, **chosen
        )
    return converted
