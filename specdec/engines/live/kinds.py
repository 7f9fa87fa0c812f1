"""The kinds of server: what to add to a request, and how to ask one how it is set up."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from specdec.catalog import METHODS, NGRAM, NO_DRAFTING, UNKNOWN_METHOD, split_stack
from specdec.engines.live.connection import Connection
from specdec.toolchain.llamacpp.drafting import method_of

_SGLANG_METHODS = {"standalone": "draft", "nextn": "mtp"}
_UNKNOWN_TO_OLLAMA = ("top_k", "min_p", "repeat_penalty", "repetition_penalty", "tool_choice", "parallel_tool_calls")
_METRICS = "That needs --metrics, and no other clients."
_UPSTREAM = "Name the server behind it, as in --url http://HOST:PORT/upstream/MODEL."


@dataclass(frozen=True)
class SelfReport:
    name: str
    version: str = "unknown"
    method: str = UNKNOWN_METHOD
    n_max: int = 0  # 0 where the server does not tell
    stack: tuple[str, ...] = ()
    may_remember: bool = False  # and so draft an answer from an earlier request's
    start_mark: str = ""  # something that it draws at random when it starts


@dataclass(frozen=True)
class Kind:
    ask_setup: Callable[[Connection, Mapping[str, str]], SelfReport]  # with the query that picks a router's preset
    extras: Callable[[], dict[str, Any]] = dict  # fields of a request; they all keep the prompt out of the cache
    acceptance_fix: str = ""
    rounds_fix: str = ""
    cache_fix: str = ""
    reword: Callable[[dict[str, Any]], list[str]] = lambda body: []  # changes a request, and names what is ignored


def kind_of(owner: str, connection: Connection) -> Kind:
    """By the `owned_by` of a server's models. Ollama's is whoever published the model."""
    if owner in _KINDS:
        return _KINDS[owner]
    return _OLLAMA if connection.text_if_offered("/") == "Ollama is running" else _OTHER


def _llama_cpp(connection: Connection, query: Mapping[str, str]) -> SelfReport:
    properties = _object(connection.json_if_offered("/props", query))
    if "build_info" not in properties:
        name = "ik_llama.cpp" if {"system_prompt", "model_name"} <= properties.keys() else "llama.cpp"
        return SelfReport(name, may_remember=True)
    listed = connection.json_if_offered("/slots", query)
    slots = [*map(_object, listed)] if isinstance(listed, list) else []
    # A slot names its kinds of drafting once it has served a request.
    kinds = {
        kind for slot in slots for kind in str(_object(slot.get("params")).get("speculative.types", "")).split(",")
    }
    version = str(properties["build_info"])
    if slots and all(slot.get("speculative") is False for slot in slots):
        return SelfReport("llama.cpp", version, NO_DRAFTING)
    method, stack = split_stack(sorted(map(method_of, kinds - {"", "none"})) or [UNKNOWN_METHOD])
    may_remember = any(name not in METHODS or METHODS[name].remembers for name in (method, *stack))
    marker = str(properties.get("media_marker", ""))
    return SelfReport("llama.cpp", version, method, stack=stack, may_remember=may_remember, start_mark=marker)


def _vllm(connection: Connection, query: Mapping[str, str]) -> SelfReport:
    return SelfReport("vLLM", str(_object(connection.json_if_offered("/version")).get("version", "unknown")))


def _sglang(connection: Connection, query: Mapping[str, str]) -> SelfReport:
    facts = _object(connection.json_if_offered("/server_info") or connection.json_if_offered("/get_server_info"))
    algorithm = str(facts.get("speculative_algorithm", UNKNOWN_METHOD) or NO_DRAFTING).lower()
    with_anchor = facts.get("speculative_num_draft_tokens")
    n_max = with_anchor - 1 if isinstance(with_anchor, int) and algorithm != NO_DRAFTING else 0
    version, method = str(facts.get("version", "unknown")), _SGLANG_METHODS.get(algorithm, algorithm)
    has_one_pool = method == NGRAM  # for all requests
    seed = str(facts.get("random_seed") or "")
    return SelfReport("SGLang", version, method, n_max, may_remember=has_one_pool, start_mark=seed)


def _ollama(connection: Connection, query: Mapping[str, str]) -> SelfReport:
    """It drafts by MTP or DFlash, if at all, and so remembers nothing."""
    return SelfReport("Ollama", str(_object(connection.json_if_offered("/api/version")).get("version", "unknown")))


def _for_ollama(body: dict[str, Any]) -> list[str]:
    """It takes no chat_template_kwargs. A model that can think does, unless the effort is none."""
    template_arguments = dict(body.pop("chat_template_kwargs", {}))
    thinking = template_arguments.pop("enable_thinking", None)
    if thinking is False:
        body["reasoning_effort"] = "none"
    elif thinking and body.get("reasoning_effort") == "none":
        del body["reasoning_effort"]
    ignored = [name for name in body if name in _UNKNOWN_TO_OLLAMA]
    return [*ignored, "chat_template_kwargs"] if template_arguments else ignored


def _counted_and_uncached() -> dict[str, Any]:
    return {
        "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        "cache_salt": secrets.token_hex(16),
    }


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


_OTHER = Kind(lambda *_: SelfReport("OpenAI-compatible server", may_remember=True))
_OLLAMA = Kind(_ollama, reword=_for_ollama)
_KINDS = {
    "llamacpp": Kind(_llama_cpp, lambda: {"cache_prompt": False}, rounds_fix=_METRICS),
    "vllm": Kind(_vllm, _counted_and_uncached, "It needs its /metrics page, and no other clients."),
    "sglang": Kind(
        _sglang, lambda: _counted_and_uncached() | {"return_spec_tokens_details": True}, "Newer versions report it."
    ),
    "tabbyAPI": Kind(lambda *_: SelfReport("TabbyAPI"), acceptance_fix="Newer versions report it."),
    "llama-swap": Kind(
        lambda *_: SelfReport("llama-swap", may_remember=True),
        acceptance_fix=_UPSTREAM,
        rounds_fix=_UPSTREAM,
        cache_fix=_UPSTREAM,
    ),
}
