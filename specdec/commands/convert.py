"""convert: write a drafter in an engine's format."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from specdec import progress
from specdec.checks.findings import Verification
from specdec.conversion.exl3 import drafter as exl3_drafter
from specdec.conversion.exl3.config import plausible_tap_shifts
from specdec.conversion.gguf.drafter import GgufOptions, write_gguf_drafter
from specdec.conversion.gguf.quants import DEFAULT_QUANT, parse_quant
from specdec.conversion.model_card import write_model_card
from specdec.errors import InputError
from specdec.pairing.pairs import ModelName, Opened, open_models, require_compatible
from specdec.toolchain.exllama.installation import find_installation, require_usable


class Converted(BaseModel):
    output: str
    format: str
    quant: str  # a GGUF type, or bits a weight as in 4bpw
    size_bytes: int
    verification: Verification
    bits: float | None = None
    tap_shift: int | None = None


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
    flags: dict[str, dict[str, object]] = {
        "gguf": {"--quant": quant, "--causal": causal, "--self-contained": self_contained or None, "--server": server},
        "exl3": {"--bits": bits, "--tap-shift": tap_shift, "--python": python},
    }
    named = _named_format(to, flags)
    gguf_options = GgufOptions(
        parse_quant(DEFAULT_QUANT if quant is None else quant), causal, server, yes, self_contained
    )
    if tap_shift not in (None, 0, 1):
        raise InputError(f"--tap-shift can't be {tap_shift}", fix="Use 0 or 1. specdec sweep measures both.")
    models = open_models(drafter, target)
    if named == "exl3" or (not named and "exl3" in (models.drafter.format, models.target.format)):
        converted = _to_exl3(models, bits, tap_shift, python, output, force, yes)
    else:
        converted = _to_gguf(models, gguf_options, output, force)
    if output:
        write_model_card(models, Path(converted.output), converted.quant)
    if save_recipe:
        from specdec.recipe.saving import save_convert_recipe

        chosen = {"quant": quant, "causal": causal, "self_contained": self_contained or None}
        programs = ["--server", str(server)] if server else ["--python", str(python)] if python else []
        save_convert_recipe(
            save_recipe, drafter, target, programs, to=converted.format, bits=bits, tap_shift=tap_shift, **chosen
        )
    return converted


def _named_format(to: str | None, flags: Mapping[str, Mapping[str, object]]) -> str | None:
    if to is not None and to.lower() not in flags:
        raise InputError(f"{to!r} is not a format that specdec writes", fix="Use --to gguf or --to exl3.")
    chosen = to and to.lower()
    for kind, own in flags.items():
        for flag in (flag for flag, value in own.items() if value is not None):
            if chosen not in (None, kind):
                raise InputError(f"{flag} is for {kind}, not for {chosen}", fix=f"Leave it out, or use --to {kind}.")
            chosen = kind
    return chosen


def _to_gguf(models: Opened, options: GgufOptions, output: str | Path | None, force: bool) -> Converted:
    verification = require_compatible(models, "llama.cpp")
    path = write_gguf_drafter(models, options, output, force=force)
    return Converted(
        output=str(path), format="gguf", quant=options.quant, size_bytes=path.stat().st_size, verification=verification
    )


def _to_exl3(
    models: Opened,
    bits: float | None,
    tap_shift: int | None,
    python: str | Path | None,
    output: str | Path | None,
    force: bool,
    consent: progress.Consent,
) -> Converted:
    bits = exl3_drafter.choose_bits(models.drafter, bits)
    plausible = plausible_tap_shifts(models.drafter, models.target) if tap_shift is None else [tap_shift]
    verification = exl3_drafter.require_fit(models, plausible[0])
    installation = find_installation(python)
    if exl3_drafter.needs_quantiser(models.drafter, bits):
        require_usable(installation, consent)
    options = exl3_drafter.Exl3Options(bits, plausible[0], installation)
    path = exl3_drafter.write_exl3_drafter(models, options, output, force=force)
    if len(plausible) > 1:
        progress.note(
            "tap_shift is pinned to 0, as the authors' code counts layers. A few checkpoints need 1: "
            "a sweep of the original drafter measures both."
        )
    return Converted(
        output=str(path),
        format="exl3",
        quant=f"{bits:g}bpw",
        size_bytes=sum(file.stat().st_size for file in path.glob("*.safetensors")),
        verification=verification,
        bits=bits,
        tap_shift=options.tap_shift,
    )
