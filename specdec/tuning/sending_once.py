"""The schedule for running servers of which one may remember: each pass has prompts of its own."""

import math
from collections.abc import Callable

from specdec.tuning import unseen
from specdec.tuning.measurements import Measurements, Visit
from specdec.tuning.runner import Share
from specdec.tuning.schedule import Order, order_of_pass
from specdec.tuning.workload import Workload


def measure_once(measurements: Measurements, workload: Workload, visit: Callable[[Order], Visit]) -> bool:
    """Every server gets the same prompts in a pass, so they cancel with it. False if the budget ran out first."""
    for number, prompts in enumerate(unseen.shares(workload.requests, workload.options.concurrency)):
        if not measurements.working():
            break
        if number and measurements.seconds >= (workload.options.budget or math.inf):
            return False
        for setting in order_of_pass(measurements.working(), number):
            if len(measurements.records[setting.id].visits) <= number:  # else an interrupted sweep has made it
                measurements.add(visit(Share(setting, number, prompts)))
    return True
