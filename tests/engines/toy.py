"""An engine in one file: all that the registry needs beside a row. It is as fast as it drafts."""

from contextlib import nullcontext
from pathlib import Path

from specdec.engines.adapter import MEASURING, STARTING, Adapter, Prepared, Stage, Step
from specdec.engines.models import Inputs, built_in_candidates, check_drafting
from specdec.engines.plan import make_plan
from specdec.engines.protocol import Reply
from specdec.results.result import EngineInfo, Measurement


class ToyAdapter(Adapter):
    name = label = "toy"
    accepts = MEASURING | STARTING

    def check(self, options, models):
        check_drafting(options, models)

    def steps(self, options, models):
        return [Step(stage=Stage.BUILD, name="wind up the toy")]

    def prepare(self, options, models, context, consent):
        plan = make_plan(built_in_candidates(options, models), options.n_max, options.vary)
        return Prepared(Toy(), plan, Inputs().with_target(models.target, Path(models.target.source.reference)))


class Toy:
    placement = None

    def info(self):
        return EngineInfo(name="toy", version="1")

    def command(self, setting):
        return ["toy", "--draft", str(setting.n_max)]

    def start(self, setting):
        self._n_max = setting.n_max
        return nullcontext(self)

    def generate(self, request):
        counts = {"tokens": 41, "timed_tokens": 40, "drafted": self._n_max, "accepted": self._n_max}
        return Reply(
            "An answer.", Measurement(prompt_tokens=8, prompt_seconds=1, seconds=1 / (1 + self._n_max), **counts)
        )

    def close(self):
        pass
