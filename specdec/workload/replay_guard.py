"""Keep a server that remembers from having seen an answer before it is measured."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from specdec import progress, storage
from specdec.workload.requests import Message, Request
from specdec.workload.workload import Workload, filler_text, without_filler

Group = list[int]  # prompts that run at the same time
_MOST_SHARES = 5
_STRANGER_TOKENS = 20
_ANSWERS_OPENING = 32  # characters at the end of a templated prompt, which a later turn may have otherwise


def warmup_request(like: Request) -> Request:
    """A request that no server has seen, for a warm-up or as company. It is never counted."""
    opening = filler_text(_STRANGER_TOKENS, seed=secrets.randbits(64))
    return replace(
        like, messages=({"role": "user", "content": f"Write a long story that begins: {opening}"},), extras={}
    )


def gives_away(sent: Request, asked: Request) -> bool:
    """Whether `sent` is the same request, or a later turn of its conversation, which holds its answer."""
    if sent.templated_text and asked.templated_text:
        return sent.templated_text.startswith(asked.templated_text[:-_ANSWERS_OPENING] or asked.templated_text)
    ending, history = _turns(asked.messages)[-2:], _turns(sent.messages)[:-1]
    goes_on = any(history[at : at + len(ending)] == ending for at in range(len(history)))
    return goes_on or sent.messages == asked.messages


def digest_of(messages: Sequence[Message]) -> str:
    """What is asked, whatever the system prompt and the filler."""
    return storage.short_digest(_turns(messages)[-2:])


def digests_given_away(sent: Request) -> list[str]:
    """Its own, and those of the earlier turns whose answers it holds."""
    turns = _turns(sent.messages)
    return [storage.short_digest(turns[:end][-2:]) for end in range(1, len(turns) + 1)]


def prefer_unsent(workload: Workload, sent: Iterable[Collection[str]]) -> None:
    """Keep to the prompts that no server has had, if there are any. `sent` has each server's digests."""
    seen = {digest for digests in sent for digest in digests}
    unsent = [prompt for prompt in workload.reading.pool if digest_of(prompt.messages) not in seen] if seen else []
    if 0 < len(unsent) < len(workload.reading.pool):
        workload.draw_from(unsent)
        progress.note(f"Earlier sweeps sent some of the prompts, so this one uses {len(workload.prompts)} others.")


def in_turn_order(prompts: Iterable[int], requests: Sequence[Request]) -> list[int]:
    return sorted(prompts, key=lambda index: len(requests[index].messages))


def lifetimes(groups: Iterable[Group], requests: Sequence[Request]) -> list[list[Group]]:
    """The groups for each start of the server. It starts anew before an answer that it has seen."""
    starts: list[list[Group]] = [[]]
    for group in (part for whole in groups for part in _kept_apart(whole, requests)):
        sent = [index for earlier in starts[-1] for index in earlier]
        if any(gives_away(requests[earlier], requests[index]) for earlier in sent for index in group):
            starts.append([])
        starts[-1].append(group)
    return starts


def shares(requests: Sequence[Request], concurrency: int) -> list[list[int]]:
    """For a server that can't be restarted: the prompts of each pass, in whole groups, and none of them given away."""
    usable: list[int] = []
    for index in in_turn_order(range(len(requests)), requests):
        if not any(gives_away(requests[earlier], requests[index]) for earlier in usable):
            usable.append(index)
    groups = -(-len(usable) // concurrency)
    count = min(groups, _MOST_SHARES)
    edges = [concurrency * (groups * number // count) for number in range(count + 1)]
    return [usable[edges[number] : edges[number + 1]] for number in range(count)]


def _kept_apart(group: Group, requests: Sequence[Request]) -> list[Group]:
    """Requests that run together also see each other."""
    parts: list[Group] = [[]]
    for index in dict.fromkeys(group):
        own, company = requests[index], (requests[other] for other in parts[-1])
        if any(gives_away(own, other) or gives_away(other, own) for other in company):
            parts.append([])
        parts[-1].append(index)
    return parts


def _turns(messages: Sequence[Message]) -> list[tuple[object, ...]]:
    """A client may renew its system prompt from turn to turn."""
    spoken = (message for message in messages if message["role"] != "system")
    return [(said["role"], without_filler(said.get("content") or ""), said.get("tool_calls")) for said in spoken]
