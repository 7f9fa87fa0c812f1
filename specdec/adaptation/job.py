"""What one run of adapt works with, for moving and training alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from specdec.adaptation.answers import count_rounds
from specdec.adaptation.result import Count
from specdec.adaptation.serving import Serving
from specdec.adaptation.split import Split
from specdec.adaptation.states import StatesReader
from specdec.adaptation.work import Work
from specdec.checks.findings import Pair
from specdec.conversion.gguf.drafter import GgufOptions, write_gguf_drafter
from specdec.engines.protocol import Setting
from specdec.toolchain.llamacpp.flags import parse_flags, words_of

_NAME_DEVICES = ("--device", "--override-tensor", "--tensor-split", "--main-gpu", "--split-mode", "--rpc")


@dataclass(frozen=True)
class Job:
    pair: Pair
    serving: Serving  # of that pair's target
    split: Split
    n_max: int
    states_program: Path
    has_servers_devices: bool  # that program may be of another build

    @property
    def inputs(self) -> tuple[object, ...]:
        """All that decides whether an interrupted run's work can be used."""
        drafter, target = self.pair.drafter, self.pair.target
        models = (drafter.source.stamp(drafter.files), target.source.stamp(target.weight_files))
        return *models, *self.split.requests, self.n_max, self.serving.binary.version, self.serving.flags

    def reader(self, layers: Sequence[int], folder: Path) -> StatesReader:
        flags = (f for f in parse_flags(self.serving.flags) if self.has_servers_devices or f.name not in _NAME_DEVICES)
        size = self.pair.target.hidden_size
        return StatesReader(self.states_program, self.serving.target, words_of(flags), tuple(layers), size, folder)

    def drafting(self, work: Work, name: str) -> Setting:
        """The GGUF is a working file, since the drafter may have seen the user's text."""
        file = write_gguf_drafter(self.pair, GgufOptions(), work.folder / f"{name}.gguf", force=True)
        return Setting("drafting", self.pair.drafter.method, self.n_max, file)

    def measure(self, work: Work, name: str) -> list[Count | None]:
        return count_rounds(self.serving, work, name, self.drafting(work, name), self.split.judged)
