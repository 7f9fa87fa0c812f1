"""Have the engine answer prompts. Each answer is recorded, so that an interrupted run does not ask again."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import asdict

from specdec import progress
from specdec.adaptation.result import Count
from specdec.adaptation.serving import Chat, Serving
from specdec.adaptation.work import Work
from specdec.engines.plan import PLAIN
from specdec.engines.protocol import Setting
from specdec.errors import ExternalError
from specdec.workload.requests import Request

# From the chats so far, and by how much the running requests will multiply them. At 1 no more are asked for.
ShareUsed = Callable[[Sequence[Chat], float], float]


def recorded_chats(work: Work) -> list[Chat]:
    """In the order of their prompts."""
    numbers = sorted(int(key.removeprefix("chat ")) for key in work.done if key.startswith("chat "))
    return [chat for chat in (Chat(**work.done[f"chat {number}"]) for number in numbers) if chat.answer_length > 1]


def collect(serving: Serving, work: Work, prompts: Sequence[tuple[Request, bool]], share_used: ShareUsed) -> None:
    """Each prompt comes with whether it is a general one."""
    waiting = deque(each for each in enumerate(prompts) if f"chat {each[0]}" not in work.done)
    chats, slots = recorded_chats(work), serving.slots
    running: dict[Future[Chat], int] = {}
    failures: list[ExternalError] = []

    def used() -> float:
        return share_used(chats, 1 + len(running) / max(len(chats), slots)) if chats else 0

    # The pool ends last: its threads wait for a server that Ctrl-C must end first.
    with (
        ThreadPoolExecutor(slots) as pool,
        serving.start(PLAIN) as session,
        progress.Task(f"Collecting the answers of {serving.target.name}", 1000) as task,
    ):
        while True:
            while waiting and len(running) < slots and used() < 1:
                number, (request, is_general) = waiting.popleft()
                running[pool.submit(session.chat, request, is_general)] = number
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                number = running.pop(future)
                try:
                    chats.append(future.result())
                    work.record(f"chat {number}", asdict(chats[-1]))
                except ExternalError as error:  # such as a prompt that is too long
                    if not session.is_alive or len(failures) > len(chats) + slots:
                        raise
                    failures.append(error)
            task.reach(int(1000 * min(1, max(used(), len(chats) / len(prompts)))))
    if failures:
        progress.warn(f"{len(failures)} of the prompts got no answer: {failures[0].message}. {failures[0].detail}")


def count_rounds(
    serving: Serving, work: Work, name: str, setting: Setting, requests: Sequence[Request]
) -> list[Count | None]:
    """For each request. None: the server refused it."""
    keyed = {f"{name} {number}": request for number, request in enumerate(requests)}
    if missing := [key for key in keyed if key not in work.done]:
        with progress.Task(f"Measuring the {name} drafter", len(missing)) as task, serving.start(setting) as session:
            for key in missing:
                try:
                    work.record(key, session.counted_chat(keyed[key])[1])
                except ExternalError as error:
                    if not session.is_alive:
                        raise
                    progress.warn(f"A prompt is left out of the measurement: {error.message}. {error.detail}")
                task.advance()
    return [work.done.get(key) for key in keyed]
