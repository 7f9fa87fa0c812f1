"""Read prompts in the forms that people keep them in, sample them, and account for what is left out."""

import heapq
import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from specdec import storage
from specdec.errors import InputError
from specdec.workload.captures import Captures
from specdec.workload.logged_requests import AT_ONCE, OddEntryError
from specdec.workload.prompt_files import MOST_NESTING, Entries, listed_entries
from specdec.workload.prompt_folders import entries_at
from specdec.workload.prompt_layouts import Prompt, make_prompt

_BUILT_IN = Path(__file__).with_name("builtin_prompts.json")
_FORMS = 'Write a string, {"prompt": ...}, OpenAI\'s "messages", ShareGPT\'s "conversations" or Spec-Bench\'s "turns".'
_MOST_PROMPTS = 24
# The sample is drawn from a random pool of about this many bytes. Most files fit in it whole.
_POOL_BYTES, _BYTES_A_PROMPT = 10**7, 1000
_MOST_NAMED = 20

Given = Path | list[object] | Captures | None  # None: the built-in prompts


def each_prompt(given: Given) -> Iterator[Prompt]:
    return Reading(given).each()


def load_prompts(given: Given) -> list[Prompt]:
    """Those that a sweep sends."""
    return Reading(given).sample()


def sample_prompts(prompts: Sequence[Prompt]) -> list[Prompt]:
    """A seeded sample of many, across their categories."""
    return list(prompts) if len(prompts) <= _MOST_PROMPTS else across_categories(prompts)[:_MOST_PROMPTS]


def across_categories(prompts: Sequence[Prompt]) -> list[Prompt]:
    """Shuffled, and then one of each category in turn."""
    groups: dict[str, list[Prompt]] = {}
    for prompt in random.Random(0).sample(prompts, len(prompts)):
        groups.setdefault(prompt.category, []).append(prompt)
    return [prompt for row in itertools.zip_longest(*groups.values()) for prompt in row if prompt]


class Reading:
    """One pass through the prompts, by `each` or by `sample`."""

    def __init__(self, given: Given) -> None:
        if isinstance(given, list):
            self.name, self._entries = "the list", listed_entries(given)
        elif isinstance(given, Captures):
            self.name, self._entries = str(given), _captured_entries(given)
        else:
            path = storage.user_path(given or _BUILT_IN)
            self.name, self._entries = str(path) if given else "the built-in set", entries_at(path)
        self.pool: list[Prompt] = []  # what the sample was drawn from
        self._count = self._unopened = 0
        self._unused: dict[str, None] = {}
        self._left_out = Counter[str]()  # by the reason
        self._places: dict[str, list[int]] = defaultdict(list)

    def each(self) -> Iterator[Prompt]:
        for number, _, entry in self._entries.each:
            if prompt := self._open(number, entry):
                yield prompt
        self._require_some()

    def sample(self) -> list[Prompt]:
        """Each entry draws a lot, and the pool keeps the highest. An entry that can't get in is not parsed."""
        pool: list[tuple[float, int, int, Prompt]] = []
        draw, bar, size = random.Random(0).random, -1.0, 0
        for number, length, entry in self._entries.each:
            if (lot := draw()) < bar:
                self._unopened += 1
            elif prompt := self._open(number, entry):
                heapq.heappush(pool, (lot, self._count, length, prompt))
                size += length + _BYTES_A_PROMPT
                while size > _POOL_BYTES and len(pool) > _MOST_PROMPTS:
                    bar, _, dropped, _ = heapq.heappop(pool)
                    size -= dropped + _BYTES_A_PROMPT
        self._require_some()
        self.pool = [prompt for *_, prompt in sorted(pool, key=lambda held: held[1])]
        return sample_prompts(self.pool)

    def account(self) -> Iterator[str]:
        total = self._count + self._unopened
        yield f"Read {total:,} prompt{'s' * (total != 1)} from {self.name}, as {self._entries.form}."
        if total > _MOST_PROMPTS:
            looked = f" Only {self._count:,}, drawn at random, were looked into." if self._unopened else ""
            yield f"Measuring with {_MOST_PROMPTS} of the {total:,} prompts, spread over their categories.{looked}"
        if self._unused:
            yield f"Fields that are not sent: {_some([*self._unused], len(self._unused))}."

    def warnings(self) -> Iterator[str]:
        """They go into the result, so they quote nothing of the file."""
        for reason, count in self._left_out.items():
            yield f"Left out of the prompts: {self._entries.unit} {_some(self._places[reason], count)} ({reason})."

    def _open(self, number: int, entry: object) -> Prompt | None:
        try:
            prompt = make_prompt(self._entries.decode(entry), f"{self._entries.unit} {number}")
        except OddEntryError as error:
            reason = str(error)
        except RecursionError:
            reason = f"nested more than {MOST_NESTING} deep"
        except ValueError:
            reason = "not valid JSON"
        else:
            self._count += 1
            if len(self._unused) < _MOST_NAMED**2:
                self._unused |= dict.fromkeys(name[:40] for name in prompt.unused)
            return prompt
        self._left_out[reason] += 1
        if self._left_out[reason] <= _MOST_NAMED:
            self._places[reason].append(number)
        if not self._count and self._left_out.total() >= _POOL_BYTES // _BYTES_A_PROMPT:
            self._require_some()  # the rest will be no better
        return None

    def _require_some(self) -> None:
        if not self._count:
            fix = _FORMS if self._left_out else "Add some, or leave out --prompts to use the built-in ones."
            raise InputError(f"{self.name} holds no prompts", detail="\n".join(self.warnings()), fix=fix)


def _captured_entries(captures: Captures) -> Entries:
    models = sorted({row.model for row, _, _ in captures.fetched})
    form = f"the captures of {_some(models, len(models))}" + " (add #NAME for those of one)" * (len(models) > 1)
    entries = ((row.id, 0, capture | {AT_ONCE: at_once}) for row, capture, at_once in captures.fetched)
    return Entries(form, "capture", entries)


def _some(names: Sequence[object], count: int) -> str:
    more = f" and {count - _MOST_NAMED:,} more" if count > _MOST_NAMED else ""
    return ", ".join(map(str, names[:_MOST_NAMED])) + more
