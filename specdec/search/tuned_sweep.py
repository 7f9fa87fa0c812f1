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
from specdec.entries.entry import Entry
from specdec.entries.isolation import fingerprint
from specdec.errors import SpecdecError
from specdec.measure.journal import journal_for
from specdec.numbering import numbered
from specdec.results.result import PinnedModel, Skipped, SweepResult
from specdec.search.entry_options import with_entry
from specdec.search.search import Variant
from specdec.search.sizing import sized
from specdec.search.sweep import Sweep, prepared_sweep
from specdec.toolchain.llamacpp.flags import split_command

_LONGEST_WITHOUT_A_BLOCK = 8  # such a drafter pays for every token
_SMALL_QUANT = "q4_0"


def measure_tuned(sweep: Sweep, result_file: Path | None) -> SweepResult:
    """Search beyond the plan, and confirm the leader."""
    untried = [*sweep.untried]
    if not sweep.prepared.single_rounds and sweep.prepared.plan.ladders:
        untried.append(
            Skipped(what="4 bits, a cut head, p-min and stacks", reason="this engine can't time single rounds")
        )
    sweep = replace(sweep, prepared=replace(sweep.prepared, plan=_shorter(sweep.prepared.plan)), untried=untried)
    maker = _Variants(sweep, untried)
    variants = [Variant("a cut head", maker.with_cut_head), Variant("4 bits", maker.in_four_bits)]
    return measure_as_served(replace(sweep, variants=variants), result_file)


def measure_as_served(sweep: Sweep, result_file: Path | None = None) -> SweepResult:
    """Without variants, its plan is the baseline and the one setting to confirm."""
    prepared, options = sweep.prepared, sweep.options
    baseline = prepared.plan.settings[0]
    stamps = [*map(storage.stamp, sweep.engine_files)]
    asked = (sweep.workload.requests, options.concurrency)
    key = storage.short_digest(prepared.engine.command(baseline), prepared.inputs, stamps, *asked)
    with journal_for(f"gauge-{key}", fresh=options.fresh) as journal:
        workload, sizes = sized(sweep.workload, options.budget, prepared, journal)
        options = options.model_copy(update={"budget": sizes.budget})
        sweep = replace(sweep, options=options, workload=workload, variants=sweep.variants or [], sizes=sizes)
        result = sweep.measure(result_file)
        journal.is_kept = sweep.keeps_a_gain and result.recommendation.verdict == "faster"
    return result


def confirm_on_entry(options: SweepOptions, entry: Entry, consent: progress.Consent) -> SweepResult:
    """Hold the one setting that the options name against the entry."""
    with with_entry(options, entry) as own, prepared_sweep(own, consent) as sweep:
        current, *_, setting = sweep.prepared.plan.settings
        prepared = replace(sweep.prepared, plan=Plan([current, setting]))
        return measure_as_served(about_entry(replace(sweep, prepared=prepared), entry))


def about_entry(sweep: Sweep, written: Entry | None) -> Sweep:
    """Its result may then change the `written` entry, which is measured just as its file has it."""
    measured, entry, options = sweep.prepared.entry, sweep.options.entry, sweep.options
    if not (measured and entry):
        return sweep
    is_load_known = "concurrency" in options.model_fields_set
    program = split_command(sweep.prepared.engine.command(sweep.prepared.plan.settings[0]))[0]
    facts = {
        "must_gain_under_load": entry.sets_slots and measured.served.slots > 1 and not is_load_known,
        "fingerprint": fingerprint(written, program) if written else "",
    }
    return replace(sweep, prepared=replace(sweep.prepared, entry=measured.model_copy(update=facts)))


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

    def __init__(self, sweep: Sweep, untried: list[Skipped]) -> None:
        self._untried = untried
        self._sweep, self._inputs = sweep, sweep.prepared.inputs
        self._changes: dict[str | None, dict[str, Any]] = {}  # by input: those that it was made with

    def with_cut_head(self, leader: Setting) -> Sequence[Setting]:
        """By no text: rows that were chosen by the user's would reveal their words."""
        return self._ladder(leader, "a cut head", "cut", draft_vocab=[AUTO], prompts=None)

    def in_four_bits(self, leader: Setting) -> Sequence[Setting]:
        return self._ladder(leader, "4 bits", _SMALL_QUANT, quant=[_SMALL_QUANT])

    def _ladder(self, leader: Setting, label: str, suffix: str, **changes: Any) -> Sequence[Setting]:
        if not (leader.drafter_input and METHODS[leader.method].has_block):
            return []
        changes = self._changes.get(leader.drafter_input, {}) | changes
        alone = {
            "drafters": [self._inputs[leader.drafter_input].reference],
            "draft_models": [],
            "entry": None,
            "engine_flags": ["--fit", "off"],  # only a file is wanted, so no server need start to look for room
        }
        options = self._sweep.options.model_copy(update=alone | {"methods": [DFLASH]} | changes)
        try:
            ladder, model = self._prepare(options)
        except SpecdecError as error:
            self._untried.append(Skipped(what=f"{leader.series} with {label}", reason=f"{error.message}. {error.fix}"))
            return []
        if ladder[0].drafter == leader.drafter:
            return []
        key, series = numbered("drafter", len(self._inputs) - 1), f"{leader.series}-{suffix}"
        self._inputs[key], self._changes[key] = model, changes
        longest = max(each.n_max for each in self._sweep.prepared.plan.settings if each.method == leader.method)
        rungs = (rung for rung in ladder if rung.n_max <= longest)  # the plan has left out what does not fit
        return [replace(rung, id=f"{series}-{rung.n_max}", series=series, drafter_input=key) for rung in rungs]

    def _prepare(self, options: SweepOptions) -> tuple[Sequence[Setting], PinnedModel]:
        models = Models(options)
        adapter = choose(options, models)
        adapter.check(options, models)
        prepared = adapter.prepare(options, models, self._sweep.workload.context, False)
        return prepared.plan.ladders[0], prepared.inputs["drafter"]
