"""LM Studio's settings for one model. It does not document them, so whatever has no flag here is named."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from specdec.entries.change import Change, newline_at
from specdec.entries.entry import Entry
from specdec.entries.formats.command import NAME, USE_THE_PROCESS
from specdec.errors import InputError
from specdec.textfiles import read_json_object
from specdec.toolchain.llamacpp.drafting import SPEC_TYPE, types_in
from specdec.toolchain.llamacpp.flags import Flag, values_of

_FOLDER = "user-concrete-model-default-config"
_DRAFTING = "llm.load.llama.speculativeDecoding."
_DRAFTER = "--spec-draft-model"
# By the last part of their keys.
_NUMBERS = {
    "draftMaxTokens": "--spec-draft-n-max",
    "draftMinTokens": "--spec-draft-n-min",
    "draftMinContinueProbability": "--spec-draft-p-min",
}
_TYPES = {
    "draftMtp": "draft-mtp",
    "draftMtpSidecar": "draft-mtp",
    "draftSimple": "draft-simple",
    "draftDflashSidecar": "draft-dflash",
    "draftDsparkSidecar": "draft-dspark",
}
_VALUES = {
    "contextLength": "--ctx-size", "cpuThreadPoolSize": "--threads", "evalBatchSize": "--batch-size",
    "physicalBatchSize": "--ubatch-size", "numParallelSessions": "--parallel", "temperature": "--temp",
    "kCacheQuantizationType": "--cache-type-k", "vCacheQuantizationType": "--cache-type-v", "topKSampling": "--top-k",
    "topPSampling": "--top-p", "minPSampling": "--min-p", "repeatPenalty": "--repeat-penalty",
    "presencePenalty": "--presence-penalty", "contextCheckpoints": "--ctx-checkpoints",
}  # fmt: skip
# The flag for each value that has one.
_CHOICES: dict[str, dict[object, str]] = {
    "flashAttention": {True: "--flash-attn on", False: "--flash-attn off"},
    "offloadKVCacheToGpu": {True: "--kv-offload", False: "--no-kv-offload"},
    "useUnifiedKvCache": {True: "--kv-unified", False: "--no-kv-unified"},
    "offloadRatio": {1: "-ngl 999", "max": "-ngl 999", 0: "-ngl 0", "off": "-ngl 0"},
    "numCpuExpertLayersRatio": {1: "--cpu-moe", "max": "--cpu-moe", 0: "", "off": ""},
}
_LAYOUTS = ((2, None), (4, None), ("\t", None), (None, None), (None, (",", ":")))  # indent and separators
_WHEN_UNCHECKED = {"topPSampling": 1, "minPSampling": 0, "repeatPenalty": 1}


def read(text: str, path: Path) -> dict[str, Entry]:
    values, (models, model) = _values(_config(text)), _places(path)
    flags = [Flag("--model", (str(models / model),))] if model else []
    unused = []
    for key, value in values.items():
        if key in _VALUES:
            flags.append(Flag(_VALUES[key], (str(value),)))
        elif key in _CHOICES and (isinstance(value, dict | list) or value not in _CHOICES[key]):
            raise InputError(f"LM Studio works out its own flags from the {key} in {path}", fix=USE_THE_PROCESS)
        elif key in _CHOICES:
            flags += [Flag(words[0], (*words[1:],))] if (words := _CHOICES[key][value].split()) else []
        elif key not in (*_NUMBERS, *_TYPES, "draftModel"):
            unused.append(key)
    if chosen := [key for key in _TYPES if values.get(key) is True]:
        flags.append(Flag(SPEC_TYPE, (",".join(_TYPES[key] for key in chosen),)))
        if values.get("draftModel") and chosen != ["draftMtp"]:
            flags.append(Flag(_DRAFTER, (str(models / values["draftModel"]),)))
        flags += [Flag(flag, (str(values[key]),)) for key, flag in _NUMBERS.items() if key in values]
    elif values.get("draftModel") and values.keys().isdisjoint(_TYPES):
        unused.append("draftModel")
    notes = [f"These settings have no flag, and are left out: {', '.join(unused)}."] if unused else []
    notes.append(
        "LM Studio has its own engine and defaults. To measure with those, load the model and run specdec tune."
    )
    if not model:
        notes.append("The file's place does not tell which GGUF file it is for.")
    return {NAME: Entry(None, flags, name=NAME, notes=notes)}


def edit(text: str, path: Path, name: str, change: Change) -> str:
    """The file is written anew, and so only if that gives its own layout back."""
    config = _config(text)
    start, end = text.index("{"), text.rindex("}") + 1

    def written(indent: int | str | None, separators: tuple[str, str] | None) -> str:
        body = json.dumps(config, indent=indent, separators=separators, ensure_ascii=False)
        return text[:start] + body.replace("\n", newline_at(text, 0)) + text[end:]

    if not (layout := next((each for each in _LAYOUTS if written(*each) == text), None)):
        raise ValueError("It is not laid out as LM Studio saves it")
    kept = [flag for flag in read(text, path)[name].flags if flag.name not in change.names]
    fields = config.setdefault("load", {}).setdefault("fields", [])
    prefix = next(iter(re.findall(r'"(llm\.load\.[\w.]*speculativeDecoding\.)', text)), _DRAFTING)
    wanted = _fields([*kept, *change.wanted], change, _places(path)[0])
    for field in list(fields):
        key = field["key"].rpartition(".")[2]
        if key in wanted or key in _TYPES:
            field["value"] = wanted.pop(key, False)
        elif key in _NUMBERS and SPEC_TYPE not in change.dropped:
            fields.remove(field)
    fields += [{"key": prefix + key, "value": value} for key, value in wanted.items()]
    return written(*layout)


def lines(text: str, path: Path, name: str, flags: Sequence[Flag]) -> list[str]:
    """As fields of `load`."""
    fields = _fields(flags, Change(), None)
    return [json.dumps({"key": _DRAFTING + key, "value": value}, ensure_ascii=False) for key, value in fields.items()]


def _fields(flags: Sequence[Flag], change: Change, models: Path | None) -> dict[str, object]:
    values, types = values_of(flags), [*types_in(flags)]
    if others := change.names - {SPEC_TYPE, _DRAFTER, *_NUMBERS.values()}:
        raise ValueError(f"specdec writes only the drafting for LM Studio, and not {', '.join(sorted(others))}")
    fields: dict[str, object] = {key: json.loads(values[flag]) for key, flag in _NUMBERS.items() if flag in values}
    if types:
        keys = [key for key, kind in _TYPES.items() if [kind] == types and (key != "draftMtp") == (_DRAFTER in values)]
        if not keys:
            raise ValueError(f"LM Studio has no setting for {','.join(types)}")
        fields[keys[0]] = True
    if drafter := values.get(_DRAFTER):
        if models and not Path(drafter).is_relative_to(models):
            raise ValueError(
                f"LM Studio loads a drafter only from {models}. Copy it into a PUBLISHER/MODEL folder there"
            )
        fields["draftModel"] = (
            Path(drafter).relative_to(models).as_posix() if models else f"PUBLISHER/MODEL/{Path(drafter).name}"
        )
    return fields


def _config(text: str) -> dict[str, Any]:
    with suppress(ValueError, AttributeError, KeyError, TypeError, RecursionError):
        config: dict[str, Any] = json.loads(text.removeprefix("\ufeff"))
        if _values(config) or "load" in config:
            return config
    raise ValueError("It is not JSON with the fields of load and operation")


def _values(config: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for field in (field for part in ("load", "operation") for field in config.get(part, {}).get("fields", [])):
        key, value = field["key"].rpartition(".")[2], field["value"]
        if isinstance(value, dict) and "checked" in value:
            value = value["value"] if value["checked"] else _WHEN_UNCHECKED.get(key)
        if value is not None:
            values[key] = value
    return values


def _places(path: Path) -> tuple[Path, Path | None]:
    """LM Studio's folder of models, and the model's file in it. The settings' own path names that."""
    root = next((folder for folder in path.absolute().parents if folder.name == _FOLDER), None)
    home = root.parent.parent if root else Path.home() / ".lmstudio"
    settings = read_json_object(home / "settings.json") if (home / "settings.json").is_file() else {}
    model = path.absolute().relative_to(root).with_suffix("") if root and path.stem.endswith(".gguf") else None
    return Path(settings.get("downloadsFolder") or home / "models"), model
