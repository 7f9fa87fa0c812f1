"""What a run writes, and where. Drafters are made in the cache, and put in the output folder once the lock agrees."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from specdec import own_files, storage
from specdec.catalog import USUAL_ENGINE
from specdec.checks.findings import IncompatibleError, Pair
from specdec.conversion.drafter import Converted, convert_drafter
from specdec.conversion.exl3.drafter import leftovers_in, own_config
from specdec.conversion.gguf.draft_vocab import FULL, is_chosen_by_text
from specdec.conversion.model_card import write_model_card
from specdec.errors import InputError, SpecdecError
from specdec.exports.table import SERVERS
from specdec.formats.gguf_drafter import read_gguf_drafter
from specdec.own_files import sha256_of
from specdec.pairing.pairs import open_pair
from specdec.progress import Consent
from specdec.recipe import trust
from specdec.recipe.job import Conversion, Job
from specdec.recipe.lock import lock_path
from specdec.recipe.schema import Recipe
from specdec.results.result_file import is_unrecorded_result, require_result_file
from specdec.sources.source import LocalSource
from specdec.textfiles import first_characters

_SETTINGS_MARK = "# Written by `specdec run`."
SETTINGS_HEADER = f"{_SETTINGS_MARK} Edit a copy: the next run stops if this file was changed.\n"
_OTHER_FOLDER = "Remove it, or choose another --folder."
OTHER_SETTINGS = f"{_OTHER_FOLDER} To update a server's own file, use specdec export --into."


class Destinations:
    def __init__(self, recipe: Recipe, recipe_file: Path, folder: Path | None, output: str | Path | None) -> None:
        """`folder` and `output` are the user's --folder and -o. Each place is checked before any work is done."""
        self._recipe_file = recipe_file
        self.folder = folder or trust.default_folder(recipe_file)
        self.results = self._result_files(recipe, output)
        self.reports: dict[str, Path] = {}
        self.settings: dict[str, Path] = {}
        if recipe.sweep:
            self.reports = {form: self.folder / f"report.{form}" for form in recipe.publish.report}
            self.settings = {server: self.folder / SERVERS[server].file_name for server in recipe.publish.export}
        # Where the result has no record, the same run's reports and settings have none either.
        is_unrecorded = bool(self.results) and is_unrecorded_result(self.results[0])
        marked = filter(_has_settings_header, self.settings.values())
        self._unrecorded = [*self.reports.values(), *marked] if is_unrecorded else []
        for path in (*self.reports.values(), *self.settings.values()):
            storage.require_writable(path)
            if path not in self._unrecorded:
                own_files.require_replaceable(path, _OTHER_FOLDER if path in self.reports.values() else OTHER_SETTINGS)

    def set_aside_unrecorded(self) -> None:
        for path in self._unrecorded:
            if not own_files.is_replaceable(path):
                own_files.set_aside(path)

    def require_apart(self, drafter_names: Iterable[str], inputs: Sequence[Path]) -> None:
        """No output may replace an input or another output."""
        fix = "Change `output` in the recipe, -o or --folder."
        written = [lock_path(self._recipe_file), *self.results, *self.reports.values(), *self.settings.values()]
        written += [trust.located(name, self.folder) for name in drafter_names]
        places = [Path(os.path.realpath(path)) for path in written]
        for path, place in zip(written, places, strict=True):
            storage.require_not_input(path, [self._recipe_file, *inputs], fix)
            if sum(other.is_relative_to(place) for other in places) > 1:
                raise InputError(f"two of this run's outputs would be written to {path}", fix=fix)

    def _result_files(self, recipe: Recipe, output: str | Path | None) -> list[Path]:
        if recipe.sweep is None:
            if output:
                raise InputError("-o saves a sweep's result, and this recipe has no [sweep]", fix="Use --folder.")
            return []
        files = [trust.located(recipe.sweep.output, self.folder), *([storage.user_path(output)] if output else [])]
        for path in files:
            require_result_file(path)
        return files[:1] if files[0].resolve() == files[-1].resolve() else files


def _has_settings_header(path: Path) -> bool:
    return path.is_file() and first_characters(path, len(_SETTINGS_MARK)) == _SETTINGS_MARK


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


def place_outputs(job: Job, outputs: list[Output], folder: Path, pinned: Collection[str]) -> None:
    """Copies, not links: they must outlive the cache. A file with a hash in `pinned` is an earlier run's."""
    for output in outputs:
        pair = _pair(job, output.role)
        destination = trust.located(output.name, folder)
        if destination.is_symlink() and output.made.is_dir():
            raise InputError(f"{destination} is a link", fix=_OTHER_FOLDER)
        files = {trust.located(name, folder): file for name, file in output.files.items()}
        due = [path for path, file in files.items() if not (path.is_file() and sha256_of(path) == sha256_of(file))]
        is_converted = _is_converted(destination)
        for path in filter(Path.is_file, {*files, *destination.glob("*")}):
            if (path in files and path not in due) or (is_converted and sha256_of(path) in pinned):
                own_files.adopt(path)
        leftovers = leftovers_in(destination, [path.name for path in files]) if output.made.is_dir() else []
        for path in (*due, *leftovers):
            storage.require_not_input(path, pair.local_files)
        for path in due:
            storage.require_writable(path)
            if not is_converted:
                own_files.require_replaceable(path, _OTHER_FOLDER)
        for path in due:
            storage.require_space(path, files[path].stat().st_size)
            if not own_files.is_replaceable(path):  # damaged, or edited
                own_files.set_aside(path)
            with own_files.writing(path, _OTHER_FOLDER) as partial:
                shutil.copyfile(files[path], partial)
        for path in leftovers:
            own_files.remove(path)
        write_model_card(pair, destination, output.converted)


def _is_converted(place: Path) -> bool:
    with suppress(SpecdecError, OSError):
        if place.is_dir():
            return own_config(place) is not None
        source = LocalSource(place)
        return bool(place.is_file() and source.gguf and read_gguf_drafter(source).provenance)
    return False
