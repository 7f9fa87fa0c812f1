"""What llama.cpp logs when it fails. Sweeps, reports and docs/troubleshooting.md all read this table."""

from dataclasses import dataclass

from specdec.errors import ExternalError, OutOfMemoryError


@dataclass(frozen=True)
class Symptom:
    signs: tuple[str, ...]  # any of these, letter for letter
    cause: str
    fix: str  # for someone who has only the log
    given: tuple[str, ...] = ()  # the same start must have logged one of these too
    names: tuple[str, ...] = ()  # the word after the sign must be one of these; * stands for any letters
    changes_flags: bool = False  # a sweep then adds where the server's flags go
    error: type[ExternalError] = ExternalError


DRAFTER_LOADED = "loading draft model"
FAILED_BATCH = "failed to process speculative batch"
DRAFTING_FAILED = "failed to initialize speculative decoding"
CANNOT_ROLL_BACK = "speculative decoding not supported by this context"
# Errors that a healthy start logs too.
HARMLESS = (
    *("requires ctx_other", "failed to measure the memory of the extra model", "pinned memory"),
    "using CPU sampler",
)
ROUTER_FAILED = "failed to initialize router models"

_VERIFY = "Run specdec verify DRAFTER --target TARGET."
_REPAIR = "Run specdec repair DRAFTER --target TARGET."
_UPDATE = "Update llama.cpp, or run specdec engine install."
USE_HUB_GGUF = "Name a GGUF of the same model from the Hub, as OWNER/REPO:QUANT."
_UNKNOWN_FLAG = ("error: invalid argument: ", "error: unknown argument: ", "router models: option '")
_BAD_VALUE = "error while handling argument"
_FULL_MEMORY = (
    *("out of memory", "failed to allocate", "unable to allocate", "OutOfDeviceMemory", "Insufficient Memory"),
    "the resource allocation failed",  # cuBLAS, which sets itself up at the first prompt
    *("bad_alloc", "bad allocation", "_M_range_check", "invalid vector subscript"),
)
NO_MEMORY = Symptom(
    _FULL_MEMORY,
    "it ran out of memory",
    "Use a smaller context or fewer GPU layers (-c, -ngl, --n-cpu-moe), or a smaller quant.",
    changes_flags=True,
    error=OutOfMemoryError,
)

# No row of the table: each fork has its own words for it.
DRAFTER_ERRS = Symptom(
    (),
    "that is a fault, which lowers its acceptance",
    f"Update llama.cpp, or the fork that you run. If it stays, try an unquantised cache for the drafter. {_VERIFY}",
)


def _rejected(names: str, cause: str, fix: str) -> Symptom:
    """A router's INI has the flags without their dashes, and so do `names`."""
    return Symptom(_UNKNOWN_FLAG, cause, fix, names=tuple(names.split()), changes_flags=True)


