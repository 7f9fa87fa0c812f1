"""Make a verified pair's drafter folder for ExLlamaV3, or find the one already made."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specdec import own_files, processes, storage
from specdec.catalog import EXLLAMA
from specdec.checks.findings import Pair, Verification
from specdec.conversion.exl3.config import RECORD, matched_config
from specdec.errors import ExternalError, InputError, SpecdecError
from specdec.formats.description import Drafter, Model
from specdec.formats.hf_config import CONFIG
from specdec.formats.hf_tokenizer import TOKENIZER_FILES
from specdec.formats.integrity import blank_tensors
from specdec.formats.reader import read_drafter, stored_tensors
from specdec.formats.safetensors_header import INDEX
from specdec.pairing.pairs import require_compatible, verify_pair
from specdec.sources.source import LocalSource
from specdec.textfiles import read_json_object
from specdec.toolchain.exllama.installation import Installation, quantise

DEFAULT_BITS, UNQUANTISED = 4.0, 16.0
# Raise it when the same input must give other bytes, so that cached folders are made anew.
_CONVERTER_REVISION = 1
_QUANTISATION = "quantization_config"
_BESIDE_WEIGHTS = (INDEX, f"{_QUANTISATION}.json")
# The config of a folder that is being written: no engine loads it, and a rerun goes on there.
_UNFINISHED = {RECORD: "unfinished"}


@dataclass(frozen=True)
class Exl3Options:
    bits: float
    tap_shift: int
    installation: Installation


def choose_bits(drafter: Drafter, bits: float | None) -> float:
    if bits is not None and not (1 <= bits <= 8 or bits == UNQUANTISED):
        raise InputError(f"EXL3 can't store {bits:g} bits a weight", fix="Use --bits 1 to 8, or 16 for unquantised.")
    if drafter.format == "gguf":
        raise InputError(f"ExLlamaV3 can't load the GGUF {drafter.label}", fix="Name the original safetensors drafter.")
    if drafter.format == "exl3" and bits not in (None, drafter.bits):
        raise InputError(
            f"{drafter.label} is quantised already", fix="Leave out --bits, or name the original safetensors drafter."
        )
    return float(bits or drafter.bits or DEFAULT_BITS)


def needs_quantiser(drafter: Drafter, bits: float) -> bool:
    return drafter.format != "exl3" and bits != UNQUANTISED


def require_fit(pair: Pair, tap_shift: int) -> Verification:
    """Verify the pair as it will be written."""
    return require_compatible(replace(pair, drafter=replace(pair.drafter, tap_shift=tap_shift)), EXLLAMA)


def write_exl3_drafter(
    pair: Pair, options: Exl3Options, output: str | Path | None = None, *, force: bool = False
) -> Path:
    drafter, target = pair.drafter, pair.target
    record = {
        "converter": _CONVERTER_REVISION,
        "drafter": drafter.source.identity(drafter.files),
        "target": target.identity,
        "bits": options.bits,
        "trained_for": pair.trained_for,
    }
    reads_it = options.installation.reads_tap_shift
    config = matched_config(drafter, target, options.tap_shift, record, engine_reads_it=reads_it)
    path = _destination(drafter, options, output, config)
    with storage.locked(path):
        if not force and _holds(path, config):
            return path
        if output:
            _require_replaceable(path, pair, force)
        storage.require_writable(path / CONFIG)
        storage.require_space(path, drafter.size_bytes)
        weights = drafter
        if needs_quantiser(drafter, options.bits):
            weights = _quantised(pair, options, config)
            config[_QUANTISATION] = read_json_object(weights.source.path(CONFIG))[_QUANTISATION]
        files = _files(weights, (*weights.weight_files, *_BESIDE_WEIGHTS)) | _files(target, TOKENIZER_FILES)
        if output:
            _write_output(path, files, config, force)
        else:
            with storage.replacing(path) as partial:
                _link_or_copy(files, partial, config)
                storage.remove(path)
            _record(path)
    return path


def _write_output(folder: Path, files: Mapping[str, Path], config: Mapping[str, Any], force: bool) -> None:
    """Copies, so that they survive a cleared cache and an edit changes nothing else. The user's own files stay."""
    leftovers = leftovers_in(folder, files)
    own_files.write_text(folder / CONFIG, _config_text(_UNFINISHED), force=force)
    for file in leftovers:
        own_files.remove(file)
    for name, file in files.items():
        with own_files.writing(folder / name, force=force) as partial:
            shutil.copyfile(file, partial)
    own_files.write_text(folder / CONFIG, _config_text(config), force=True)


def leftovers_in(folder: Path, names: Collection[str]) -> list[Path]:
    """An earlier drafter's files that one of these files does not replace. An engine would load the weights too."""
    weights = [file for file in (*folder.glob("*.safetensors"), folder / INDEX) if file.name not in names]
    for file in filter(Path.exists, weights):
        own_files.require_replaceable(file, "It would be loaded with the new drafter. Move it, or use another folder.")
    return [*weights, *(folder / name for name in (*_BESIDE_WEIGHTS, *TOKENIZER_FILES) if name not in names)]


