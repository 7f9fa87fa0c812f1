"""Results go to stdout; progress, questions and errors go to stderr."""

import json
import re
import sys
import textwrap
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import BaseModel
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from specdec.errors import SpecdecError
from specdec.progress import Consent, Event, format_size

Result = TypeVar("Result", bound=BaseModel)

# A model's name or log must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COMMAND = re.compile(r"`[^`]+`|(?<=: )specdec .*")
_JOINER = "\ue000"  # stands for a space at which no line may end
_NARROWEST_COLUMN = 16
PROSE_WIDTH, _PIPE_WIDTH = 80, 200
_QUIET_SECONDS = 20  # between two lines of progress in a pipe
_SETTLING_SECONDS = 5  # before which a pace says little


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("?", text), style=style)


class _Pace:
    """A task's time left, at its mean pace since it first moved: a resumed task starts with a leap."""

    def __init__(self) -> None:
        self.logged_at = time.monotonic()
        self.logged_tenth = 0
        self._first: tuple[float, int] | None = None

    def left(self, event: Event) -> str:
        now = time.monotonic()
        since, done_then = self._first = self._first or (now, event.done)
        if not event.total or now - since < _SETTLING_SECONDS or not done_then < event.done < event.total:
            return ""
        seconds = (now - since) * (event.total - event.done) / (event.done - done_then)
        return f"about {round(seconds / 60)} min left" if seconds >= 90 else f"about {max(1, round(seconds))} s left"


