"""A model's default settings for LM Studio."""

import json
import re
from contextlib import suppress

from specdec.catalog import NGRAM_KINDS, by_method
from specdec.entries.change import cannot_express
from specdec.exports.deployment import Deployment, ServerSettings, Translation
from specdec.exports.llamacpp import gguf_files
from specdec.quoting import file_name

_SERVER = "LM Studio"
_DEFAULTS_FOLDER = "~/.lmstudio/.internal/user-concrete-model-default-config"
_IN_ITS_MODELS = re.compile(r".*/(?:\.lmstudio|lm-studio)/models/(.+)")
_LOAD, _DRAFTING = "llm.load.", "llama.speculativeDecoding."
_OWN_MTP = "draftMtp"  # the head that lies in the target's file
_METHODS = by_method(
    {
        "dflash": "draftDflashSidecar",
        "dflash2": "draftDflashSidecar",
        "dspark": "draftDsparkSidecar",
        "mtp": "draftMtpSidecar",
        "eagle3": None,
        "draft": "draftSimple",
        "ngram": None,
        **dict.fromkeys(NGRAM_KINDS),
    }
)
_NUMBERS = {
    "contextLength": "--ctx-size",
    "numParallelSessions": "--parallel",
    "llama.cpuThreadPoolSize": "--threads",
    "llama.evalBatchSize": "--batch-size",
    "llama.physicalBatchSize": "--ubatch-size",
}


def model_defaults(deployment: Deployment) -> ServerSettings:
    target, drafter = gguf_files(deployment, _SERVER)
    measured = Translation(deployment, _SERVER)
    method = measured.method_in(_METHODS)
    method = _OWN_MTP if method and not drafter else method
    # Each switch is written, since one that is on already would stay on.
    drafting: dict[str, object] = {switch: switch == method for switch in (_OWN_MTP, *filter(None, _METHODS.values()))}
    drafting["draftModel"] = ""
    place = f"{_DEFAULTS_FOLDER}/{_among_its_models(target) or 'PUBLISHER/MODEL/FILE.gguf'}.json"
    marks = [f"Set these in the model's load settings, or put them into its file while LM Studio is closed: {place}"]
    if drafter:
        # It loads only from its own folder, where a model lies two levels down.
        own_place = _among_its_models(drafter)
        drafting["draftModel"] = own_place or f"specdec/{deployment.name}-drafter/{file_name(drafter)}"
        marks += [] if own_place else [f"First copy {drafter} to {drafting['draftModel']} in its models folder."]
    if method:
        drafting |= {
            "draftMaxTokens": deployment.trial.n_max,
            "draftMinTokens": measured.take_number("--spec-draft-n-min") or 0,
            "draftMinContinueProbability": _p_min(measured),
        }
    values = {_DRAFTING + key: value for key, value in drafting.items()} | _load_settings(measured)
    fields = [{"key": _LOAD + key, "value": value} for key, value in values.items()]
    text = json.dumps({"preset": "", "operation": {"fields": []}, "load": {"fields": fields}}, indent=2)
    return ServerSettings(text + "\n", [*marks, *measured.finish()], translated_for=_SERVER)


def _among_its_models(file: str) -> str | None:
    found = _IN_ITS_MODELS.fullmatch(file.replace("\\", "/"))
    return found[1] if found else None


def _p_min(measured: Translation) -> float:
    given = measured.take("--spec-draft-p-min") or "0"
    with suppress(ValueError):
        if 0 <= float(given) <= 1:
            return float(given)
    raise cannot_express(_SERVER, f"--spec-draft-p-min {given}")


def _load_settings(measured: Translation) -> dict[str, object]:
    values: dict[str, object] = {
        key: number for key, flag in _NUMBERS.items() if (number := measured.take_number(flag))
    }
    for half in "kv":
        if cache_type := measured.take(f"--cache-type-{half}"):
            values[f"llama.{half}CacheQuantizationType"] = {"checked": True, "value": cache_type}
    if measured.peek("--flash-attn") in ("on", "off"):
        values["llama.flashAttention"] = measured.take("--flash-attn") == "on"
    if measured.peek("--n-gpu-layers") in ("0", "all"):  # it takes a share of the layers, not their number
        values["llama.acceleration.offloadRatio"] = int(measured.take("--n-gpu-layers") == "all")
    return values
