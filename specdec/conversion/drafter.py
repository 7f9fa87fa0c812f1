"""Convert a drafter to the format that the options, or else the models, call for."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from specdec import progress
from specdec.catalog import FORMAT_OF, LLAMA_CPP, EngineFormat, EngineName
from specdec.checks.findings import Pair, Verification
from specdec.conversion.gguf.draft_vocab import FULL, CutHead, DraftVocab
from specdec.conversion.gguf.quants import DEFAULT_QUANT, type_of
from specdec.errors import InputError
from specdec.formats.description import Drafter, Target
from specdec.pairing.pairs import default_engine, require_compatible

_OPTIONS_OF: dict[EngineFormat, tuple[str, ...]] = {
    "gguf": ("quant", "causal", "self_contained", "draft_vocab", "server"),
    "exl3": ("bits", "tap_shift", "python"),
}


class Converted(BaseModel):
    output: str
    format: str
    quant: str  # a GGUF type, or bits a weight as in 4bpw
    size_bytes: int
    verification: Verification
    bits: float | None = None
    tap_shift: int | None = None
    head: CutHead | None = None


@dataclass(frozen=True)
class ConvertOptions:
    to: str | None = None
    quant: str | None = None
    causal: bool | None = None
    self_contained: bool = False
    bits: float | None = None
    tap_shift: int | None = None
    server: str | Path | None = None
    python: str | Path | None = None
    dialect_of: EngineName = LLAMA_CPP
    draft_vocab: DraftVocab = FULL
    texts: tuple[str, ...] = ()  # what the head's rows are chosen from

    def __post_init__(self) -> None:
        self._named_format()
        if self.tap_shift not in (None, 0, 1):
            raise InputError(f"--tap-shift can't be {self.tap_shift}", fix="Use 0 or 1. specdec sweep measures both.")

    def format_for(self, drafter: Drafter, target: Target) -> EngineFormat:
        return self._named_format() or FORMAT_OF[default_engine([drafter], target)]

    def _named_format(self) -> EngineFormat | None:
        """By `to`, or by an option that only one format has."""
        chosen = next((kind for kind in _OPTIONS_OF if kind == str(self.to).lower()), None)
        if self.to is not None and chosen is None:
            raise InputError(f"{self.to!r} is not a format that specdec writes", fix="Use --to gguf or --to exl3.")
        for kind, names in _OPTIONS_OF.items():
            for name in (name for name in names if getattr(self, name) != getattr(ConvertOptions, name)):
                if chosen not in (None, kind):
                    flag = "--" + name.replace("_", "-")
                    raise InputError(
                        f"{flag} is for {kind}, not for {chosen}", fix=f"Leave it out, or use --to {kind}."
                    )
                chosen = kind
        return chosen


def convert_drafter(
    pair: Pair, options: ConvertOptions, output: str | Path | None, consent: progress.Consent, *, force: bool
) -> Converted:
    write = _to_exl3 if options.format_for(pair.drafter, pair.target) == "exl3" else _to_gguf
    return write(pair, options, output, consent, force)


def _to_gguf(
    pair: Pair, options: ConvertOptions, output: str | Path | None, consent: progress.Consent, force: bool
) -> Converted:
    from specdec.conversion.gguf.drafter import GgufOptions, write_gguf_drafter  # with numpy, while a drafter is hashed
    from specdec.conversion.gguf.head import choose_head, require_cuttable

    verification = require_compatible(pair, options.dialect_of)
    quant = options.quant or DEFAULT_QUANT
    require_cuttable(pair, options.draft_vocab, options.dialect_of)
    if options.draft_vocab != FULL and pair.drafter.format == "gguf":
        quant = _kept_type(pair.drafter, options)
    head = choose_head(pair, options.draft_vocab, options.texts)
    chosen = GgufOptions(
        quant, options.causal, options.server, consent, options.self_contained, options.dialect_of, head
    )
    path = write_gguf_drafter(pair, chosen, output, force=force)
    converted = Converted(
        output=str(path), format="gguf", quant=quant, size_bytes=path.stat().st_size, verification=verification
    )
    if head:
        converted.head = head.saved()
    return converted


def _kept_type(drafter: Drafter, options: ConvertOptions) -> str:
    if options.quant or options.causal is not None:
        raise InputError(
            f"{drafter.label} is converted already, so only its head can be cut",
            fix="Leave out --quant and --causal, or name the original safetensors drafter.",
        )
    return type_of(drafter)


def _to_exl3(
    pair: Pair, options: ConvertOptions, output: str | Path | None, consent: progress.Consent, force: bool
) -> Converted:
    from specdec.conversion.exl3 import drafter as exl3
    from specdec.conversion.exl3.config import plausible_tap_shifts
    from specdec.toolchain.exllama.installation import find_installation, require_usable

    bits = exl3.choose_bits(pair.drafter, options.bits)
    shifts = plausible_tap_shifts(pair.drafter, pair.target) if options.tap_shift is None else [options.tap_shift]
    verification = exl3.require_fit(pair, shifts[0])
    installation = find_installation(options.python)
    if exl3.needs_quantiser(pair.drafter, bits):
        require_usable(installation, consent)
    path = exl3.write_exl3_drafter(pair, exl3.Exl3Options(bits, shifts[0], installation), output, force=force)
    if len(shifts) > 1 and shifts[0]:
        progress.note("tap_shift is pinned to 1, which this checkpoint is known to need.")
    elif len(shifts) > 1:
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
        tap_shift=shifts[0],
    )
