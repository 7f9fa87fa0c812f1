"""Turn prompts into the requests of a sweep."""

import copy
import json
import random
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from statistics import mode
from typing import Any

from pydantic import BaseModel

from specdec import progress, storage
from specdec.errors import InputError
from specdec.textfiles import encodable
from specdec.workload.prompt_layouts import EXTRAS, Prompt
from specdec.workload.prompts import Reading, across_categories, sample_prompts
from specdec.workload.requests import TEMPLATED, Filters, Message, Request, RequestOptions, Sampling
from specdec.workload.traffic import TrafficLoad, load_of

CONTEXT_STEP = 4096
_TEMPLATE_ALLOWANCE = 512
_AFTER_FILLER = "\n\nNow a new task.\n"
# Common words, which every tokenizer holds whole: the filler has as many tokens as words and full stops.
_FILLER_WORDS = (
    ("The", "A", "One", "That", "Our", "Their", "Each", "This"),
    ("old", "young", "new", "small", "quiet", "busy", "local", "other"),
    ("teacher", "driver", "doctor", "writer", "student", "worker", "friend", "family"),
    ("found", "moved", "bought", "opened", "left", "made", "sold", "kept"),
    ("the", "a", "some", "another"),
    ("book", "table", "letter", "box", "map", "door", "picture", "key"),
    ("near", "behind", "inside", "outside"),
    ("the", "that", "our", "their"),
    ("river", "school", "market", "station", "garden", "office", "church", "bridge"),
)


class WorkloadRecord(BaseModel):
    prompts: int
    prompts_digest: str
    categories: list[str]  # each prompt's
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    min_p: float | None = None
    sampling_varies: bool = False  # prompts bring their own; the four above are then the commonest
    thinking: bool | None = None
    depth: int = 0
    concurrency: int = 1
    own_prompts: bool = False