def _quantised(pair: Pair, options: Exl3Options, config: Mapping[str, Any]) -> Drafter:
    """The quantiser's own output, which every target and tap_shift share."""
    drafter = pair.drafter
    key = storage.short_digest(
        _CONVERTER_REVISION, config[RECORD]["drafter"], options.bits, options.installation.version
    )
    folder = storage.cache_path("quantised", key)
    # Kept after a failure or Ctrl-C, so that the next attempt goes on from there.
    work = folder.with_name(f"work-{key}")
    with storage.locked(folder):
        with suppress(SpecdecError):
            if _is_whole(folder):
                return _read_quantised(folder, pair)
        storage.require_space(work, 2 * drafter.size_bytes)
        with storage.replacing(folder) as partial:
            source = work / "input"
            storage.remove(source)
            _link_or_copy(_files(drafter, drafter.weight_files), source, config)
            log = quantise(options.installation, source, partial, work, options.bits)
            storage.remove(work)
            try:
                _read_quantised(partial, pair)
            except SpecdecError as error:
                raise ExternalError(
                    "ExLlamaV3's quantiser ended without a usable drafter",
                    detail=f"{error.message}\n{processes.last_lines(log)}",
                    fix="Upgrade ExLlamaV3, or use --bits 16.",
                ) from error
            storage.remove(folder)
        _record(folder)
        return _read_quantised(folder, pair)


def _read_quantised(folder: Path, pair: Pair) -> Drafter:
    if not (folder / CONFIG).is_file():
        raise ExternalError("It wrote nothing, or stopped before its config.")
    made = read_drafter(LocalSource(folder))
    if made.format != "exl3":
        raise ExternalError("Its output is not marked as EXL3.")
    # Layer ids are not its work, and are written anew.
    as_trained = replace(made, target_layer_ids=pair.drafter.target_layer_ids, tap_shift=0)
    for finding in verify_pair(Pair(as_trained, pair.target), EXLLAMA).findings:
        if finding.severity == "error":
            raise ExternalError(finding.message)
    return made


def _files(model: Model, names: Iterable[str]) -> dict[str, Path]:
    return {name: model.source.path(name).resolve() for name in names if name in model.source.files}


def _link_or_copy(files: Mapping[str, Path], folder: Path, config: Mapping[str, Any]) -> None:
    """A new folder in the cache. Weights are linked, where they lie on the same disk."""
    folder.mkdir(parents=True)
    for name, file in files.items():
        if name.endswith(".safetensors"):
            with suppress(OSError):
                (folder / name).hardlink_to(file)
                continue
        shutil.copyfile(file, folder / name)
    (folder / CONFIG).write_bytes(_config_text(config).encode())


def _record(folder: Path) -> None:
    for file in folder.iterdir():
        own_files.adopt(file)


def _config_text(config: Mapping[str, Any]) -> str:
    return json.dumps(config, indent=2) + "\n"


def _destination(drafter: Drafter, options: Exl3Options, output: str | Path | None, config: Mapping[str, Any]) -> Path:
    suffix = "" if drafter.format == "exl3" else f"-exl3-{options.bits:g}bpw"
    name = re.sub(r"[^\w.-]+", "-", drafter.label.rpartition("/")[2] + suffix)
    if output is None:
        return storage.cache_path("drafters", storage.short_digest(config, options.installation.version), name)
    path = storage.user_path(output).resolve()
    if not path.is_dir() or (path / CONFIG).exists():
        return path
    # A folder of other things, such as TabbyAPI's models/, gets the drafter inside it.
    return path / name if any(path.iterdir()) or path == Path.cwd() or os.path.ismount(path) else path


def own_config(folder: Path) -> dict[str, Any] | None:
    with suppress(SpecdecError, OSError):
        config = read_json_object(folder / CONFIG)
        return config if RECORD in config else None
    return None


def _holds(folder: Path, config: Mapping[str, Any]) -> bool:
    existing = own_config(folder)
    if existing is None or existing | {_QUANTISATION: None} != {**config, _QUANTISATION: None}:
        return False
    return _is_whole(folder)


def _is_whole(folder: Path) -> bool:
    """Files without a record are judged by their headers and a sample of each tensor."""
    with suppress(SpecdecError, OSError):
        made = read_drafter(LocalSource(folder))
        if made.damage or blank_tensors(made.source, stored_tensors(made)):
            return False
        files = _files(made, (*made.files, *_BESIDE_WEIGHTS, *TOKENIZER_FILES)).values()
        return all(own_files.is_unchanged(file, Path.is_file) for file in files)
    return False


def _require_replaceable(path: Path, pair: Pair, force: bool) -> None:
    """Not even `force` writes into the folder of a model that is not specdec's."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    inputs = (Path(model.source.reference) for model in (pair.drafter, pair.target) if not model.source.repo)
    storage.require_not_input(path, inputs, "Choose another output folder.")
    if own_config(path) is None:
        raise InputError(f"{path} exists and specdec did not write it", fix="Choose another output folder.")
    if not force and own_config(path) != _UNFINISHED:
        raise InputError(f"{path} holds another drafter, or one that is edited or damaged", fix=own_files.OR_FORCE)
