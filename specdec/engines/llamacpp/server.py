"""Start llama-server with each of a sweep's settings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from specdec import progress
from specdec.catalog import CURRENT, LLAMA_CPP, EngineName, is_current, moves_weights
from specdec.engines.llamacpp import contexts, flags
from specdec.engines.llamacpp.room import Room
from specdec.engines.llamacpp.session import ServerSession, serving
from specdec.engines.protocol import Setting
from specdec.entries.entry import Entry
from specdec.results.result import EngineInfo, Served
from specdec.toolchain.llamacpp.binary import Binary
from specdec.toolchain.llamacpp.drafting import llama_flags, read_drafting
from specdec.toolchain.llamacpp.flags import flag_name, last_value, parse_flags, variables_of, with_variables


class LlamaServer:
    """Starts one server for each setting, since a request's own n-max is ignored."""

    name: EngineName = LLAMA_CPP
    session_type: type[ServerSession] = ServerSession

    def __init__(
        self,
        binary: Binary,
        target: Path,
        user_flags: Sequence[str],
        context: int,
        slots: int = 1,
        entry: Entry | None = None,
    ) -> None:
        self.binary, self.target, self.entry = binary, target, entry
        # An entry is measured as it is served, even where it leaves the context and the slots to the server.
        self.flags = [*user_flags] if entry else flags.shared_flags(user_flags, context, slots)
        self.room = Room(target, binary)
        self.threads = (0, 0)  # of the server as it is: for single tokens, and for batches
        self._saved: contexts.SavedContexts | None = None

    def info(self) -> EngineInfo:
        return EngineInfo(name=self.name, version=self.binary.version, devices=self.binary.devices, flags=self.flags)

    def command(self, setting: Setting) -> list[str]:
        return with_variables(variables_of(setting.options), self._words(setting))

    def _words(self, setting: Setting) -> list[str]:
        start = [*self.binary.command, "-m", str(self.target)]
        if not (self.entry and is_current(setting.id)):
            return [*start, *self.flags_for(setting)]
        words = flags.with_options([*self.entry.drafting, *self.flags], setting.options, self.binary.help)
        return [*start, *(self.room.with_room(setting, words) if any(map(moves_weights, setting.options)) else words)]

    def flags_for(self, setting: Setting) -> list[str]:
        tail = flags.with_options(flags.for_setting(self.flags, setting), setting.options, self.binary.help)
        tail = self.room.with_room(setting, tail)
        own = parse_flags(llama_flags(setting.method, setting.n_max, setting.drafter, setting.stack))
        overruled = {name for name in map(flag_name, tail) if name.startswith("--spec-ngram-")}
        drafting = [word for flag in own if flag.name not in overruled for word in flag.words]
        return [*drafting, *tail]

    def close(self) -> None:
        if self._saved:
            self._saved.close()

    def keep_contexts(self) -> None:
        """From now on, a request that asks for it has its prompt read only once."""
        if contexts.FLAG in self.binary.help:
            self._saved = contexts.SavedContexts()

    def measuring_flags(self) -> list[str]:
        """What only the measurement needs."""
        # The trace level shows where the layers went. In builds without it, 4 logs every token and slows the server.
        trace = ["--log-verbosity", "4"] if "4: trace" in self.binary.help else []
        no_cache = ["--cache-ram", "0"] if "--cache-ram" in self.binary.help else []
        return ["--metrics", *no_cache, *trace]

    def inspect(self) -> Served:
        """Start the server as it is. Ask what it offers, and note what memory it leaves for drafting."""
        with progress.Task("Starting the server as it is"), self.start(self.current) as session:
            drafting = self.entry.drafting if self.entry else []
            self.room = replace(self.room, memory=session.memory, present=self.current, present_flags=drafting)
            self.threads = session.threads
            return session.require_served()

    @property
    def current(self) -> Setting:
        words = self.entry.drafting if self.entry else []
        found, file = read_drafting(words), last_value(words, "--spec-draft-model")
        return Setting(CURRENT, found.method, found.n_max, Path(file) if file else None, stack=found.stack)

    @contextmanager
    def start(self, setting: Setting) -> Iterator[ServerSession]:
        command = [*self._words(setting), *self.measuring_flags()]
        command += [contexts.FLAG, str(self._saved.path)] if self._saved else []
        entry = self.entry or Entry(None, [])
        entry = replace(entry, environment={**entry.environment, **variables_of(setting.options)})
        with serving(command, entry, setting.id, self.session_type) as session:
            if not is_current(setting.id):  # that one is measured as it runs, however it was meant
                session.require_as_asked()
            session.contexts = contexts.OpenContexts(self._saved, session, setting) if self._saved else None
            yield session