class Workload:
    """The prompts of a sweep as requests."""

    def __init__(self, options: RequestOptions) -> None:
        self.options = options
        self._defaults: Mapping[str, Any] = {}
        self._filters = Filters()
        self._extras: Collection[str] = EXTRAS
        self.reading = Reading(options.prompts)
        self.prompts = self.reading.sample()

    @cached_property
    def requests(self) -> list[Request]:
        filler = filler_text(self.options.depth)
        return [self._request(prompt, filler, 1000 * index) for index, prompt in enumerate(self.prompts)]

    @property
    def categories(self) -> list[str]:
        return [prompt.category for prompt in self.prompts]

    @property
    def context(self) -> int:
        """The tokens that one request gets. No tokenizer makes more than one from a byte; the filler's are known."""
        longest = max(size_of(self._request(prompt, "", 0)) for prompt in self.prompts)
        needed = longest + self.options.max_tokens + round(self.options.depth * 1.02) + _TEMPLATE_ALLOWANCE
        return self.options.context or -(-needed // CONTEXT_STEP) * CONTEXT_STEP

    @property
    def is_repeatable(self) -> bool:
        """Whether a prompt gets the same answer each time."""
        return self.options.concurrency == 1 and not any(request.temperature for request in self.requests)

    @property
    def traffic(self) -> TrafficLoad:
        """The load that the prompts show, but for what flags have set."""
        shown = load_of(self.reading.pool)
        return replace(shown, **dict.fromkeys(vars(shown).keys() & self.options.model_fields_set))

    @property
    def warnings(self) -> list[str]:
        dropped = sorted(self._logged() & EXTRAS.keys() - {*self._extras})
        unable = [f"This engine can't take the prompts' own {', '.join(dropped)}."] if dropped else []
        return [*self.reading.warnings(), *unable]

    def fit(self, engine: str, extras: Collection[str]) -> None:
        """Keep to the `extras` that the engine takes. But an agent's request is another without its tools."""
        self._extras = extras
        for prompt in self.prompts:
            if TEMPLATED in prompt.messages[-1] and TEMPLATED not in extras:
                raise InputError(
                    f"{engine} can't replay {prompt.place} of {self.reading.name}, which is templated already",
                    fix="Measure a GGUF on a server that specdec starts, or use prompts with messages.",
                )
            uses_tools = "tools" in prompt.settings or any(message["role"] == "tool" for message in prompt.messages)
            if uses_tools and "tools" not in extras:
                raise InputError(
                    f"{engine} can't replay the tools in {prompt.place} of {self.reading.name}",
                    fix="Measure on another engine, or use prompts without tools.",
                )

    def serve_with(self, defaults: Mapping[str, Any], filters: Filters) -> None:
        """Send what a server gets through these filters, with its own sampling where a request has none."""
        self._defaults, self._filters = defaults, filters
        vars(self).pop("requests", None)

    @property
    def has_own_prompts(self) -> bool:
        return self.options.prompts is not None

    def in_mixed_order(self) -> "Workload":
        """With its categories taking turns, so that its first prompts stand for all."""
        mixed = copy.copy(self)
        mixed.draw_from(across_categories(self.prompts))
        return mixed

    def first(self, count: int, **options: Any) -> "Workload":
        """So many of its prompts, with these options changed."""
        smaller = copy.copy(self)
        smaller.options = self.options.model_copy(update=options)
        smaller.draw_from(self.prompts[:count])
        return smaller

    def draw_from(self, prompts: list[Prompt]) -> None:
        """Take its sample from these instead."""
        vars(self).pop("requests", None)
        self.prompts = sample_prompts(prompts)

    def announce(self) -> None:
        """Before the wait, so that a misread file costs none."""
        for line in self.reading.account():
            progress.note(line)
        used = {name for prompt in self.prompts for name in self._own_settings(prompt)}
        if used:
            progress.note(f"Sent as the prompts have them: {', '.join(sorted(used))}.")
        for line in self.traffic.account():
            progress.note(line)
        if overruled := self._logged() & self._overruled():
            progress.note(f"Flags overrule the prompts' own {', '.join(sorted(overruled))}.")
        for warning in self.warnings:
            progress.warn(warning)

    def record(self) -> WorkloadRecord:
        samplings = [tuple(getattr(request, name) for name in Sampling.model_fields) for request in self.requests]
        asked = [(r.messages, r.extras) if r.extras else r.messages for r in self.requests]
        return WorkloadRecord(
            prompts=len(self.requests),
            prompts_digest=storage.short_digest(*asked),
            categories=self.categories,
            own_prompts=self.has_own_prompts,
            sampling_varies=len(set(samplings)) > 1,
            **dict(zip(Sampling.model_fields, mode(samplings), strict=True)),
            **self.options.model_dump(include={"max_tokens", "thinking", "depth", "concurrency"}),
        )

    def _logged(self) -> set[str]:
        return {name for prompt in self.prompts for name in prompt.settings}

    def _overruled(self) -> set[str]:
        return self.options.given().keys() | self.options.engine_settings()

    def _own_settings(self, prompt: Prompt) -> dict[str, Any]:
        usable = {*Sampling.model_fields, *self._extras} - self._overruled()
        return {name: value for name, value in prompt.settings.items() if name in usable}

    def _request(self, prompt: Prompt, filler: str, seed: int) -> Request:
        if TEMPLATED in prompt.messages[-1] and (self.options.given().keys() & {"system", "thinking", "depth"}):
            raise InputError(
                "--system, --thinking and --depth can't change a prompt that has been through the chat template",
                fix="Leave them out: such a prompt is sent as the server had it.",
            )
        own = self._filters.applied(self._own_settings(prompt))
        sampling = {name: own.pop(name, self._defaults.get(name)) for name in Sampling.model_fields}
        left_to_engine = self.options.engine_settings()
        sampling = {name: value for name, value in sampling.items() if value is not None and name not in left_to_engine}
        sampling |= self.options.model_dump(include={*Sampling.model_fields, "thinking"}, exclude_none=True)
        messages = messages_for(prompt, self.options.system, filler)
        return Request(messages, self.options.max_tokens, seed=seed, extras=own, **sampling)


def messages_for(prompt: Prompt, system: str | None, filler: str = "") -> tuple[Message, ...]:
    messages = [message for message in prompt.messages if system is None or message["role"] != "system"]
    if filler:
        last = max(index for index, message in enumerate(messages) if message["role"] == "user")
        question = messages[last]["content"]
        messages[last] = {**messages[last], "content": f"Notes:\n{filler}{_AFTER_FILLER}{question}"}
    return ({"role": "system", "content": encodable(system)}, *messages) if system else tuple(messages)


def size_of(request: Request) -> int:
    """The bytes of all that a chat template may write out."""
    values = [value for message in request.messages for key, value in message.items() if key != "role"]
    texts = (value if isinstance(value, str) else json.dumps(value) for value in (*values, *request.extras.values()))
    return sum(len(text.encode()) for text in texts)


def without_filler(content: str) -> str:
    return content.rpartition(_AFTER_FILLER)[2]


def filler_text(tokens: int, seed: int = 0) -> str:
    choose = random.Random(seed).choice
    count = -(-tokens // (len(_FILLER_WORDS) + 1))
    return " ".join(" ".join(map(choose, _FILLER_WORDS)) + "." for _ in range(count))
