"""sweep: measure ways of drafting on the real engine and recommend one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from specdec import progress, storage
from specdec.engines.options import parse_options
from specdec.entries.handover import make_way
from specdec.errors import InputError
from specdec.keywords import SweepKeywords, takes
from specdec.recipe.record import keep_record
from specdec.recipe.saving import lock_saved, save_sweep_recipe
from specdec.results.result import SweepResult
from specdec.results.result_file import require_result_file
from specdec.search.entry_options import named_entry, with_entry
from specdec.search.sweep import prepared_sweep
from specdec.sources.reference import ModelName


@takes(SweepKeywords)
def sweep(
    drafter: ModelName | Sequence[ModelName] | None = None,
    target: ModelName | None = None,
    *,
    from_file: str | Path | None = None,
    name: str | None = None,
    fresh: bool = False,
    output: str | Path | None = None,
    save_recipe: str | Path | None = None,
    yes: progress.Consent = False,
    **given: Unpack[SweepKeywords],
) -> SweepResult:
    """Fetch, verify and convert as needed, then time each way of drafting against none.

    The arguments are the command's flags. `prompts` is a file, or a list such as a JSON file would hold.
    `from_file` is --from.
    """
    if from_file and save_recipe:
        raise InputError("a recipe can't hold the entry that --from reads", fix="Leave out --save-recipe.")
    parsed = parse_options(drafter=drafter, target=target, fresh=fresh, **given)
    result_file = storage.user_path(output) if output else None
    if result_file:
        require_result_file(result_file)
    if (entry := named_entry(from_file, name, parsed)) and entry.pid:
        make_way(entry, from_file, name)
    with with_entry(parsed, entry) as options, prepared_sweep(options, yes) as ready:
        if not save_recipe:
            return ready.measure(result_file)
        # Only now are the options known to be good. The pins are taken before a repository has had time to move.
        heads = [model.head for model in ready.prepared.inputs.values() if model.head]
        save_sweep_recipe(options, save_recipe, {key: given.get(key) for key in ("n_max", "budget")}, heads)
        record = lock_saved(save_recipe, options.servers, options.pythons, ready.prepared.engine.info())
        result = ready.measure(result_file)
        if record:
            keep_record(record, options, result)
        return result
