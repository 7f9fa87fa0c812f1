"""The demo pair's costs and acceptance, for tests/data/recorded-rounds.json: python -m benchmarks.record_rounds"""

import json
import sys
import tomllib
from statistics import median

from specdec.engines.options import parse_options
from specdec.measure.measurements import RunSpec
from specdec.measure.runner import Runner
from specdec.search.sweep import prepared_sweep
from tests.support.models import ROOT
from tests.support.servers import ONE_THREAD

if __name__ == "__main__":
    recipes = ROOT / "recipes"
    recipe = tomllib.loads((recipes / "demo.toml").read_text())
    flags = [*ONE_THREAD, *sys.argv[1:]]
    pair = {"drafter": recipes / recipe["drafter"], "target": recipe["target"], "engine_flags": flags}
    workload = {"prompts": recipes / recipe["sweep"]["prompts"], "max_tokens": 96, "temperature": 0.8}
    with prepared_sweep(parse_options(**pair, **workload, n_max=7), True) as sweep:
        prepared, requests = sweep.prepared, sweep.workload.requests
        runner, setting = Runner(prepared.engine, requests, 1, prepared.single_rounds), prepared.plan.settings[1]
        rounds = runner.run(RunSpec(setting, 0, [], round_lengths=range(8), seconds=60)).samples
        answers = runner.run(RunSpec(setting, 0, range(len(requests)))).samples
    if runner.first_failure:
        raise runner.first_failure
    plain, *times = (median(sample.seconds for sample in rounds if sample.drafted == n) for n in range(8))
    print(json.dumps({n: round(seconds / plain, 2) for n, seconds in enumerate(times, 1)}))
    print(json.dumps([[round(count / sample.rounds, 2) for count in sample.accepted_at] for sample in answers]))