class Terminal:
    def __init__(self, as_json: bool, verbose: bool = False) -> None:
        self._as_json, self._verbose = as_json, verbose
        self._out = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)
        self._err = Console(highlight=False, stderr=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=14),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}"),
            console=self._err,
            transient=True,
            refresh_per_second=2,  # drawing takes time from the engine that is being measured
            redirect_stdout=False,
        )
        self._tasks: dict[str, TaskID] = {}
        self._said: set[Event] = set()
        self._paces: dict[str, _Pace] = {}
        self._is_in_run, self._step = False, ""

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *error: object) -> None:
        if self._tasks:
            self._bars.stop()

    def show(self, result: Result, render: Callable[["Terminal", Result], None]) -> None:
        if self._as_json:
            text = result.model_dump_json()
            if sys.platform == "win32":  # PowerShell reads a program's output in a code page, where only ASCII is safe
                text = json.dumps(json.loads(text))
            sys.stdout.buffer.write(text.encode() + b"\n")
            sys.stdout.flush()
        else:
            render(self, result)

    def line(self, text: str = "", style: str = "") -> None:
        """Never broken by us, so that a path or a command can be pasted."""
        self._out.print(plain(text, style), soft_wrap=True)

    def fitted(self, text: str, style: str = "") -> None:
        """Wrapped on a terminal; in a pipe one line, which can be searched for."""
        self.line(_wrapped(text, self._out.width) if sys.stdout.isatty() else text, style)

    def prose(self, text: str, style: str = "", indent: str = "") -> None:
        self.line(_wrapped(text, min(self._out.width, PROSE_WIDTH), indent), style)

    def document(self, text: str) -> None:
        """A file's content: byte for byte into a pipe, and harmless on a terminal."""
        shown = _CONTROL.sub("?", text.replace("\r\n", "\n")) if sys.stdout.isatty() else text
        sys.stdout.buffer.write(shown.encode(errors="replace"))
        sys.stdout.flush()

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]], *, numeric: bool = False) -> None:
        """The column of text wraps. Where that is not enough, a row becomes a block, so that no figure is cut."""
        columns = list(zip(headers, *rows, strict=True))
        widths, text = [max(map(len, column)) for column in columns], 0 if numeric else -1
        room = self._out.width - (sum(widths) - widths[text]) - 2 * (len(widths) - 1)
        longest_word = max(map(len, " ".join(columns[text]).split()), default=0)
        if room < min(widths[text], max(longest_word, _NARROWEST_COLUMN)):
            for first, *cells in rows:
                self.fitted(first, "bold")
                for header, cell in zip(headers[1:], cells, strict=True):
                    if cell:
                        self.fitted(f"  {header}: {cell}" if header else f"  {cell}")
            return
        widths[text] = min(widths[text], room)
        table = Table(box=None, pad_edge=False, show_header=any(headers))
        for index, header in enumerate(headers):
            table.add_column(plain(header), justify="right" if numeric and index else "left", max_width=widths[index])
        for row in rows:
            table.add_row(*map(plain, row))
        self._out.print(table)

    def show_error(self, error: SpecdecError) -> None:
        self._say("error: ", "bold red", error.message)
        for part in filter(None, (error.detail, error.fix)):
            self._say("", "", textwrap.indent(part, "  "))

    def consent(self, yes: bool) -> Consent:
        return self._ask if not yes and sys.stdin and sys.stdin.isatty() and self._err.is_terminal else yes

    def on_event(self, event: Event) -> None:
        if event.kind == "detail":
            if self._verbose:
                self._say("", "", event.message)
            return
        if event.kind in ("note", "warning"):
            if event not in self._said:  # each step verifies the pair anew
                self._say(f"{event.kind}: ", "yellow" if event.kind == "warning" else "cyan", event.message)
            self._said.add(event)
            return
        if event.summary is not None:
            self._is_in_run = event.kind != "finish"
        elif self._is_in_run:
            self._show_step(event)
            return
        if event.kind == "start":
            self._paces[event.message] = _Pace()
        if self._err.is_interactive:
            self._draw(event)
        else:
            self._log(event)

    def _show_step(self, event: Event) -> None:
        """A run has one bar, which bears the name of its present step."""
        if event.kind == "start":
            self._step = _title(event)
            if not self._err.is_interactive:
                self._say("", "", self._step)

    def _draw(self, event: Event) -> None:
        if event.kind == "start":
            self._tasks[event.message] = self._bars.add_task(_title(event), total=event.total, left="")
            self._bars.start()
        elif event.kind == "advance":
            left = self._paces[event.message].left(event)
            self._bars.update(self._tasks[event.message], completed=event.done, total=event.total, left=left)
            if event.summary is not None:
                lines = filter(None, (self._step, plain(event.summary).plain))
                self._bars.update(self._tasks[event.message], description="\n".join(lines))
        else:
            self._bars.remove_task(self._tasks.pop(event.message))
            if not self._tasks:
                self._bars.stop()

    def _log(self, event: Event) -> None:
        """In a pipe: a line for each step, and for a slow one, at most one for each tenth of it."""
        if event.kind == "start":
            self._say("", "", _title(event))
        elif event.kind == "advance" and event.total:
            pace, now = self._paces[event.message], time.monotonic()
            left, tenth = pace.left(event), 10 * event.done // event.total
            if left and tenth > pace.logged_tenth and now - pace.logged_at >= _QUIET_SECONDS:
                pace.logged_at, pace.logged_tenth = now, tenth
                self._say("", "", f"  {100 * event.done // event.total}%, {left}. {event.summary or ''}".rstrip(". "))

    def _ask(self, question: str) -> bool:
        self._say("", "", question)
        try:
            return self._err.input(Text("Go on? [y/N] ")).strip().lower() in ("y", "yes")
        except EOFError:
            return False

    def _say(self, label: str, style: str, message: str) -> None:
        if self._err.is_terminal:
            message = _wrapped(label + message, self._err.width)[len(label) :]
        self._err.print(Text.assemble((label, style), plain(message)), soft_wrap=True)


def _wrapped(text: str, width: int, indent: str = "") -> str:
    """Between words only, so that a path or a command stays whole."""
    lines = []
    for line in text.splitlines():
        own = indent + line[: len(line) - len(line.lstrip())]
        wrapper = textwrap.TextWrapper(width, own, own or "  ", break_long_words=False, break_on_hyphens=False)
        joined = _COMMAND.sub(lambda command: command[0].replace(" ", _JOINER), line.lstrip())
        lines.append(wrapper.fill(joined).replace(_JOINER, " "))
    return "\n".join(lines)


def _title(event: Event) -> str:
    return plain(
        f"{event.message} ({format_size(event.total)})" if event.in_bytes and event.total else event.message
    ).plain
