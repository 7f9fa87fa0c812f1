"""The text that a cut head's rows are chosen from. In a sweep, none of it is measured."""

import heapq
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import accumulate, islice

from specdec import progress, storage
from specdec.catalog import NO_DRAFTING
from specdec.engines.options import SweepOptions
from specdec.engines.protocol import Engine, Setting
from specdec.errors import ExternalError
from specdec.workload.prompt_layouts import Prompt
from specdec.workload.prompts import each_prompt
from specdec.workload.requests import Request
from specdec.workload.workload import messages_for, size_of

_MOST_ENTRIES = 2000
_MOST_CHARACTERS, _MOST_OF_AN_ENTRY = 10**6, 50_000


def head_texts(prompts: Iterable[Prompt], measured: Sequence[Prompt] = ()) -> tuple[str, ...]:
    """Each prompt with its answers, but for all that the `measured` say. Of a long file, always the same sample."""
    shared = {text for prompt in measured for text in (*_said(prompt), *prompt.answers)}
    every = (_text(prompt, shared) for prompt in _apart_from(measured, prompts))
    texts = heapq.nsmallest(_MOST_ENTRIES, filter(None, every), key=storage.short_digest)
    ends = accumulate(map(len, texts))
    kept = tuple(text for text, end in zip(texts, ends, strict=True) if end <= _MOST_CHARACTERS)
    if len(kept) < len(texts) or len(kept) == _MOST_ENTRIES:
        progress.note(f"The head's rows are chosen from a sample of {len(kept):,} of the prompts.")
    return kept


def generated_answers(options: SweepOptions, measured: Sequence[Prompt], engine: Engine) -> list[str]:
    """The target's to the other prompts, if none has one. They are no more and no longer than the measured ones."""
    if any(prompt.answers for prompt in _apart_from(measured, each_prompt(options.prompts))):
        return []
    others = (_request(prompt, options) for prompt in _apart_from(measured, each_prompt(options.prompts)))
    longest = max(size_of(_request(prompt, options)) for prompt in measured)
    requests = list(islice((request for request in others if size_of(request) <= longest), len(measured)))
    answers: list[str] = []
    if not requests:
        return answers
    try:
        task = progress.Task("Answering other prompts, to choose the head's rows by", len(requests))
        with task, engine.start(Setting(NO_DRAFTING, NO_DRAFTING, 0)) as session:
            for request in requests:
                answers.append(session.generate(request).text)
                task.reach(len(answers))
    except ExternalError as error:  # the sweep's own settings may still run
        progress.warn(f"The head's rows are chosen with {len(answers)} answers only: {error.message}.")
    return answers


def _request(prompt: Prompt, options: SweepOptions) -> Request:
    return Request(messages_for(prompt, options.system), options.max_tokens, thinking=options.thinking)


def _apart_from(measured: Sequence[Prompt], prompts: Iterable[Prompt]) -> Iterator[Prompt]:
    """A later turn of a measured chat holds its answer, so it goes too."""
    questions = {_said(prompt, "user")[-1] for prompt in measured}
    return (prompt for prompt in prompts if questions.isdisjoint(_said(prompt, "user")))


def _text(prompt: Prompt, without: Set[str]) -> str:
    texts = dict.fromkeys((*_said(prompt), *prompt.answers))
    return "\n".join(text for text in texts if text not in without)[-_MOST_OF_AN_ENTRY:]


def _said(prompt: Prompt, role: str | None = None) -> list[str]:
    contents = (message.get("content") for message in prompt.messages if role in (None, message["role"]))
    return [text for text in contents if isinstance(text, str)]
