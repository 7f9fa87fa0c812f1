"""Find the fewest layers of experts that must stay on the CPU."""

from collections.abc import Mapping
from dataclasses import replace

from specdec import progress
from specdec.catalog import AUTO, CPU_EXPERTS, LLAMA_SERVER, Option
from specdec.engines.plan import Plan
from specdec.engines.protocol import Engine, Setting
from specdec.errors import ExternalError, InputError, OutOfMemoryError
from specdec.workload.requests import Request


def fit_experts(plan: Plan, engine: Engine, depth: int | None, request: Request) -> Plan:
    """Replace `n-cpu-moe=auto` by a number. A drafter takes memory too, so each way of drafting gets its own."""
    groups: dict[str, Setting] = {}
    for setting in sorted(plan.settings, key=lambda setting: setting.n_max):  # the longest draft needs the most
        if setting.options.get(CPU_EXPERTS) == AUTO:
            groups[_group(setting)] = setting
    if not groups:
        return plan
    if not depth:
        raise InputError(f"{CPU_EXPERTS}=auto needs a mixture of experts on {LLAMA_SERVER}", fix="Leave it out.")
    least = {group: _least_that_fits(engine, setting, depth, request) for group, setting in groups.items()}

    def fitted(setting: Setting) -> Setting:
        return _with_count(setting, least[_group(setting)]) if _group(setting) in least else setting

    return Plan([*map(fitted, plan.settings)], [[*map(fitted, series)] for series in plan.lengths])


def _least_that_fits(engine: Engine, setting: Setting, depth: int, request: Request) -> int:
    """`depth` if nothing less fits; the trial then shows the engine's own error."""
    low, high = 0, depth
    with progress.Task(f"Fitting the experts for {setting.id}"):
        while low < high:
            middle = (low + high) // 2
            try:
                with engine.start(_with_count(setting, middle)) as session:
                    session.generate(replace(request, max_tokens=8))
                high = middle
            except OutOfMemoryError:
                low = middle + 1
            except ExternalError:
                return middle
    return low


def _group(setting: Setting) -> str:
    return repr((setting.method, setting.stack, setting.drafter, sorted(setting.options.items())))


def _with_count(setting: Setting, count: int) -> Setting:
    options: Mapping[str, Option] = {**setting.options, CPU_EXPERTS: count}
    return replace(setting, options=options)
