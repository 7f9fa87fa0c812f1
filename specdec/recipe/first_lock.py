"""Pin a recipe that --save-recipe has just written, as its first run would."""

from collections.abc import Sequence
from pathlib import Path

from specdec import progress, storage
from specdec.errors import SpecdecError
from specdec.recipe import outputs
from specdec.recipe.inputs import open_inputs
from specdec.recipe.job import Job
from specdec.recipe.lock import lock_path
from specdec.recipe.pinning import Pinning
from specdec.recipe.reading import read_recipe
from specdec.recipe.record import record_path
from specdec.results.result import EngineInfo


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
