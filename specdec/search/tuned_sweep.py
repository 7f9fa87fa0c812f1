"""Turn a prepared sweep into one that answers "what should I run?" within minutes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from specdec import progress, storage
from specdec.catalog import AUTO, DFLASH, METHODS
from specdec.engines.models import Models
from specdec.engines.options import SweepOptions
from specdec.engines.plan import Plan
from specdec.engines.protocol import Setting
from specdec.engines.registry import choose
from specdec.errors import SpecdecError
from specdec.measure.journal import journal_for
from specdec.numbering import numbered
from specdec.results.result import PinnedModel, SweepResult
from specdec.search.candidates import Gathered
from specdec.search.search import Variant
from specdec.search.sizing import sized
from specdec.search.sweep import Sweep
from specdec.workload.prompts import each_prompt

_LONGEST_WITHOUT_A_BLOCK = 8  # such a drafter pays for every token
_SMALL_QUANT = "q4_0"


def measure_tuned(sweep: Sweep, gathered: Gathered, result_file: Path | None, *, keeps_a_gain: bool) -> SweepResult:
    warnings = [*sweep.prepared.warnings, *(f"Not tried: {what}." for what in gathered.not_tried)]
    if not sweep.prepared.single_rounds and sweep.prepared.plan.ladders:
        warnings.append("Not tried: 4 bits, a cut head, p-min and stacks. This engine can't time single rounds.")
    prepared = replace(sweep.prepared, plan=_shorter(sweep.prepared.plan), warnings=warnings)
    baseline, options, maker = prepared.plan.settings[0], sweep.options, _Variants(sweep)
    variants = [Variant("a cut head", maker.with_cut_head), Variant("4 bits", maker.in_four_bits)]
    key = storage.short_digest(prepared.engine.command(baseline), prepared.inputs, sweep.workload.requests)
    with journal_for(f"gauge-{key}", fresh=options.fresh) as journal:
        workload, budget = sized(sweep.workload, options.budget, prepared.engine, prepared.plan, journal)
        sweep = replace(sweep, options=options.model_copy(update={"budget": budget}))
        tuned = replace(sweep, prepared=prepared, workload=workload, variants=variants, keeps_a_gain=keeps_a_gain)
        result = replace(tuned, is_whole=not gathered.lacks_a_drafter).measure(result_file)
        journal.is_kept = keeps_a_gain and result.recommendation.verdict == "faster"
    return result


def _shorter(plan: Plan) -> Plan:
    """One length of n-grams is enough to show whether the text repeats."""

    def is_kept(setting: Setting) -> bool:
        if setting is plan.settings[0] or not setting.n_max or METHODS[setting.method].has_block:
            return True
        is_longest = setting.n_max == _LONGEST_WITHOUT_A_BLOCK
        return is_longest or (setting.n_max < _LONGEST_WITHOUT_A_BLOCK and not setting.looks_up)

    return Plan([*filter(is_kept, plan.settings)], [[*filter(is_kept, ladder)] for ladder in plan.ladders])


class _Variants:
    """Prepares a leader's drafter again with other options, and adds the new file to the sweep's inputs."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._inputs = sweep, sweep.prepared.inputs
        self._changes: dict[str | None, dict[str, Any]] = {}  # by input: those that it was made with

    def with_cut_head(self, leader: Setting) -> Sequence[Setting]:
        """To the user's logged answers, if there are any. Otherwise to no text, so that it suits every language."""
        prompts = self._sweep.options.prompts
        has_answers = prompts and any(prompt.answers for prompt in each_prompt(prompts))
        return self._ladder(leader, "cut", draft_vocab=[AUTO], prompts=prompts if has_answers else None)

    def in_four_bits(self, leader: Setting) -> Sequence[Setting]:
        return self._ladder(leader, _SMALL_QUANT, quant=[_SMALL_QUANT])

    def _ladder(self, leader: Setting, suffix: str, **changes: Any) -> Sequence[Setting]:
        if not (leader.drafter_input and METHODS[leader.method].has_block):
            return []
        changes = self._changes.get(leader.drafter_input, {}) | changes
        alone = {"drafters": [self._inputs[leader.drafter_input].reference], "draft_models": [], "current": None}
        options = self._sweep.options.model_copy(update=alone | {"methods": [DFLASH]} | changes)
        try:
            ladder, model = self._prepare(options)
        except SpecdecError as error:
            progress.detail(f"{leader.series} is not tried as {suffix}: {error.message}.")
            return []
        if ladder[0].drafter == leader.drafter:
            return []
        key, series = numbered("drafter", len(self._inputs) - 1), f"{leader.series}-{suffix}"
        self._inputs[key], self._changes[key] = model, changes
        return [replace(rung, id=f"{series}-{rung.n_max}", series=series, drafter_input=key) for rung in ladder]

    def _prepare(self, options: SweepOptions) -> tuple[Sequence[Setting], PinnedModel]:
        models = Models(options)
        adapter = choose(options, models)
        adapter.check(options, models)
        prepared = adapter.prepare(options, models, self._sweep.workload.context, False)
        return prepared.plan.ladders[0], prepared.inputs["drafter"]
