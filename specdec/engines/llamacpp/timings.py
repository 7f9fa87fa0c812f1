"""The `timings` object that llama.cpp and its forks add to a reply."""

from collections.abc import Mapping
from typing import Any

from specdec.results.result import Measurement


def read_timings(timings: Mapping[str, Any]) -> Measurement:
    # Only ik_llama.cpp counts by depth. Every round drafts a token at the first depth.
    depths = timings.get("draft_by_depth") or []
    return Measurement(
        prompt_tokens=timings["prompt_n"],
        prompt_seconds=timings["prompt_ms"] / 1000,
        tokens=timings["predicted_n"],
        timed_tokens=max(timings["predicted_n"] - 1, 0),
        seconds=timings["predicted_ms"] / 1000,
        drafted=timings.get("draft_n", 0),
        accepted=timings.get("draft_n_accepted", 0),
        rounds=depths[0]["draft_n"] if depths else 0,
        accepted_at=[depth["draft_n_accepted"] for depth in depths],
    )
