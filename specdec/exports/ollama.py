"""A Modelfile for Ollama."""

import re

from specdec.catalog import NGRAM_KINDS, by_method
from specdec.entries.change import cannot_express
from specdec.exports.deployment import Deployment, ServerSettings, Translation
from specdec.exports.llamacpp import gguf_files
from specdec.quoting import file_name
from specdec.sources.ollama import is_blob, loras_of, manifests_by_name

_SERVER = "Ollama"
# A DRAFT of the architecture dflash, which DFlash2 shares, runs as DFlash. It takes any other for an MTP head.
_METHODS = by_method(
    {
        "dflash": "DRAFT",
        "dflash2": "DRAFT",
        "dspark": None,
        "mtp": "DRAFT",
        "eagle3": None,
        "draft": None,
        "ngram": None,
        **dict.fromkeys(NGRAM_KINDS),
    }
)
_INSTALLED_NAME = re.compile(r"\w[\w./-]*:[\w.-]+")
_PARAMETERS = {
    "num_gpu": "--n-gpu-layers",
    "main_gpu": "--main-gpu",
    "num_thread": "--threads",
    "num_batch": "--batch-size",
}


def modelfile(deployment: Deployment) -> ServerSettings:
    target, drafter = gguf_files(deployment, _SERVER)
    measured = Translation(deployment, _SERVER)
    measured.method_in(_METHODS)
    slots, context = measured.take_slots()
    # An n-max of 0 is written too: it turns off the drafting that a file may bring.
    parameters = {"draft_num_predict": deployment.trial.n_max, "num_ctx": context}
    parameters |= {name: measured.take_number(flag) for name, flag in _PARAMETERS.items()}
    marks = []
    if name := _installed_name(deployment, target):  # by its name, it keeps its template, parameters and LoRA
        if name != deployment.target.name:
            marks.append(f"The sweep ran on {file_name(deployment.target.name)}. {name} must be that same model.")
        target = name
        if measured.peek("--lora") in [str(lora) for lora in loras_of(name)]:
            measured.take("--lora")
    lines = [f"FROM {_path(target)}", *([f"DRAFT {_path(drafter)}"] if drafter else [])]
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items() if value is not None]

    variables = [f"OLLAMA_NUM_PARALLEL={slots}"] if slots and slots > 1 else []
    if (cache := measured.peek("--cache-type-k")) and cache == measured.peek("--cache-type-v"):
        measured.take_flags(["-ctk", "-ctv"])
        variables.append(f"OLLAMA_KV_CACHE_TYPE={cache}")
    marks += [f"Start Ollama with {' '.join(variables)}"] if variables else []
    return ServerSettings("\n".join(lines) + "\n", [*marks, *measured.finish()], translated_for=_SERVER)


def _installed_name(deployment: Deployment, target: str) -> str | None:
    """Only Ollama loads some models of its library. They are measured as another GGUF, and named with --name."""
    if _INSTALLED_NAME.fullmatch(deployment.name) and deployment.name.lower() in manifests_by_name():
        return deployment.name
    return deployment.target.name if is_blob(target) and _INSTALLED_NAME.fullmatch(deployment.target.name) else None


def _path(path: str) -> str:
    if '"' in path or not path.isprintable():
        raise cannot_express("a Modelfile", repr(path), "It has no way to escape a quote or a control character.")
    return f'"{path}"' if " " in path else path