_DROPPED = "it rejected a flag that older builds had"
# The first row that fits counts, so a narrow one stands before a wide one.
RUNNING = (
    Symptom(
        ("exceeds the available context", "Context size has been exceeded"),
        "a prompt is longer than its context",
        "Raise -c, or lower -np: the slots share the context.",
        changes_flags=True,
    ),
    Symptom(
        ("the argument has been removed",),
        _DROPPED,
        "Use the flag that the log names. --draft-max is now --spec-draft-n-max.",
        changes_flags=True,
    ),
    _rejected(
        "no-mmap mlock mmap",
        _DROPPED,
        "For --no-mmap, use --load-mode none; for --mlock, --load-mode mmap+mlock; for both, --load-mode mlock. "
        "Leave out --mmap.",
    ),
    _rejected(
        "direct-io dio no-direct-io ndio", _DROPPED, "For --direct-io, use --load-mode dio. Leave out its opposite."
    ),
    _rejected("checkpoint-every-* cpent", _DROPPED, "Use --checkpoint-min-step."),
    _rejected("clear-idle no-clear-idle", _DROPPED, "Use --cache-idle-slots or --no-cache-idle-slots."),
    _rejected(
        "ctx-size-draft cd spec-draft-ctx-size spec-replace spec-draft-replace defrag-thold dt",
        _DROPPED,
        "Leave it out: nothing has taken its place.",
    ),
    _rejected(
        "multi-token-prediction mla mla-use amb attention-max-batch rtr run-time-repack fmoe fused-moe",
        "it rejected a flag of ik_llama.cpp's",
        "Leave it out, or run that fork. In llama.cpp, MTP is --spec-type draft-mtp.",
    ),
    _rejected(
        "spec-* load-mode lm fit fit-*",
        "it rejected a flag that is misspelt, or is from a newer build or another fork",
        f"Check the flag against its --help. {_UPDATE}",
    ),
    Symptom(
        (_BAD_VALUE,),
        "it rejected a flag that took no value in older builds",
        "Pass -fa on.",
        names=("fa", "flash-attn"),
        changes_flags=True,
    ),
    Symptom(
        ("unknown speculative type",),
        "it does not know that kind of drafting",
        f"Its --help lists the kinds for --spec-type; forks spell them differently. {_UPDATE}",
    ),
    Symptom(
        (*_UNKNOWN_FLAG, _BAD_VALUE),
        "it rejected a flag",
        "Check the flags against its --help.",
        changes_flags=True,
    ),
    Symptom(
        ("requires flash_attn",),
        "a quantised cache or a split by tensor needs flash attention",
        "Pass -fa on, or do without them.",
        changes_flags=True,
    ),
    Symptom(
        ("split_states_equal",),
        "a drafter that borrows the target's embeddings can't run with a split by tensor",
        "Pass --split-mode layer, or give the drafter its own with specdec repair --self-contained.",
        changes_flags=True,
    ),
    Symptom(
        ("ggml-backend-meta.cpp:",),
        "it can't run these models with a split by tensor",
        "Pass --split-mode layer.",
        changes_flags=True,
    ),
    Symptom(
        ("GGML_SCHED_MAX_SPLIT_INPUTS",),
        "the work is split over several GPUs, and has more inputs than this build's fixed limit",
        "Update llama.cpp to a build with its pull request 22789, or use fewer GPUs.",
    ),
    Symptom(
        ("ngram-map.cpp:",),
        "a context shift left the n-gram map with old positions",
        "Leave out --context-shift, or take ngram-map out of --spec-type.",
        given=("slot context shift",),
        changes_flags=True,
    ),
    Symptom(
        ("pre-allocated tensor (output.weight)", "pre-allocated tensor (token_embd.weight)"),
        "the drafter borrows the target's head or embeddings, which are on another device",
        "Leave out -devd, or give the drafter its own with specdec repair --self-contained.",
        changes_flags=True,
    ),
    Symptom(
        _FULL_MEMORY,
        "it ran out of memory with a drafter",
        "Raise --fit-target (1024 MiB by default) by the drafter's size and its buffers: --fit can leave the drafter "
        "out of its sums, and fills whatever a smaller context frees. If you place the layers yourself, lower -ngl "
        "or -c, or raise --n-cpu-moe.",
        given=(DRAFTER_LOADED, "creating MTP draft context", "fitting without it"),
        changes_flags=True,
        error=OutOfMemoryError,
    ),
    NO_MEMORY,
    Symptom(
        ("inconsistent sequence positions",),
        "an MTP head seems to run as a plain draft model",
        "Pass --spec-type draft-mtp.",
        given=("Gemma4Assistant",),
        changes_flags=True,
    ),
    Symptom(
        (FAILED_BATCH, "unsupported batch.has_embd + spec case"),
        "the drafter could not follow a request, as happens with images",
        "Update llama.cpp to a build with its pull request 28587, or leave out --mmproj.",
        given=("loaded multimodal model",),
    ),
    Symptom(
        ("DSpark draft has no confidence head",),
        "this DSpark drafter can't judge its own confidence",
        "Pass --spec-draft-p-min 0.",
        changes_flags=True,
    ),
    Symptom(
        ("is not inside the current sub-batch", "encoder requires n_ubatch >= n_tokens"),
        "the batch is too small for drafting",
        "Raise -b and -ub, or lower -np or n-max.",
        changes_flags=True,
    ),
    Symptom(
        ("CUDA error", "ROCm error", "DeviceLost"),
        "a GPU kernel failed",
        "Update llama.cpp and the driver. If it runs without the drafter, try it without --mmproj or quantised caches.",
    ),
    Symptom(
        ("failed to open GGUF file",), "it could not open a model's file", "Check the path, and that you may read it."
    ),
    Symptom(
        ("couldn't bind HTTP server socket",),
        "it could not listen on its port",
        "Stop the server that has the port, or choose another.",
    ),
    Symptom(("Illegal instruction",), "it was built for another CPU", "Run specdec engine install."),
    Symptom(
        (FAILED_BATCH,),
        "the drafter could not follow a request",
        f"Check that --spec-type fits the drafter: an MTP head needs draft-mtp. {_VERIFY}",
    ),
)
LOADING = (
    Symptom(
        ("failed to load model, '",),
        "it could not load a model of Ollama's, many of which have a layout of their own",
        USE_HUB_GGUF,
        given=("blobs/sha256-", "blobs\\sha256-"),
    ),
    Symptom(
        ("architecture: 'dflash-draft'", "-dflash-draft'"),
        "the drafter's GGUF was made for a fork of llama.cpp",
        _REPAIR,
        given=("unknown model architecture",),
    ),
    Symptom(
        ("unknown model architecture: 'dflash'",),
        "this build is older than DFlash, or is a fork with a drafter format of its own",
        f"{_UPDATE} On a fork, use a drafter that was made for it; specdec repair --for ik makes ik_llama.cpp's.",
    ),
    Symptom(
        ("unknown model architecture",),
        "the drafter's GGUF was made for a fork of llama.cpp or an early patch, so no update helps",
        "Run it in that fork, or make it anew from the original drafter: specdec convert ORIGINAL --target TARGET. "
        "For an MTP head or EAGLE-3, use llama.cpp's converter.",
        names=("*dflash*", "*dspark*", "*domino*", "*draft*", "*mtp*", "*_assistant", "?*eagle*", "eagle3?*"),
    ),
    Symptom(
        ("' has offset ", "has invalid ggml type", "not a multiple of block size"),
        "a model has a quant type that this build lacks or packs differently, as a fork's files do",
        "Use a GGUF that was made for this build. For a drafter, run specdec convert ORIGINAL --target TARGET.",
    ),
    Symptom(
        ("DFlash model requires 'target_layers'", "DFlash model has no target_layer_ids"),
        "the drafter's GGUF does not name the target's layers as this build expects",
        _REPAIR,
    ),
    Symptom(
        ("unknown model architecture", "unknown pre-tokenizer type", "unsupported DFlash hidden activation"),
        "it does not know a model's architecture",
        _UPDATE,
    ),
    Symptom(
        ("wrong number of tensors",),
        "a model has tensors that this build does not know, as DFlash2 has for a build from before it",
        f"{_UPDATE} If the build is new, run specdec verify DRAFTER --target TARGET.",
    ),
    Symptom(
        ("has wrong shape; expected", "missing tensor '", "key not found in model"),
        "a model's GGUF lacks something that this build needs",
        _VERIFY,
    ),
    Symptom(
        ("is not within the file bounds", "invalid magic characters"),
        "a model's file is cut off, or is no GGUF",
        "Download it again.",
    ),
    Symptom(
        ("model doesn't contain MTP layers",),
        "the model's GGUF has no MTP head",
        "Use a GGUF that has one, or name the head's own file with -md.",
    ),
    Symptom(
        (
            *("requires a DFlash draft model", "does not match the draft model", "draft model is not eagle3"),
            *("requires a draft context", "requires ctx_tgt and ctx_dft to be set"),
        ),
        "--spec-type does not fit the drafter, or there is no drafter",
        "Name the drafter with -md. specdec inspect DRAFTER tells its kind.",
    ),
    Symptom(
        (
            *("the target and draft vocabs are not compatible", "draft model vocab type must match target model"),
            *("exceeds target n_layer", "MTP input row width must match", "input not extracted"),
        ),
        "the drafter does not fit this target",
        _VERIFY,
    ),
    Symptom(
        (CANNOT_ROLL_BACK,),
        "this build can't take back the target's rejected tokens",
        _UPDATE,
        given=(DRAFTER_LOADED,),
    ),
    Symptom(
        (
            *("error loading model", "failed to load draft model", "failed to load model", "unable to load model"),
            "failed to create MTP context",
        ),
        "it could not load a model",
        _VERIFY,
    ),
)
# An abort names its source file, which tells whose fault it is.
_ABORTS = (
    Symptom(
        ("ngram-map.cpp:", "ngram-mod.cpp:", "ngram-cache.cpp:"),
        "it met a fault in its n-gram drafting",
        "Update llama.cpp, or choose another kind of n-gram with --spec-type.",
    ),
    Symptom(
        ("speculative.cpp:", "dflash.cpp:", "eagle3.cpp:"),
        "it met a fault in its drafting",
        f"{_VERIFY} If that passes, update llama.cpp.",
    ),
    Symptom(
        ("GGML_ASSERT(",),
        "one of its own checks failed",
        "Update llama.cpp. If it still stops, run it without drafting, to see whether that is the cause.",
    ),
)
SYMPTOMS = (*RUNNING, *LOADING, *_ABORTS)
