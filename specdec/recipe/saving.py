"""Write the recipe that repeats a command, and pin it as its first run would."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from specdec import own_files, progress, storage
from specdec.catalog import METHODS, NO_DRAFTING, is_current, is_drafting_key, stack_name
from specdec.conversion.gguf.draft_vocab import FULL, CutHead
from specdec.engines.options import SweepOptions, parse_options
from specdec.errors import InputError, SpecdecError
from specdec.quoting import shell_line
from specdec.recipe import outputs, trust
from specdec.recipe.inputs import open_inputs
from specdec.recipe.job import Job
from specdec.recipe.lock import lock_path
from specdec.recipe.pinning import Pinning
from specdec.recipe.reading import read_recipe
from specdec.recipe.record import record_path
from specdec.recipe.schema import ConvertTable, Recipe
from specdec.results.permissions import TUNING_FLAGS, permissions_for
from specdec.results.result import EngineInfo, SweepResult
from specdec.sources.reference import HubReference, ModelName, parse_reference
from specdec.toolchain.llamacpp.flags import is_about_drafting, split_command, words_of
from specdec.workload.requests import Sampling

_HEADER = "# Saved by specdec. While this line is here, --save-recipe may replace the file.\n"
_SET_BY_REQUESTS = ("--temp", "--top-p", "--top-k", "--min-p")
_OTHER_NAME = "Remove it, or give --save-recipe another name."


def save_convert_recipe(
    path: str | Path, drafter: ModelName, target: ModelName | None, programs: Sequence[str], **options: Any
) -> None:
    """`options` are the keys of [convert]. The flags in `programs` stay on the command line."""
    file = storage.user_path(path)
    convert = {key: _spelt(value, file) for key, value in options.items()}
    models = {"drafter": _name(drafter, file), "target": target and _name(target, file)}
    _save(file, _given(models) | {"convert": _given(convert)}, programs)


def save_sweep_recipe(
    options: SweepOptions,
    path: str | Path,
    as_typed: Mapping[str, object] | None = None,
    heads: Sequence[CutHead] = (),
    *,
    keeps_rows: bool = False,
) -> None:
    """Options whose text is in `as_typed` keep their spelling, such as 10m. `heads` are those that it cut."""
    require_recipe_file(path, options)
    file = storage.user_path(path)
    sweep = {key: value for key, value in options.given().items() if key != "fresh"}
    sweep |= {key: text for key, text in (as_typed or {}).items() if isinstance(text, str)}
    for key in sweep.keys() & {"drafters", "draft_models", "eagle3"}:
        sweep[key] = [_name(name, file) for name in sweep[key]]
    for key in sweep.keys() & {"target", "target_weights", "prompts"}:
        sweep[key] = _name(sweep[key], file)
    if options.urls:
        sweep["urls"] = [trust.without_credentials(url) for url in options.urls]
    # One program is this machine's business, and stays on the command line. Several are what is being compared.
    flags = []
    for key in sorted(sweep.keys() & {"servers", "pythons"}):
        if len(programs := sweep.pop(key)) == 1:
            flags += [f"--{key[:-1]}", str(programs[0])]
        else:
            sweep[key] = [_program(program, file) for program in programs]
    lists = {}
    is_from_answers = any(head.chosen_from == "generated answers" for head in heads)
    if is_from_answers or (heads and keeps_rows):  # another machine may answer otherwise
        lists = dict(_list_beside(file, head) for head in heads)
        sweep["draft_vocab"] = [*(wanted for wanted in options.draft_vocab if wanted == FULL), *lists]
    top = {"drafter": _one_or_all(sweep.pop("drafters", []))}
    top |= {key: sweep.pop(key, None) for key in ("target", "target_weights")}
    convert = {key: sweep.pop(key) for key in list(sweep) if key in ConvertTable.model_fields and key != "prompts"}
    for key in convert.keys() & {"quant", "draft_vocab"}:
        convert[key] = _one_or_all([_spelt(value, file) for value in convert[key]])
    _save(file, _given(top | {"convert": convert or None, "sweep": sweep}), flags)
    for place, text in lists.items():
        own_files.write_text(place, text, _OTHER_NAME)
        reveal = " They reveal words of your prompts and their answers." if is_from_answers else ""
        progress.note(f"The rows in {place} belong to the recipe.{reveal}")


def require_recipe_file(path: str | Path, options: SweepOptions) -> None:
    """Before the wait."""
    if isinstance(options.prompts, list):
        raise InputError("a recipe names a file of prompts, not a list", fix="Save them as JSON, and name that file.")
    storage.require_writable(storage.user_path(path))
    own_files.require_replaceable(storage.user_path(path), _OTHER_NAME)


def save_tune_recipe(result: SweepResult, tuned: SweepOptions, path: str | Path) -> None:
    """A sweep of the best drafting that tune found, on the server as it tuned that and with its sampling."""
    drafting = (trial for trial in result.trials if trial.method != NO_DRAFTING and not is_current(trial.id))
    if not (trial := next((trial for trial in drafting if not trial.error), None)):
        progress.warn(f"{path} is not written: a recipe times a way of drafting, and none ran beside the entry's own.")
        return
    flags = [flag for flag in split_command(trial.command)[1] if flag.name != "--model"]
    own = {key: [value] for key, value in trial.settings.items() if is_drafting_key(key)}
    shared = [flag for flag in flags if flag.name in TUNING_FLAGS and not is_about_drafting(flag.name)]
    shared = [flag for flag in shared if flag.name not in _SET_BY_REQUESTS]
    said = {*_SET_BY_REQUESTS, *(flag.name for flag in shared)}
    if left_out := [flag.name for flag in flags if flag.name not in said and not is_about_drafting(flag.name)]:
        progress.note(f"The recipe is for other machines too, so it leaves out: {', '.join(left_out)}.")
    method, source = METHODS[trial.method], result.inputs.get(trial.drafter_input or "")
    options = parse_options(
        **result.workload.model_dump(
            include={"max_tokens", "thinking", "depth", "concurrency", *Sampling.model_fields}
        ),
        **({method.named_by or "drafters": source.reference, "quant": source.quant} if source else {}),
        draft_vocab=source.head.list_file if source and source.head else None,
        target=tuned.target,
        prompts=tuned.prompts,
        methods=[stack_name(method.family, trial.stack)],
        n_max=trial.n_max or None,
        vary={key: values for key, values in own.items() if not key.startswith("spec-ngram-")},
        engine_flags=words_of(shared),
    )
    save_sweep_recipe(options, path, heads=[source.head] if source and source.head else [], keeps_rows=True)
    lock_saved(path, tuned.servers, (), result.engine)


def lock_saved(
    path: str | Path, servers: Sequence[str | Path], pythons: Sequence[str | Path], engine: EngineInfo | None = None
) -> Path | None:
    """Returns where `run` will look for this recipe's finished sweep. The command goes on if there can be no lock."""
    file = storage.user_path(path).absolute()
    try:
        recipe = read_recipe(file)
        pinning = Pinning(recipe, lock_path(file), "update")
        job = Job(recipe, file.parent, open_inputs(recipe, file.parent, pinning.pins), servers, pythons, ())
        pinning.see_outputs(outputs.hashes_of(outputs.make_outputs(job, False)))
        pinning.see_inputs(job.inputs, job.texts)
        if engine:
            pinning.see_engine(engine)
        pinning.save()
        return record_path(job, job.options, pinning.now.inputs) if job.options else None
    except SpecdecError as error:
        progress.warn(f"{file.name} is not pinned yet: {error.message}. {error.fix}")
        return None


