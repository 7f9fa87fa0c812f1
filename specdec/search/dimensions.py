"""A row of the search's tables, and what it may look at. A new setting to search is a new row.

No row changes the answers or the capacity: the model's type, the cache types, the context, the slots or the sampling.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from specdec.catalog import Option
from specdec.engines.plan import Plan, varied
from specdec.engines.protocol import Host, Setting
from specdec.measure.measurements import Run
from specdec.search.estimators import Estimator

Proposals = Sequence[Sequence[Setting]]  # in groups that differ in their length alone, shortest first
Options = Mapping[str, Option]


@dataclass
class Standing:
    """How far a search has come."""

    plan: Plan
    estimator: Estimator
    plain: Setting  # the best setting so far that does not draft
    host: Host = field(default_factory=Host)
    samples: bool = False  # the requests' temperature is above 0
    has_own_prompts: bool = True
    has_long_prompts: bool = False  # scouting restores them from files
    spare_mib: Callable[[Setting], int | None] = lambda setting: None  # below 0, it does not fit the GPUs
    # The same setting, with its drafter converted with other options. None if that gives the same file.
    convert: Callable[[Setting, Mapping[str, object]], Setting | None] = lambda setting, options: None
    server: Options = field(default_factory=dict)  # what the search has changed of it, for every setting
    drafter: Setting | None = None  # the best setting so far that drafts with a model alone
    leader: Setting | None = None  # the best of all

    @property
    def longest_draft(self) -> int:
        """That is known to run, with the best drafter or the file that it was converted from."""
        own = self.drafter.series.partition(",")[0] if self.drafter else ""
        known = ((each.series.partition(",")[0], each.n_max) for each in self.estimator.known.values())
        return max((n_max for name, n_max in known if f"{own}-".startswith(f"{name}-")), default=1)

    @property
    def best_lookup(self) -> Setting | None:
        lookups = (setting for setting in self.estimator.known.values() if setting.looks_up)
        return max(lookups, key=self.estimator.speedup, default=None)

    def value(self, key: str) -> str | None:
        """On the server as it is tuned so far. None if it is not set."""
        value = self.server.get(key, self.host.values.get(key))
        return None if value is None or value is False else str(value)

    def may_set(self, *keys: str) -> bool:
        return all(key in self.host.free_keys for key in keys)

    def on_server(self, settings: Iterable[Setting], options: Options | None = None) -> list[Setting]:
        """With these of the server's options, or else with the best so far."""
        options = self.server if options is None else options
        return [varied(setting, options) if options else setting for setting in settings]


@dataclass(frozen=True)
class Dimension:
    name: str
    propose: Callable[[Standing], Proposals]  # it raises SpecdecError if it can't
    applies: Callable[[Standing], bool] = lambda standing: True  # whether it can matter here
    is_always_tried: bool = False  # whatever the time
    changes_baseline: bool = False  # it is about the server, so plain decoding is tuned with it
    needs_idle_cpu: bool = False  # beside other programs it would choose what suits those
    is_likely: bool = False  # to gain, as it puts more weights on a GPU. So a lead within the noise counts too
    # Of the present setting's run and a proposal's: a gain that no noise hides. Its steps then need only be no slower.
    shows_a_gain: Callable[[Standing, Run, Run], bool] | None = None
    varies_drafter: bool = False  # its proposals are held against the best drafter
    only_saves_time: bool = False  # and they accept no more than that does
