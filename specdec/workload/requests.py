"""One request to an engine, and the options that shape it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf

from specdec.workload.captures import Captures, captures_at, is_address

Message = Mapping[str, Any]  # as OpenAI's chat API has it
TEMPLATED = "templated"  # marks a lone message whose text has been through the chat template already

# A measurement sets these itself.
_NOT_FILTERED = ("model", "messages", "stream", "max_tokens", "max_completion_tokens", "n_predict")


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    thinking: bool | None = None  # None: as the chat template has it
    timeout: float = 1800  # seconds, after which the engine counts as hung
    top_k: int | None = None  # None: as the engine has it
    min_p: float | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)  # a logged request's other fields, such as its tools
    reads_once: bool = False  # the engine may restore what it has read of this prompt before, and not time that

    def sampling_fields(self) -> dict[str, Any]:
        names = ("max_tokens", "temperature", "top_p", "top_k", "min_p", "seed")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def templated_text(self) -> str | None:
        """The whole prompt, if it is to be continued as it is."""
        return self.messages[-1]["content"] if self.messages and self.messages[-1].get(TEMPLATED) else None

    def path_and_body(self) -> tuple[str, dict[str, Any]]:
        """For an OpenAI-compatible server that also continues plain text."""
        if self.templated_text is None:
            return "/v1/chat/completions", self.chat_fields()
        return "/v1/completions", {"prompt": self.templated_text, **self.sampling_fields(), **self.extras}

    def chat_fields(self) -> dict[str, Any]:
        """As an OpenAI-compatible server takes it."""
        fields = {"messages": [*map(dict, self.messages)], **self.sampling_fields(), **self.extras}
        if self.thinking is not None:
            fields["chat_template_kwargs"] = fields.get("chat_template_kwargs", {}) | {"enable_thinking": self.thinking}
        return fields


DEFAULT_SAMPLING = {"temperature": 0.0, "top_p": 1.0}


@dataclass(frozen=True)
class Filters:
    """What a proxy does to each request, in this order. A key may be a path with dots; a final ? makes it a default."""

    stripped: Sequence[str] = ()
    values: Mapping[str, Any] = field(default_factory=dict)

    def applied(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        body = copy.deepcopy(dict(fields))

        def place(path: str) -> tuple[dict[str, Any], str]:
            *parents, key = path.removesuffix("?").split(".")
            holder = body
            for parent in parents:
                holder[parent] = holder[parent] if isinstance(holder.get(parent), dict) else {}
                holder = holder[parent]
            return holder, key

        for holder, key in map(place, self.stripped):
            holder.pop(key, None)
        for path, value in self.values.items():
            holder, key = place(path)
            holder[key] = holder.get(key, value) if path.endswith("?") else value
        return {key: value for key, value in body.items() if key not in _NOT_FILTERED and value != {}}


class Sampling(BaseModel):
    """None is as a prompt's entry has it, or else as DEFAULT_SAMPLING or the engine does."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    temperature: Annotated[float, Field(ge=0, le=10)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None  # servers spell "off" as 0 or -1
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None


_AnAddress = BeforeValidator(lambda given: captures_at(given) if is_address(given) else given)


class RequestOptions(Sampling):
    """What the engine is asked."""

    # A file or a folder, what a JSON file would list, or what a proxy has kept.
    prompts: Annotated[Path | list[Any] | InstanceOf[Captures] | None, _AnAddress] = None
    system: str | None = None
    max_tokens: Annotated[int, Field(ge=2, le=2**20)] = 128
    thinking: bool | None = None
    depth: Annotated[int, Field(ge=0, le=2**22)] = 0  # tokens of filler before each prompt
    concurrency: Annotated[int, Field(ge=1, le=256)] = 1
    context: Annotated[int, Field(gt=0, le=2**24)] | None = None  # tokens a request; none: enough for the workload

    def given(self) -> dict[str, Any]:
        """Those that are not at their default."""
        return {name: value for name, value in self if value != type(self).model_fields[name].default}

    def engine_settings(self) -> set[str]:
        """The fields of a request that are left to the engine's own flags."""
        return set()
