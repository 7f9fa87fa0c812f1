"""Cut the head of a drafter that is a GGUF already. Every other tensor is copied."""

from pathlib import Path

from gguf import GGMLQuantizationType

from specdec import storage
from specdec.checks.findings import Pair
from specdec.conversion.gguf import output as gguf_output
from specdec.conversion.gguf import tables
from specdec.conversion.gguf.head import Head
from specdec.conversion.gguf.tensors import copied, own_rows, token_map
from specdec.conversion.gguf.writer import write_drafter
from specdec.formats import dialects
from specdec.formats import gguf_keys as keys
from specdec.formats.gguf_values import scalar

_OF_THE_FILE = ("general.alignment", "split.")


def cut_gguf(
    pair: Pair, head: Head, output: str | Path | None = None, *, self_contained: bool = False, force: bool = False
) -> Path:
    drafter, target = pair.drafter, pair.target
    borrowed = tables.borrowed_tables(drafter, target, head_only=not self_contained)
    inputs = (drafter.source.identity(drafter.weight_files), [*borrowed], tables.fingerprint(target, borrowed))
    added = {"rows": storage.short_digest(head.ids), "cut": storage.short_digest(*inputs)}
    values = {key: value for key, value in drafter.gguf_values.items() if not key.startswith(_OF_THE_FILE)}
    values |= {keys.PROVENANCE_PREFIX + key: scalar(value) for key, value in added.items()}

    def write(partial: Path) -> None:
        for name in drafter.weight_files:
            drafter.source.path(name)
        rows = own_rows(drafter, head.ids)
        own = [copied(drafter.source, n, t, rows.get(n)) for n, t in sorted(drafter.tensors.items()) if n != "d2t"]
        taken = tables.table_tensors(drafter, target, borrowed, GGMLQuantizationType.Q8_0, head.ids)
        write_drafter(partial, values, [*own, *taken, token_map(head.ids)], dialects.CURRENT)

    name = f"{drafter.label.removesuffix('.gguf')}-{len(head.ids)}rows"
    return gguf_output.produce(pair, name, output, lambda: {**drafter.provenance, **added}, write, force=force)
