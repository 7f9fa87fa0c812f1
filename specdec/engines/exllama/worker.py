"""Hold a target in ExLlamaV3 and answer calls, one JSON line each way. Any failure ends the process.

The Python that has ExLlamaV3 runs it. That may be another one, from 3.10 up, so it imports nothing of specdec's.
"""

import gc
import json
import os
import re
import signal
import sys
from collections import Counter
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from typing import Any

_PAGE = 256
_LONGEST_CHUNK = 2048
_NGRAM_MATCH = 2  # TabbyAPI's default


class Worker:
    def __init__(self) -> None:
        self._exl, self._torch = import_module("exllamav3"), import_module("torch")
        self._draft_key: object = None
        self._draft_model: Any = None
        self._draft_cache: Any = None

    def load(self, folder: str, tokens: int, slots: int, history: int, cache_bits: int, chat: dict[str, Any]) -> str:
        """Load the target, and tell where its layers went."""
        self._chat, self._slots = chat, slots
        # Each request needs room for a drafter's whole block beyond its last token.
        pages = slots * (-(-tokens // _PAGE) + 1)
        self._cache_shape = {"max_num_tokens": pages * _PAGE, "max_batch_size": slots, "max_history": history}
        self._limits = {"max_batch_size": slots, "max_chunk_size": min(_LONGEST_CHUNK, pages * _PAGE)}
        self._config = self._exl.Config.from_directory(folder)
        self._model, self._cache = self._load(self._config, "text", cache_bits)
        self._tokenizer = self._exl.Tokenizer.from_config(self._config)
        if hasattr(self._model, "warmup"):  # or kernels are tuned while they are timed
            self._model.warmup(cache=self._cache, **self._limits)
        places = Counter(str(module.device) for module in self._model.modules)
        return ", ".join(f"{count} modules on {device}" for device, count in places.items())

    def choose(self, method: str, n_max: int, folder: str | None, cache_bits: int) -> list[int] | None:
        """Set the way of drafting, and tell which of the target's layers the drafter reads."""
        self._method, self._n_max = method, n_max
        key = (folder, cache_bits) if folder or method == "mtp" else None
        if key != self._draft_key:
            self._unload_drafter()
            if key:
                config = self._exl.Config.from_directory(folder) if folder else self._config
                self._draft_model, self._draft_cache = self._load(config, "text" if folder else "mtp", cache_bits)
            self._draft_key = key
        return getattr(self._draft_model.config, "target_layer_ids", None) if key else None

    def generate(self, requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
        # A new generator starts with empty pages, so no prompt is found in the cache.
        generator = self._exl.Generator(
            model=self._model,
            cache=self._cache,
            tokenizer=self._tokenizer,
            draft_model=self._draft_model,
            draft_cache=self._draft_cache,
            num_draft_tokens=self._n_max or None,
            ngram_match_min=_NGRAM_MATCH if self._method == "ngram" else 0,
            record_draft_stats=True,
            enable_defrag=False,
            **self._limits,
        )
        texts = [render_chat(self._chat["template"], request, self._chat["tokens"]) for request in requests]
        jobs = [self._job(text, request) for text, request in zip(texts, requests, strict=True)]
        for job in jobs:
            generator.enqueue(job)
        ends = {}
        while generator.num_remaining_jobs():
            for event in generator.iterate():
                if event["stage"] == "error":
                    raise event["error"]
                if event.get("eos"):
                    ends[id(event["job"])] = event
        if hasattr(generator, "close"):
            generator.close()
        fields = ("full_completion", "prompt_tokens", "new_tokens", "time_prefill", "time_generate")
        return [
            {field: ends[id(job)][field] for field in fields}
            | {"rounds": [stats[1:3] for stats in job.draft_stats]}
            | {"opening": "<think>" if text.rstrip().endswith("<think>") else ""}  # the template began the answer
            for job, text in zip(jobs, texts, strict=True)
        ]

    def _job(self, text: str, request: dict[str, Any]) -> Any:
        ids, limit = self._tokenizer.encode(text, encode_special_tokens=True), request["max_tokens"]
        if ids.shape[-1] + limit + self._n_max >= self._cache.max_num_tokens // self._slots:
            raise ValueError(f"the context is too small for {ids.shape[-1]} prompt tokens and {limit} new ones")

        sampling = {key: max(request[key], 0) for key in ("temperature", "top_p", "top_k", "min_p") if key in request}

        def job(max_new_tokens: int) -> Any:
            return self._exl.Job(
                input_ids=ids,
                max_new_tokens=max_new_tokens,
                sampler=self._exl.ComboSampler(**sampling),
                seed=request["seed"],
                stop_conditions=self._config.eos_token_id_list,
            )

        # Older versions lower the limit by one, and later by the draft's length: settings would get unequal work.
        made = job(limit)
        return made if made.max_new_tokens == limit else job(limit + 1 + self._n_max)

    def _load(self, config: Any, component: str, cache_bits: int) -> tuple[Any, Any]:
        model = self._exl.Model.from_config(config, component=component)
        quantised = {"layer_type": self._exl.CacheLayer_quant, "k_bits": cache_bits, "v_bits": cache_bits}
        cache = self._exl.Cache(model, **self._cache_shape, **(quantised if cache_bits < 16 else {}))
        model.load(**self._limits)
        return model, cache

    def _unload_drafter(self) -> None:
        """An idle drafter would count against the next setting's memory."""
        if self._draft_model is not None:
            self._draft_model.unload()
            self._draft_model = self._draft_cache = None
            gc.collect()
            self._torch.cuda.empty_cache()


def render_chat(template: str, request: dict[str, Any], tokens: dict[str, str]) -> str:
    """A template is a stranger's program, so it runs in Jinja's sandbox. Jinja comes with torch."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> None:
        raise ValueError(f"the chat template refused the prompt: {message}")

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.globals |= {"raise_exception": refuse, "strftime_now": lambda pattern: datetime.now().strftime(pattern)}
    jinja.filters["tojson"] = lambda value, **style: json.dumps(value, **{"ensure_ascii": False, **style})
    # `generation` blocks only mark text for training.
    template = re.sub(r"(\{%[-+]?\s*)generation(\s*[-+]?%\})", r"\1if true\2", template)
    template = re.sub(r"(\{%[-+]?\s*)endgeneration(\s*[-+]?%\})", r"\1endif\2", template)
    for message in request["messages"]:
        message["content"] = message["content"] or ""
        for call in message.get("tool_calls", ()):
            with suppress(ValueError, TypeError):  # a request has them as text, a template wants an object
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    chat = {"messages": request["messages"], "tools": request.get("tools"), "add_generation_prompt": True}
    return jinja.from_string(template).render(
        {"documents": None, **tokens, **request.get("chat_template_kwargs", {}), **chat}
    )


def main() -> None:
    # Unwind when told to stop: a first compile that is cut short must release torch's lock, or the next one hangs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Whatever the libraries print joins the log, so that the answers have the pipe to themselves.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        worker = Worker()
        for line in sys.stdin:
            name, arguments = json.loads(line)
            answers.write(json.dumps(getattr(worker, name)(**arguments)) + "\n")
            answers.flush()


if __name__ == "__main__":
    main()
