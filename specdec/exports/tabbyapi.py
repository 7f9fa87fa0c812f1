"""The model and draft sections of TabbyAPI's config.yml."""

import re
from pathlib import PurePath

import yaml

from specdec.catalog import EXLLAMA, NGRAM_KINDS, by_method
from specdec.entries.change import cannot_express
from specdec.errors import RefusedError
from specdec.exports.deployment import Deployment, ServerSettings, Translation
from specdec.quoting import file_name

_SERVER = "TabbyAPI"
_MODES = by_method(
    {
        "dflash": "model",
        "dflash2": "model",
        "dspark": None,
        "mtp": "mtp",
        "eagle3": None,
        "draft": "model",
        "ngram": "ngram",
        **dict.fromkeys(NGRAM_KINDS),
    }
)
_PAGE_TOKENS = 256
_DRAFT_CACHE_MODES = ("FP16", "Q8", "Q6", "Q4")


def config(deployment: Deployment) -> ServerSettings:
    is_native, trial = deployment.engine == EXLLAMA, deployment.trial
    measured = Translation(deployment, _SERVER)
    mode = measured.method_in(_MODES, EXLLAMA) or "disabled"
    if mode == "mtp" and deployment.drafter:
        raise cannot_express(_SERVER, "an MTP head in a GGUF of its own")
    marks = deployment.notes_on_the_original

    measured.take("--tap-shift")  # the config in the drafter's folder holds it
    slots, context = measured.take_slots()
    model: dict[str, object] = {}
    if is_native and deployment.target.file:
        model |= _folder("model", deployment.target.file)
    if context:
        model |= {"max_seq_len": context, "cache_size": -(-context // _PAGE_TOKENS) * _PAGE_TOKENS * (slots or 1)}
    model |= {"max_batch_size": slots, "cache_mode": _cache_mode(measured, "--cache-type")}

    draft: dict[str, object] = {"draft_mode": mode}
    if mode == "model":
        draft |= _drafter(deployment, marks)
    if deployment.drafts:
        draft |= {"draft_num_tokens": trial.n_max, "draft_cache_mode": _draft_cache_mode(measured)}
    sections = {"model": model, "draft_model": draft}
    given = {name: {key: value for key, value in keys.items() if value is not None} for name, keys in sections.items()}
    text = yaml.safe_dump({name: keys for name, keys in given.items() if keys}, sort_keys=False, width=10**6)
    return ServerSettings(text, [*marks, *measured.finish()], translated_for=None if is_native else "ExLlamaV3")


def _drafter(deployment: Deployment, marks: list[str]) -> dict[str, object]:
    drafter = deployment.drafter
    if drafter and drafter.file and deployment.engine == EXLLAMA:
        return _folder("draft_model", drafter.file)
    if drafter is None or drafter.name.lower().endswith(".gguf"):
        raise RefusedError(
            f"{_SERVER} loads a drafter as safetensors or EXL3, and this result names neither",
            fix="Sweep with the original drafter, or on an EXL3 target.",
        )
    name = f"{file_name(drafter.name)}-exl3"
    marks.append(f"Make the drafter with `specdec convert --to exl3`, as {name} in TabbyAPI's models folder.")
    return {"draft_model_dir": "models", "draft_model_name": name}


def _folder(prefix: str, path: str) -> dict[str, object]:
    return {f"{prefix}_dir": str(PurePath(path).parent), f"{prefix}_name": PurePath(path).name}


def _draft_cache_mode(measured: Translation) -> str | None:
    mode = _cache_mode(measured, "--spec-draft-type")
    if mode and mode not in _DRAFT_CACHE_MODES:
        reason = f"A drafter's cache is one of {', '.join(_DRAFT_CACHE_MODES)}."
        raise cannot_express(_SERVER, f"a draft cache of {mode} bits", reason)
    return mode


def _cache_mode(measured: Translation, flag: str) -> str | None:
    keys, values = (measured.take(f"{flag}-{half}") for half in "kv")
    if keys is None and values is None:
        return None
    halves = [(half or "f16").lower() for half in (keys, values)]
    if set(halves) <= {"f16", "fp16"}:
        return "FP16"
    bits = [found[1] for half in halves if (found := re.fullmatch(r"q?([2-8])(?:_\d)?", half))]
    if len(bits) < len(halves):
        raise cannot_express(_SERVER, f"a cache of {' and '.join(halves)}", "Its caches have 16 bits, or 2 to 8.")
    return f"Q{bits[0]}" if bits[0] == bits[1] and bits[0] in "468" else ",".join(bits)
