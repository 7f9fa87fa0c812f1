"""A recipe is data from a stranger. These are the things that it may do only if the user allows them."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from specdec import storage
from specdec.catalog import TAP_SHIFT
from specdec.errors import InputError
from specdec.recipe.schema import Recipe, SweepTable
from specdec.toolchain.llamacpp.drafting import IK_STAGE_KEYS
from specdec.toolchain.llamacpp.flags import option_flags, usual_name
from specdec.tuning.options import parse_variations

PERMISSIONS = ("programs", "urls", "flags", "paths")

# They tune speed, memory or sampling, and none takes a file or an address. Engines gain flags: all others are refused.
_HARMLESS_FLAGS = """
    --ctx-size --ctx-size-draft --parallel --threads --threads-batch --cpu-mask --cpu-range --cpu-strict --poll --numa
    --batch-size --ubatch-size --flash-attn --no-flash-attn --swa-full --cache-type-k --cache-type-v --cache-ram
    --ctx-checkpoints --kv-offload --no-kv-offload --kv-unified --no-kv-unified --cont-batching --no-cont-batching
    --mlock --mmap --no-mmap --load-mode --repack --no-repack --no-host --op-offload --no-op-offload --no-warmup
    --device --n-gpu-layers --split-mode --tensor-split --main-gpu --override-tensor --cpu-moe --n-cpu-moe --n-cpu-ffn
    --moe-cache-mib --fit --fit-target --fit-ctx --fit-margin --no-mmproj --rope-scaling --rope-scale --rope-freq-base
    --rope-freq-scale --yarn-orig-ctx --seed --top-k --min-p --repeat-penalty --presence-penalty
    --frequency-penalty --backend-sampling --jinja --no-jinja --reasoning --reasoning-budget --reasoning-format
    --reasoning-effort --spec-draft-n-min --spec-draft-p-min --spec-draft-p-split --spec-draft-ngl --spec-draft-device
    --spec-draft-type-k --spec-draft-type-v --spec-draft-threads --spec-draft-threads-batch
    --spec-draft-override-tensor --spec-draft-cpu-moe --spec-draft-n-cpu-moe --spec-draft-n-ubatch
    --spec-draft-sampling --spec-draft-backend-sampling --no-spec-draft-backend-sampling --spec-ngram-simple-min-hits
    --mla-use --attention-max-batch --run-time-repack --merge-qkv --merge-up-gate-experts --grouped-expert-routing
    --smart-expert-reduction --k-cache-hadamard --v-cache-hadamard --mtp-requantize-output-tensor --spec-ckpt-mode
