"""Take the MTP head out of a model's GGUF, as llama.cpp's converter does with --mtp from its safetensors."""

from dataclasses import replace
from pathlib import Path

from specdec.checks.findings import SidecarPair
from specdec.conversion.gguf import output as gguf_output
from specdec.conversion.gguf import tables
from specdec.conversion.gguf.tensors import copied
from specdec.conversion.gguf.writer import write_gguf
from specdec.errors import RefusedError
from specdec.formats.description import Sidecar, SidecarKind, Target
from specdec.formats.gguf_header import read_gguf
from specdec.formats.gguf_keys import PROVENANCE_PREFIX
from specdec.formats.gguf_values import scalar
from specdec.formats.sidecars import layer_of
from specdec.formats.targets import read_sidecar
from specdec.sources.gguf_names import SPLIT_PART

_SHARED = ("token_embd.", "output_norm.", "output.", "rope_")  # what the head uses of the model's own
_OF_THE_FILE = ("general.alignment", "split.", PROVENANCE_PREFIX)
_HADAMARD = "prism.hadamard.version"


def head_of(model: Target) -> Sidecar:
    """The head where it lies, inside the model's files."""
    header = read_gguf(model.source)
    kept = {
        name: tensor
        for name, tensor in header.tensors.items()
        if (layer := layer_of(name)) is None or layer >= model.depth
    }
    unknown = [name for name in kept if layer_of(name) is None and not name.startswith(_SHARED)]
    if unknown or _HADAMARD in header.values:
        raise RefusedError(
            f"specdec can't take the MTP head out of {model.label}",
            detail=f"It does not know whether the head needs {unknown[0] if unknown else 'the Hadamard folds'}.",
            fix="Run llama.cpp's `convert_hf_to_gguf.py --mtp` on the model's safetensors.",
        )
    return read_sidecar(model.source, replace(header, tensors=kept), SidecarKind.HEAD)


def write_head(pair: SidecarPair, output: str | Path | None, *, force: bool) -> Path:
    """Bit for bit. Of a remote model, only the head's bytes are fetched."""
    head, source = pair.drafter, pair.drafter.source
    provenance = {"head_of": head.identity, "tables": tables.fingerprint(head, head.tensors)}

    def write(partial: Path) -> None:
        values = {key: value for key, value in read_gguf(source).values.items() if not key.startswith(_OF_THE_FILE)}
        values |= {PROVENANCE_PREFIX + key: scalar(value) for key, value in provenance.items()}
        write_gguf(partial, values, [copied(source, *item) for item in head.tensors.items()])

    stem = SPLIT_PART.sub("", head.label.rpartition("/")[2]).removesuffix(".gguf")
    return gguf_output.produce(pair, f"mtp-{stem}", output, lambda: provenance, write, force=force)
