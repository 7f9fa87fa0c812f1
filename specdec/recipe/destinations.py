"""Where a run writes. Each place is checked before any work is done."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from specdec import storage
from specdec.errors import InputError
from specdec.exports.table import SERVERS
from specdec.recipe import trust
from specdec.recipe.lock import lock_path
from specdec.recipe.schema import Recipe
from specdec.reports.recognition import require_report_file
from specdec.results.result_file import require_result_file

SETTINGS_HEADER = "# Written by `specdec run`. While this line is here, a run may replace the file.\n"


class Destinations:
    def __init__(self, recipe: Recipe, recipe_file: Path, folder: Path | None, output: str | Path | None) -> None:
        """`folder` and `output` are the user's --folder and -o."""
        self._recipe_file = recipe_file
        self.folder = folder or trust.default_folder(recipe_file)
        self.own_folder = trust.default_folder(recipe_file.parent.resolve() / recipe_file.name)  # through no link
        self.results = self._result_files(recipe, output)
        self.reports: dict[str, Path] = {}
        self.settings: dict[str, Path] = {}
        if recipe.sweep:
            self.reports = {form: self.folder / f"report.{form}" for form in recipe.publish.report}
            self.settings = {server: self.folder / SERVERS[server].file_name for server in recipe.publish.export}
        for path in self.reports.values():
            require_report_file(path, fix="Remove it, or choose another --folder.")
        for path in self.settings.values():
            storage.require_writable(path)
            if not trust.is_free_or_marked(path, SETTINGS_HEADER):
                raise InputError(
                    f"{path} exists, and is not marked as written by specdec run",
                    fix="Remove it, or choose another --folder. "
                    "To update a server's own file, use specdec export --into.",
                )

    def require_apart(self, drafter_names: Iterable[str], inputs: Sequence[Path]) -> None:
        """No output may replace an input or another output."""
        fix = "Change `output` in the recipe, -o or --folder."
        written = [lock_path(self._recipe_file), *self.results, *self.reports.values(), *self.settings.values()]
        written += [trust.located(name, self.folder) for name in drafter_names]
        places = [Path(os.path.realpath(path)) for path in written]
        for path, place in zip(written, places, strict=True):
            storage.require_not_input(path, [self._recipe_file, *inputs], fix)
            if sum(other.is_relative_to(place) for other in places) > 1:
                raise InputError(f"two of this run's outputs would be written to {path}", fix=fix)

    def _result_files(self, recipe: Recipe, output: str | Path | None) -> list[Path]:
        if recipe.sweep is None:
            if output:
                raise InputError("-o saves a sweep's result, and this recipe has no [sweep]", fix="Use --folder.")
            return []
        files = [trust.located(recipe.sweep.output, self.folder), *([storage.user_path(output)] if output else [])]
        for path in files:
            require_result_file(path)
        return files[:1] if files[0].resolve() == files[-1].resolve() else files