"""
# Keys of `vary` that are harmless as numbers only: ik_llama.cpp packs them into a list, whose other keys name files.
_NUMERIC_SETTINGS = (TAP_SHIFT, *IK_STAGE_KEYS)
_NUMBER = re.compile(r"-?[0-9.]+(e-?[0-9]+)?")


@dataclass(frozen=True)
class Overstep:
    permission: str
    deed: str


def default_folder(recipe_file: Path) -> Path:
    name = recipe_file.stem if recipe_file.stem.strip(".") else recipe_file.name  # out/.. is no folder of its own
    return recipe_file.parent / "out" / name


def require_allowed(recipe: Recipe, recipe_file: Path, folder: Path | None, allowed: Iterable[str]) -> None:
    """`folder` is the output folder if the user has chosen one."""
    granted = {word for item in allowed for word in item.lower().replace(",", " ").split()}
    if unknown := granted - set(PERMISSIONS):
        raise InputError(f"--allow can't be {min(unknown)!r}", fix=f"Choose among: {', '.join(PERMISSIONS)}.")
    if refused := [step for step in oversteps(recipe, recipe_file, folder) if step.permission not in granted]:
        raise InputError(
            f"{recipe_file.name} asks for more than a recipe may do by itself",
            detail="\n".join(f"It would {step.deed}." for step in refused),
            fix=f"If you trust it, add: --allow {permissions_for(refused)}",
        )


def permissions_for(steps: Iterable[Overstep]) -> str:
    return ",".join(dict.fromkeys(step.permission for step in steps))


def oversteps(recipe: Recipe, recipe_file: Path, folder: Path | None = None) -> Iterator[Overstep]:
    sweep = recipe.sweep or SweepTable()
    for program in (*(sweep.servers or ()), *(sweep.pythons or ())):
        yield Overstep("programs", f"run the program {program}")
    for url in sweep.urls or ():
        yield Overstep("urls", f"send requests to {without_credentials(url)}")
    for flag in _other_flags(sweep):
        yield Overstep("flags", f"pass the engine flag {flag}, which is not known to be harmless")
    for deed in (*_reads(recipe, sweep, recipe_file.parent), *_writes(recipe, sweep, recipe_file, folder)):
        yield Overstep("paths", deed)


def without_credentials(url: str) -> str:
    scheme, separator, rest = url.rpartition("://")
    return scheme + separator + rest.partition("?")[0].rpartition("@")[2]


def located(name: str, base: Path) -> Path:
    return base / storage.user_path(name)


def is_free_or_marked(path: Path, first_line: str) -> bool:
    if not (path.exists() and path.stat().st_size):
        return True
    with path.open("rb") as file:
        return file.read(len(first_line)).startswith(first_line.strip().encode())


def _other_flags(sweep: SweepTable) -> list[str]:
    """Every word that an engine could take for a flag is judged, wherever it stands."""
    words = list(sweep.engine_flags or ())
    for key, value in ((key, value) for key, values in parse_variations(sweep.vary).items() for value in values):
        if key not in _NUMERIC_SETTINGS:
            words += option_flags({key: value})
        elif not _NUMBER.fullmatch(str(value)):
            words.append(f"--{key} {value}")
    flags = (word for word in dict.fromkeys(words) if word.strip().startswith("-") and not _NUMBER.fullmatch(word))
    return [word for word in flags if usual_name(word) not in _HARMLESS_FLAGS.split()]


def _reads(recipe: Recipe, sweep: SweepTable, base: Path) -> Iterator[str]:
    """Models live anywhere, and are only ever read as models. Nothing else is read from outside."""
    if sweep.prompts and (_is_remote(sweep.prompts) or not _is_inside(located(sweep.prompts, base), base)):
        yield f"read {sweep.prompts}, outside the recipe's folder, as prompts"
    for name in (name for names in recipe.models.values() for name in map(str.strip, names)):
        place = located(name, base)
        if _is_remote(name) or (os.path.exists(place) and not _is_inside(place, base) and not _is_model(place)):  # noqa: PTH110
            yield f"read {name}, which is outside the recipe's folder and not a model on this machine"


def _writes(recipe: Recipe, sweep: SweepTable, recipe_file: Path, chosen: Path | None) -> Iterator[str]:
    folder = chosen or default_folder(recipe_file)
    # A repository can bring links along.
    for link in () if chosen else filter(Path.is_symlink, (folder.parent, folder)):
        yield f"write through the link {link}"
        return
    for name in filter(None, (recipe.convert.output, sweep.output)):
        if PureWindowsPath(name).anchor or not _is_inside(located(name, folder), folder, strictly=True):
            yield f"write {name}, outside its output folder"


def _is_model(place: Path) -> bool:
    if place.is_dir():
        return any(place.glob("*.gguf")) or (place / "config.json").is_file()
    return place.suffix.lower() in (".gguf", ".safetensors") or place.name == "config.json"


def _is_remote(name: str) -> bool:
    """Windows connects to \\\\host\\share as soon as it is asked whether the path exists."""
    return name.replace("\\", "/").startswith("//")


def _is_inside(place: Path, folder: Path, *, strictly: bool = False) -> bool:
    real_place, real_folder = (Path(os.path.realpath(path)) for path in (place, folder))
    return real_place.is_relative_to(real_folder) and not (strictly and real_place == real_folder)
