"""A server's own figures: the timings in a reply, and the counters that it publishes for Prometheus."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from specdec.results.result import Measurement

_SAMPLE = re.compile(r"^(?:llamacpp|vllm):(\w+)_total(\{.*\})? ([\d.]+(?:e[+-]?\d+)?)\b", re.MULTILINE)
_POSITION = re.compile(r'\bposition="(\d+)"')
_ROUNDS, _DRAFTED, _ACCEPTED = (f"spec_decode_num_{name}" for name in ("drafts", "draft_tokens", "accepted_tokens"))
_GENERATED = "generation_tokens"  # vLLM's


class Counters:
    """Those of llama.cpp and vLLM. They count every client's requests."""

    def __init__(self, page: str) -> None:
        """Each is summed over its labels, since a server of several engines has a line for each."""
        self._totals, self._positions = Counter[str](), Counter[int]()
        for name, labels, value in _SAMPLE.findall(page):
            if name == f"{_ACCEPTED}_per_pos" and (position := _POSITION.search(labels)):
                self._positions[int(position[1])] += round(float(value))
            else:
                self._totals[name] += round(float(value))

    @property
    def count_drafts(self) -> bool:
        return _ROUNDS in self._totals

    @property
    def rule_out_drafting(self) -> bool:
        """vLLM has the drafting counters whenever drafting is set up."""
        return _GENERATED in self._totals and not self.count_drafts

    @property
    def draft_length(self) -> int:
        return len(self._positions)

    def credit(self, before: "Counters", ours: Sequence[Measurement]) -> bool:
        """Give the first of `ours` what was counted since `before`. False if that is not exactly their work."""
        risen = {name: self._totals[name] - before._totals[name] for name in (_DRAFTED, _ACCEPTED, _GENERATED)}
        if _GENERATED in self._totals:
            if risen[_GENERATED] != sum(measurement.tokens for measurement in ours):
                return False
            ours[0].drafted, ours[0].accepted = risen[_DRAFTED], risen[_ACCEPTED]
        elif risen[_DRAFTED] != sum(measurement.drafted for measurement in ours):
            return False
        self.give_rounds(before, ours[0])
        return True

    def give_rounds(self, before: "Counters", measurement: Measurement) -> None:
        if rounds := self._totals[_ROUNDS] - before._totals[_ROUNDS]:
            measurement.rounds = rounds
            measurement.accepted_at = [self._positions[k] - before._positions[k] for k in range(self.draft_length)]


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
