"""Read a config.json into a typed model."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from specdec.errors import InputError
from specdec.formats.drafter_classes import CLASSES
from specdec.formats.integrity import MAX_CONFIG_BYTES, require_shallow
from specdec.sources.source import Source
from specdec.textfiles import read_json_object

CONFIG = "config.json"
_NESTED = ("thinker_config", "text_config", "llm_config", "language_config")

Size = Annotated[int, Field(gt=0, lt=2**31)]
Parsed = TypeVar("Parsed", bound=BaseModel)


def read_config(source: Source) -> dict[str, Any]:
    """The config, with a multimodal model's text settings lifted to the top."""
    if CONFIG not in source.files:
        raise InputError(
            f"{source.label} has neither a config.json nor a GGUF file", fix="Name the folder that holds the model."
        )
    config = read_json_object(source.path(CONFIG), MAX_CONFIG_BYTES)
    require_shallow(config, f"the config.json of {source.label}")
    for key in _NESTED:
        if isinstance(nested := config.get(key), dict):
            config = {**config, **nested, "architectures": config.get("architectures") or nested.get("architectures")}
    return config


def architecture_of(config: dict[str, Any]) -> str:
    names = config.get("architectures")
    return str(names[0] if isinstance(names, list) and names else config.get("model_type", "unknown"))


def is_drafter_architecture(architecture: str) -> bool:
    return architecture in CLASSES or any(name in architecture.lower() for name in ("dflash", "dspark", "draftmodel"))


def parse_config(kind: type[Parsed], config: dict[str, Any], source: Source) -> Parsed:
    try:
        return kind.model_validate(config)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise InputError(
            f"the config.json of {source.label} can't be used",
            detail="\n".join(problems),
            fix="Correct it, or download it again.",
        ) from error
