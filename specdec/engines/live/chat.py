"""Time one streamed chat completion, and read the drafting figures that come with it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from specdec.engines.counters import read_timings
from specdec.engines.protocol import Reply, said_in
from specdec.errors import ExternalError
from specdec.results.result import Measurement
from specdec.workload.requests import Request

# Tokens a second. Faster than this, the answer was held back and then sent at once.
_BEYOND_BELIEF = 20_000
_FEWEST_TO_JUDGE = 16
# Where a server puts a request's own figures; then its names for drafted, accepted, rounds and rounds by length.
_DRAFTING_FIELDS = {
    ("metrics", "speculative_decoding"): (  # vLLM
        "num_draft_tokens",
        "num_accepted_draft_tokens",
        "num_spec_steps",
        "acceptance_histogram",
    ),
    ("sglext", "spec_tokens_details"): (
        "spec_num_proposed_drafts",
        "spec_num_correct_drafts",
        "spec_verify_ct",
        "spec_correct_drafts_histogram",
    ),
}


def chat_body(request: Request, model: str) -> dict[str, Any]:
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    return {"model": model, **request.chat_fields(), **streaming}


def read_stream(events: Iterable[tuple[float, Mapping[str, Any]]]) -> Reply:
    """The server's own clock where it gives one, else ours."""
    text, reasoning, last = "", "", dict[str, Any]()
    arrivals: list[tuple[float, int]] = []  # when tokens came, and how many there were by then (0: not told)
    for seconds, event in events:
        last |= {key: value for key, value in event.items() if value}
        for choice in event.get("choices") or []:
            piece, thought = said_in(choice.get("delta") or {})
            if piece or choice.get("finish_reason"):
                arrivals.append((seconds, (event.get("usage") or {}).get("completion_tokens") or 0))
            text, reasoning = text + piece, reasoning + thought
    if "timings" in last:
        return Reply(text, read_timings(last["timings"]), reasoning)
    if not arrivals or "usage" not in last:
        raise ExternalError(
            "the server's answer has no token counts",
            fix="It must stream chat completions and honour stream_options.include_usage.",
        )
    return Reply(text, _by_our_clock(arrivals, last["usage"]).model_copy(update=_drafting(last)), reasoning)


def _by_our_clock(arrivals: Sequence[tuple[float, int]], usage: Mapping[str, Any]) -> Measurement:
    (first, early_tokens), (end, _) = arrivals[0], arrivals[-1]
    tokens = usage["completion_tokens"]
    if tokens >= _FEWEST_TO_JUDGE and (end - first) * _BEYOND_BELIEF < tokens:
        raise ExternalError(
            "the answer came all at once, so its speed can't be told from the prompt's",
            fix="Turn off buffering in the proxy before the server, or name the server itself.",
        )
    return Measurement(
        prompt_tokens=usage["prompt_tokens"],
        prompt_seconds=first,
        tokens=tokens,
        timed_tokens=max(tokens - max(early_tokens, 1), 0),
        seconds=end - first,
    )


def _drafting(last: Mapping[str, Any]) -> dict[str, Any]:
    for (outer, inner), (drafted, accepted, rounds, histogram) in _DRAFTING_FIELDS.items():
        if figures := last.get(outer, {}).get(inner):
            by_length = figures.get(histogram) or []
            return {
                "drafted": int(figures[drafted]),
                "accepted": int(figures[accepted]),
                "rounds": int(figures[rounds]),
                "accepted_at": [sum(by_length[k:]) for k in range(1, len(by_length))],
            }
    details = last["usage"].get("completion_tokens_details") or {}  # TabbyAPI's, under OpenAI's names
    taken, rejected = (int(details.get(f"{fate}_prediction_tokens") or 0) for fate in ("accepted", "rejected"))
    return {"drafted": taken + rejected, "accepted": taken}
