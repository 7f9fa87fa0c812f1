"""Make a verified pair's drafter folder for ExLlamaV3, or find the one already made."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from specdec import processes, storage
from specdec.catalog import EXLLAMA
from specdec.checks.findings import Pair, Verification
from specdec.conversion.exl3.config import RECORD, matched_config
from specdec.errors import ExternalError, InputError, SpecdecError
from specdec.formats.description import Drafter, Model
from specdec.formats.hf_config import CONFIG
from specdec.formats.hf_tokenizer import TOKENIZER_FILES
from specdec.formats.reader import read_drafter
from specdec.formats.safetensors_header import INDEX
from specdec.pairing.pairs import require_compatible, verify_pair
from specdec.sources.source import LocalSource
from specdec.textfiles import read_json_object
from specdec.toolchain.exllama.installation import Installation
from specdec.toolchain.exllama.quantising import quantise

DEFAULT_BITS, UNQUANTISED = 4.0, 16.0
# Raise it when the same input must give other bytes, so that cached folders are made anew.
_CONVERTER_REVISION = 1
_QUANTISATION = "quantization_config"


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
        storage.require_space(path, sum(map(drafter.source.size, drafter.weight_files)))
        weights = drafter
        if needs_quantiser(drafter, options.bits):
            weights = _quantised(pair, options, config)
            config[_QUANTISATION] = read_json_object(weights.source.path(CONFIG))[_QUANTISATION]
        with storage.replacing(path) as partial:
            partial.mkdir()
            # The user's folder gets copies, so that it survives a cleared cache and an edit changes nothing else.
            _place(weights, (*weights.weight_files, INDEX, f"{_QUANTISATION}.json"), partial, link=not output)
            _place(target, TOKENIZER_FILES, partial, link=False)
            _write_config(partial, config)
            storage.remove(path)
    return path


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
            return _read_quantised(folder, pair)
        storage.require_space(work, 2 * sum(map(drafter.source.size, drafter.weight_files)))
        with storage.replacing(folder) as partial:
            source = work / "input"
            storage.remove(source)
            source.mkdir(parents=True)
            _place(drafter, drafter.weight_files, source, link=True)
            _write_config(source, config)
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


def _place(model: Model, names: Iterable[str], folder: Path, *, link: bool) -> None:
    for name in set(names) & set(model.source.files):
        file = model.source.path(name).resolve()
        if link:
            with suppress(OSError):  # another disk
                (folder / name).hardlink_to(file)
                continue
        shutil.copyfile(file, folder / name)


def _write_config(folder: Path, config: Mapping[str, Any]) -> None:
    (folder / CONFIG).write_bytes(json.dumps(config, indent=2).encode() + b"\n")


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
    with suppress(SpecdecError):
        return not read_drafter(LocalSource(folder)).damage
    return False


def _require_replaceable(path: Path, pair: Pair, force: bool) -> None:
    """Replacing a folder deletes all that it holds, so only specdec's own output is ever replaced."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    inputs = (Path(model.source.reference) for model in (pair.drafter, pair.target) if not model.source.repo)
    storage.require_not_input(path, inputs, "Choose another output folder.")
    if own_config(path) is None:
        raise InputError(f"{path} exists and specdec did not write it", fix="Choose another output folder.")
    if not force:
        raise InputError(f"{path} exists and is another drafter", fix="Choose another name, or add --force.")
