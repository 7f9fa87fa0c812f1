"""The search for the fewest expert layers on the CPU."""

from contextlib import contextmanager
from types import SimpleNamespace

from specdec.engines import plan
from specdec.engines.protocol import Candidate
from specdec.errors import OutOfMemoryError
from specdec.search.expert_offload import fit_experts
from specdec.workload.requests import Request

DFLASH = [Candidate("dflash", "dflash", 15)]


def test_the_fewest_expert_layers_that_fit_are_found_for_each_method():
    """A stand-in, since a CPU has no memory limit that moving experts would relieve."""

    @contextmanager
    def start(setting):
        if setting.options["n-cpu-moe"] < 17 + setting.n_max:
            raise OutOfMemoryError("full")
        yield SimpleNamespace(generate=lambda request: None)

    settings = plan.make_plan(DFLASH, [2, 4], {"n-cpu-moe": ["auto"]})
    fitted = fit_experts(settings, SimpleNamespace(start=start), 40, Request((), 8))
    assert [setting.options["n-cpu-moe"] for setting in fitted.settings] == [17, 21, 21]


def test_a_stack_is_fitted_apart_from_its_drafter():
    @contextmanager
    def start(setting):
        if setting.options["n-cpu-moe"] < 17 + 3 * bool(setting.stack):
            raise OutOfMemoryError("full")
        yield SimpleNamespace(generate=lambda request: None)

    settings = plan.make_plan(DFLASH, [4], {"n-cpu-moe": ["auto"]}, stacks=[("dflash", ["ngram-mod"])])
    fitted = fit_experts(settings, SimpleNamespace(start=start), 40, Request((), 8))
    assert [setting.options["n-cpu-moe"] for setting in fitted.settings] == [17, 17, 20]
