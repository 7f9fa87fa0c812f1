"""What a stranger's recipe or result may do only with --allow."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from specdec.errors import InputError
from specdec.quoting import shell_line
from specdec.toolchain.llamacpp.flags import usual_name

PERMISSIONS = ("programs", "urls", "flags", "paths")
NUMBER = re.compile(r"-?[0-9.]+(e-?[0-9]+)?")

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
TUNING_FLAGS = frozenset(_HARMLESS_FLAGS.split())


@dataclass(frozen=True)
class NeededPermission:
    permission: str
    deed: str


def granted(allowed: str | Iterable[str]) -> set[str]:
    items = [allowed] if isinstance(allowed, str) else allowed
    words = {word for item in items for word in item.lower().replace(",", " ").split()}
    if unknown := words - set(PERMISSIONS):
        raise InputError(f"--allow can't be {min(unknown)!r}", fix=f"Choose among: {', '.join(PERMISSIONS)}.")
    return words


def refusal(message: str, steps: list[NeededPermission]) -> InputError:
    return InputError(
        message,
        detail="\n".join(f"It would {step.deed}." for step in steps),
        fix=f"If you trust it, add: --allow {permissions_for(steps)}",
    )


def permissions_for(steps: Iterable[NeededPermission]) -> str:
    return ",".join(dict.fromkeys(step.permission for step in steps))


def is_unknown_flag(word: str) -> bool:
    """Every word that an engine could take for a flag is judged, wherever it stands."""
    return word.strip().startswith("-") and not NUMBER.fullmatch(word) and usual_name(word) not in TUNING_FLAGS


def flag_permission(flag: str) -> NeededPermission:
    return NeededPermission("flags", f"pass the engine flag {flag}, which is not known to be harmless")


def program_permission(program: Sequence[str]) -> NeededPermission:
    return NeededPermission("programs", f"run the program {shell_line(program)}")


def is_remote(name: str) -> bool:
    """Windows connects to \\\\host\\share as soon as it is asked whether the path exists."""
    return name.replace("\\", "/").startswith("//")
