"""Read llama-server's log: where the layers went, what memory is left, and why it failed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from specdec import processes
from specdec.errors import ExternalError
from specdec.toolchain.llamacpp import symptoms as table
from specdec.toolchain.llamacpp.symptoms import Symptom

_KILLED = -9
_WHERE_FLAGS_GO = "In a sweep, the engine's flags go after `--`."
_NOT_AS_ASKED = re.compile(rf"clamping to \d+|{table.DRAFTING_FAILED}")
_BACKTRACE = re.compile(r"\) ?\[0x[0-9a-f]+\]$")  # it follows an abort's message, and would push that out of view
_NAME = re.compile(r"\w[\w.-]*")
_OFFLOADED = re.compile(r"offloaded (\d+/\d+) layers to GPU")
_OVERFLOWING = re.compile(r"layers \( ?[1-9]\d* overflowing\)")
_THREADS = re.compile(r"n_threads = (\d+)(?: \(n_threads_batch = (\d+)\))? / ")
_WEIGHTS = re.compile(r"load_tensors: +(\S.{0,60}?) (?:model )?buffer size = +(\d+[.,]\d+) MiB")
_UNUSED = re.compile(r"has unused tensor \S+ \(size = (\d+) bytes\)")
HOST = "Host"
_SPARE_OF_EACH = re.compile(r"- (\w+) \(.*used, +(-?\d+) free vs\. target of +(\d+)")
_SPARE_OF_ONE = re.compile(r"will leave (\d+) >= (\d+) MiB|need to reduce device memory by (\d+) MiB")
_STATES = re.compile(r"llama_memory_recurrent: size = +(\d+[.,]\d+) MiB \(.*?(\d+) rs_seq\)")
# The architectures for which the engine keeps a recurrent state for each drafted token, by how their names start.
_ROLLS_BACK = re.compile(
    r"arch += (qwen35|qwen4exp|clover_moe|nemotron_h|kimi-k3|glm5-next|lfm[23]|bailingmoe3|inkling2)"
)


@dataclass(frozen=True)
class Memory:
    """What one start says about the target's memory. By default, nothing."""

    # By device, in the engine's order: what --fit found beyond the margin. Below 0, it had to cut or move something.
    spare_mib: Mapping[str, int] = field(default_factory=dict)
    context: int = 0  # of all slots together
    slots: int = 1
    is_unified: bool = False  # the slots share one cache
    state_mib: float = 0  # of a hybrid, over all slots: what each drafted token adds
    snapshots: int = 0  # for how many drafted tokens that start had it
    is_spilled: bool = False  # layers stayed off the GPU, or --fit moved experts off it
    gpu_weights_mib: float = 0  # of the target


@dataclass(frozen=True)
class Diagnosis:
    symptom: Symptom
    line: str
    sign: str  # the words in the line that gave it away


def diagnose(lines: Sequence[str], symptoms: Sequence[Symptom] = table.SYMPTOMS) -> Diagnosis | None:
    """The first of `symptoms` that one start's `lines` show, with the first line that shows it."""
    whole, suspect = "\n".join(lines), "\n".join(_without_harmless(lines))
    for symptom in symptoms:
        signs = [sign for sign in symptom.signs if sign in suspect]
        if signs and (not symptom.given or any(words in whole for words in symptom.given)):
            for line in suspect.split("\n"):
                for sign in signs:
                    if sign in line and _has_its_name(symptom, line.partition(sign)[2]):
                        return Diagnosis(symptom, line, sign)
    return None


def _has_its_name(symptom: Symptom, after_sign: str) -> bool:
    name = _NAME.search(after_sign.lower())
    return not symptom.names or any(name and fnmatchcase(name[0], pattern) for pattern in symptom.names)


