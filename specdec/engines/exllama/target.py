"""Get a language model's folder ready for ExLlamaV3 to run."""

from pathlib import Path

from specdec import progress
from specdec.engines.exllama.engine import Chat
from specdec.errors import InputError, RefusedError
from specdec.formats.description import Model, Target
from specdec.formats.exl3 import PADDING
from specdec.formats.hf_config import CONFIG
from specdec.formats.hf_tokenizer import optional_json
from specdec.textfiles import read_text

_ASK_ABOVE_BYTES = 2 * 10**9
_USE_OWN_FOLDER = "If you have the model as EXL3, name that folder instead."


def approve_model(model: Target, consent: progress.Consent) -> None:
    """Raise now, before any long step, if the model can't run or the user declines its download."""
    if model.format == "gguf":
        raise InputError(f"ExLlamaV3 can't load the GGUF {model.label}", fix="Name an EXL3 or safetensors folder.")
    if not model.weight_files:
        raise InputError(f"{model.label} holds no weights, and a sweep must run them", fix=_USE_OWN_FOLDER)
    if model.damage:
        raise InputError(f"{model.label} is damaged", detail="\n".join(model.damage), fix="Download it again.")
    if "tokenizer.json" not in model.source.files:
        raise InputError(f"{model.label} has no tokenizer.json, which ExLlamaV3 needs", fix="Add the model's own.")
    # Mixtures of experts are padded, and the quantiser has already run whatever it wrote.
    if model.hidden_size % PADDING and model.format != "exl3" and not model.expert_count:
        raise RefusedError(
            f"ExLlamaV3 can't run {model.label}",
            detail=f"Its hidden size is {model.hidden_size}, and the kernels need a multiple of {PADDING}.",
            fix="Measure it on llama.cpp: --engine llama-server.",
        )
    download = sum(model.source.size(name) for name in _needed(model) if not model.source.is_here(name))
    if download > _ASK_ABOVE_BYTES:
        cost = f"Running {model.label} needs a download of {progress.format_size(download)}."
        progress.require_consent(consent, cost, _USE_OWN_FOLDER)


def downloaded_folder(model: Model) -> Path:
    for name in _needed(model):
        model.source.path(name)
    return model.source.path(CONFIG).parent.absolute()


def read_chat(target: Target) -> Chat:
    source = target.source
    settings = optional_json(source, "special_tokens_map.json") | optional_json(source, "tokenizer_config.json")
    template = optional_json(source, "chat_template.json").get("chat_template") or settings.get("chat_template")
    if "chat_template.jinja" in source.files:
        template = read_text(source.path("chat_template.jinja"))
    if isinstance(template, list):
        named = {entry.get("name"): entry.get("template") for entry in template if isinstance(entry, dict)}
        template = named.get("default")
    if not template or not isinstance(template, str):
        raise InputError(f"{target.label} has no chat template", fix="Put one in its folder as chat_template.jinja.")
    spelled = {key: value.get("content") if isinstance(value, dict) else value for key, value in settings.items()}
    return Chat(
        template, {key: text for key, text in spelled.items() if key.endswith("_token") and isinstance(text, str)}
    )


def _needed(model: Model) -> list[str]:
    """ExLlamaV3 also reads side files, such as a vision tower's settings or an MTP head stored apart."""
    kinds = (".json", ".safetensors") if model.format == "exl3" else (".json",)
    return sorted(
        {*model.weight_files, *(name for name in model.source.files if name.endswith(kinds) and "/" not in name)}
    )
