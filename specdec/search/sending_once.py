"""The schedule for running servers of which one may remember: each pass has prompts of its own."""

import math
from collections.abc import Callable

from specdec.measure.measurements import Measurements, Run, RunSpec
from specdec.measure.runner import Share
from specdec.search.schedule import order_of_pass
from specdec.workload import replay_guard
from specdec.workload.workload import Workload


def measure_once(
    measurements: Measurements, workload: Workload, budget: float | None, visit: Callable[[RunSpec], Run]
) -> bool:
    """Every server gets the same prompts in a pass, so they cancel with it. False if the budget ran out first."""
    for number, prompts in enumerate(replay_guard.shares(workload.requests, workload.options.concurrency)):
        if not measurements.working():
            break
        if number and measurements.seconds >= (budget or math.inf):
            return False
        for setting in order_of_pass(measurements.working(), number):
            if len(measurements.records[setting.id].visits) <= number:  # else an interrupted sweep has made it
                measurements.add(visit(Share(setting, number, prompts)))
    return True
