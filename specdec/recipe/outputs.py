"""A recipe's converted drafters: made in the cache, and put in the output folder once the lock agrees."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from specdec import storage
from specdec.catalog import USUAL_ENGINE
from specdec.checks.findings import IncompatibleError, Pair
from specdec.conversion.drafter import Converted, convert_drafter
from specdec.conversion.exl3.drafter import own_config
from specdec.conversion.gguf.draft_vocab import FULL, is_chosen_by_text
from specdec.conversion.model_card import write_model_card
from specdec.errors import InputError, SpecdecError
from specdec.formats.gguf_drafter import read_gguf_drafter
from specdec.own_files import sha256_of
from specdec.pairing.pairs import open_pair
from specdec.progress import Consent
from specdec.recipe.job import Conversion, Job
from specdec.recipe.trust import located
from specdec.sources.source import LocalSource


@dataclass(frozen=True)
class Output:
    role: str  # the drafter's
    name: str  # in the output folder
    made: Path  # a GGUF or an EXL3 folder
    converted: Converted

    @property
    def files(self) -> dict[str, Path]:
        if self.made.is_file():
            return {self.name: self.made}
        return {f"{self.name}/{file.name}": file for file in sorted(self.made.iterdir()) if file.is_file()}


def make_outputs(job: Job, consent: Consent, *, force: bool = False) -> list[Output]:
    outputs: list[Output] = []
    for conversion in job.conversions():
        role = conversion.role
        converted = _make(job, conversion, consent, force)
        made = Path(converted.output)
        name = job.recipe.convert.output or made.name
        is_taken = any(output.name == name for output in outputs)
        outputs.append(Output(role, f"{role}-{name}" if is_taken else name, made, converted))
    return outputs


def _make(job: Job, conversion: Conversion, consent: Consent, force: bool) -> Converted:
    pair, options = _pair(job, conversion.role), conversion.options
    if is_chosen_by_text(options.draft_vocab):
        options = replace(options, texts=job.text_for_heads)
    if options.draft_vocab != FULL:  # as a sweep cuts it
        pair = replace(pair, target=job.running_target)
    try:
        return convert_drafter(pair, options, None, consent, force=force)
    except IncompatibleError:
        engine = job.drafter_engine
        if engine is None or engine in USUAL_ENGINE.values():
            raise
        # A fork runs drafters that the format's usual engine has no place for.
        return convert_drafter(pair, replace(options, causal=None, dialect_of=engine), None, consent, force=force)


def _pair(job: Job, role: str) -> Pair:
    return open_pair(job.inputs[role].place, job.inputs["target"].place)


def hashes_of(outputs: list[Output]) -> dict[str, str]:
    return {name: sha256_of(file) for output in outputs for name, file in output.files.items()}


def are_in_place(hashes: Mapping[str, str], folder: Path) -> bool:
    """The names come from a lock file, so only files inside the folder are opened."""
    files = {(folder / name).resolve(): digest for name, digest in hashes.items() if "\0" not in name}
    return bool(files) and all(
        file.is_relative_to(folder.resolve()) and file.is_file() and sha256_of(file) == digest
        for file, digest in files.items()
    )


def place_outputs(job: Job, outputs: list[Output], hashes: Mapping[str, str], folder: Path, own_folder: Path) -> None:
    """Copies, not links: they must outlive the cache. Outside `own_folder`, only specdec's drafters are replaced."""
    for output in outputs:
        pair = _pair(job, output.role)
        destination = located(output.name, folder)
        if destination.is_symlink() and output.made.is_dir():
            raise InputError(f"{destination} is a link", fix="Remove it, or choose another --folder.")
        files = {located(name, folder): (file, hashes[name]) for name, file in output.files.items()}
        due = [path for path, (_, digest) in files.items() if not (path.is_file() and sha256_of(path) == digest)]
        # An engine would load an earlier drafter's shards together with this one's.
        stale = [path for path in destination.glob("*.safetensors*") if path not in files]
        is_replaceable = destination.parent.resolve().is_relative_to(own_folder) or _is_converted(destination)
        for path in (*due, *stale):
            storage.require_not_input(path, pair.local_files)
            storage.require_writable(path)
            if path.exists() and not is_replaceable:
                raise InputError(
                    f"{destination} exists and is not a drafter that specdec wrote",
                    fix="Remove it, or choose another --folder or `output`.",
                )
        for path in due:
            storage.require_space(path, files[path][0].stat().st_size)
            with storage.replacing(path) as partial:
                shutil.copyfile(files[path][0], partial)
        for path in stale:
            path.unlink()
        write_model_card(pair, destination, output.converted)


def _is_converted(place: Path) -> bool:
    with suppress(SpecdecError, OSError):
        if place.is_dir():
            return own_config(place) is not None
        source = LocalSource(place)
        return bool(place.is_file() and source.gguf and read_gguf_drafter(source).provenance)
    return False