def explain(
    what_happened: str, log: str, status: int | None = None, symptoms: Sequence[Symptom] = table.SYMPTOMS
) -> ExternalError:
    """`status` is the program's exit status, if it has ended."""
    lines = log.splitlines()
    if found := diagnose(lines, symptoms):
        symptom, detail = found.symptom, processes.last_lines(found.line)
        return symptom.error(f"{what_happened}: {symptom.cause}", detail=detail, fix=_fix_in_a_sweep(symptom))
    if status == _KILLED:
        cause = "it was killed, as the system does when memory runs out"
        return table.NO_MEMORY.error(f"{what_happened}: {cause}", fix=_fix_in_a_sweep(table.NO_MEMORY))
    messages = [line for line in _without_harmless(lines) if not _BACKTRACE.search(line)]
    ending = processes.last_lines("\n".join(messages), 6)
    return ExternalError(what_happened, detail=ending, fix="Run the trial's command by hand to see the whole log.")


def require_as_asked(log: str) -> None:
    """The server goes on with a shorter draft, or with none, and only logs it."""
    if lines := [line for line in log.splitlines() if _NOT_AS_ASKED.search(line)]:
        found = diagnose(lines)
        raise ExternalError(
            "llama-server did not draft as it was asked to" + (f": {found.symptom.cause}" if found else ""),
            detail=lines[0],
            fix=_fix_in_a_sweep(found.symptom) if found else "Run specdec verify on the pair.",
        )


def placement(log: str) -> str | None:
    """Where the target's weights went. Their size shows moved experts, which the count of layers does not."""
    layers, on_gpu_mib = _on_gpus(log)
    weights = f", {on_gpu_mib / 1024:.2f} GiB of weights off the CPU" if on_gpu_mib else ""
    return layers and f"{layers} layers on GPU{weights}"


def _on_gpus(log: str) -> tuple[str | None, float]:
    """The target's layers, such as 20/33, and MiB of its weights."""
    layers, unused_mib, buffers = None, 0.0, list[tuple[str, float]]()
    for line in log.splitlines():
        if found := _WEIGHTS.search(line):
            buffers.append((found[1], float(found[2].replace(",", "."))))
        elif any(size for _, size in buffers):
            break  # what follows is the drafter's
        elif buffers:  # empty ones, from a dry run of --fit
            layers, unused_mib, buffers = None, 0.0, []
        elif found := _OFFLOADED.search(line):
            layers = layers or found[1]
        elif found := _UNUSED.search(line):  # an MTP head, which other trials load
            unused_mib += int(found[1]) / 2**20
    on_gpu = sum(size for name, size in buffers if not name.startswith(("CPU", "AMX")) and not name.endswith("_Host"))
    return layers, on_gpu and on_gpu + unused_mib


def memory(log: str) -> Memory:
    """The target loads first, so the first line of each kind is about it."""

    def first(pattern: str, usual: str) -> str:
        found = re.search(pattern, log)
        return found[1] if found else usual

    spare = {device: int(free) - int(margin) for device, free, margin in _SPARE_OF_EACH.findall(log)}
    if not spare and (found := _SPARE_OF_ONE.search(log)):
        free, margin, lacking = (int(number or 0) for number in found.groups())
        spare = {first(r"using device (\w+)", HOST): free - margin - lacking}
    offloaded, gpu_weights_mib = _on_gpus(log)
    on_gpu, _, layers = (offloaded or "").partition("/")
    states = _STATES.search(log) if _ROLLS_BACK.search(log) else None
    snapshots = int(states[2]) if states else 0
    return Memory(
        spare_mib=spare,
        context=int(first(r"llama_context: n_ctx += (\d+)", "0")),
        slots=int(first(r"llama_context: n_seq_max += (\d+)", "1")),
        is_unified=first(r"llama_context: kv_unified += (\w+)", "false") == "true",
        state_mib=float(states[1].replace(",", ".")) / (1 + snapshots) if states else 0,
        snapshots=snapshots,
        is_spilled=on_gpu != layers or bool(_OVERFLOWING.search(log)),
        gpu_weights_mib=gpu_weights_mib,
    )


def threads(log: str) -> tuple[int, int]:
    """For single tokens, and for batches. 0 if it does not say."""
    found = _THREADS.search(log)
    return (int(found[1]), int(found[2] or found[1])) if found else (0, 0)


def _without_harmless(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not any(words in line for words in table.HARMLESS)]


def _fix_in_a_sweep(symptom: Symptom) -> str:
    return f"{symptom.fix} {_WHERE_FLAGS_GO}" if symptom.changes_flags else symptom.fix
