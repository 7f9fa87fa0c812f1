"""sweep: measure ways of drafting on the real engine and recommend one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from specdec import progress, storage
from specdec.catalog import Option
from specdec.engines.options import parse_options
from specdec.errors import InputError
from specdec.recipe.first_lock import lock_saved
from specdec.recipe.record import keep_record
from specdec.recipe.saving import save_sweep_recipe
from specdec.results.result import SweepResult
from specdec.results.result_file import require_result_file
from specdec.search.entry_options import named_entry, with_entry
from specdec.search.sweep import prepared_sweep
from specdec.sources.reference import ModelName

ModelNames = ModelName | Sequence[ModelName]
Programs = str | Path | Sequence[str | Path]

_NO_OPTIONS = ("from_file", "name", "output", "save_recipe", "yes", "plurals")


def sweep(
    drafter: ModelNames | None = None,
    target: ModelName | None = None,
    *,
    target_weights: ModelName | None = None,
    n_max: int | Sequence[int] | str | None = None,
    methods: str | Sequence[str] | None = None,
    draft_model: ModelNames | None = None,
    eagle3: ModelNames | None = None,
    quant: str | Sequence[str] | None = None,
    draft_vocab: int | str | Sequence[int | str] | None = None,
    bits: float | None = None,
    causal: bool | None = None,
    self_contained: bool = False,
    vary: Mapping[str, Option | Sequence[Option]] | str | Sequence[str] | None = None,
    prompts: str | Path | Sequence[Any] | None = None,
    system: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    top_k: int | None = None,
    min_p: float | None = None,
    thinking: bool | None = None,
    depth: int | None = None,
    context: int | None = None,
    concurrency: int | None = None,
    budget: str | float | None = None,
    passes: int | None = None,
    fresh: bool = False,
    engine: str | None = None,
    server: Programs | None = None,
    python: Programs | None = None,
    url: str | Sequence[str] | None = None,
    engine_flags: Sequence[str] | None = None,
    from_file: str | Path | None = None,
    name: str | None = None,
    output: str | Path | None = None,
    save_recipe: str | Path | None = None,
    yes: progress.Consent = False,
    **plurals: Any,
) -> SweepResult:
    """Fetch, verify and convert as needed, then time each way of drafting against none.

    The arguments are the command's flags. `prompts` is a file, or a list such as a JSON file would hold.
    `from_file` is --from.
    `plurals` are other names for the lists, as recipes have them: drafters, draft_models, servers, pythons, urls.
    """
    given = {key: value for key, value in locals().items() if key not in _NO_OPTIONS} | plurals
    if from_file and save_recipe:
        raise InputError("a recipe can't hold the entry that --from reads", fix="Leave out --save-recipe.")
    parsed, result_file = parse_options(**given), storage.user_path(output) if output else None
    if result_file:
        require_result_file(result_file)
    with with_entry(parsed, named_entry(from_file, name, parsed)) as options, prepared_sweep(options, yes) as ready:
        if not save_recipe:
            return ready.measure(result_file)
        # Only now are the options known to be good. The pins are taken before a repository has had time to move.
        heads = [model.head for model in ready.prepared.inputs.values() if model.head]
        save_sweep_recipe(options, save_recipe, {"n_max": n_max, "budget": budget}, heads)
        record = lock_saved(save_recipe, options.servers, options.pythons, ready.prepared.engine.info())
        result = ready.measure(result_file)
        if record:
            keep_record(record, options, result)
        return result