def _save(file: Path, tables: dict[str, Any], flags: Sequence[str]) -> None:
    content = {"format": 1, **tables}
    recipe = Recipe.model_validate(content)
    try:
        own_files.write_text(file, _HEADER + tomlkit.dumps(content), _OTHER_NAME)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{file} can't hold a path or option that is not UTF-8", fix="Rename or retype it, or omit --save-recipe."
        ) from error
    needed = permissions_for(trust.needed_permissions(recipe, file.absolute()))
    command = ["specdec", "run", str(file), *flags, *(["--allow", needed] if needed else [])]
    progress.note(f"The recipe is saved. To repeat this: {shell_line(command)}")


def _list_beside(file: Path, head: CutHead) -> tuple[Path, str]:
    """A name that only these rows have, and their text."""
    text = Path(head.list_file).read_text()
    return file.with_name(f"{file.stem}.{head.rows}rows-{storage.short_digest(text)[:8]}.json"), text


def _spelt(value: object, file: Path) -> object:
    if isinstance(value, Path):
        return _relative(storage.user_path(value).absolute(), file)
    return value.lower() if isinstance(value, str) else value


def _name(name: ModelName, file: Path) -> str:
    place = name if isinstance(name, HubReference) else parse_reference(name)
    if isinstance(place, Path):
        return _relative(place, file)
    path, quant = f"/{place.path}" if place.path else "", f":{place.quant}" if place.quant else ""
    return f"{place.repo}{path}{quant}" + (f"@{place.revision}" if place.revision else "")


def _program(name: str | Path, file: Path) -> str:
    """A bare name is looked up on PATH."""
    place = storage.user_path(name)
    return _relative(place.absolute(), file) if place.exists() else str(name)


def _relative(place: Path, file: Path) -> str:
    """It starts with a dot, so that a missing folder is never taken for a repository on the Hub."""
    place = place.parent.resolve() / place.name  # a file in the Hub's cache is a link, whose own name matters
    with suppress(ValueError):  # another drive
        relative = Path(os.path.relpath(place, file.parent.resolve())).as_posix()
        return relative if relative.partition("/")[0] in (".", "..") else f"./{relative}"
    return place.as_posix()


def _one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items or None


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}
