"""Commands for vLLM and SGLang, which load the models as they were published."""

import json
import re
from pathlib import Path

from specdec.catalog import MTP, NGRAM_KINDS, by_method
from specdec.errors import RefusedError
from specdec.exports.deployment import Deployment, ServerSettings, Translation
from specdec.quoting import shell_line
from specdec.results.result import PinnedModel

# Both tell DFlash2 from DFlash by the drafter's config.
_VLLM_METHODS = by_method(
    {
        "dflash": "dflash",
        "dflash2": "dflash",
        "dspark": "dspark",
        "mtp": "mtp",
        "eagle3": None,
        "draft": "draft_model",
        "ngram": None,
        **dict.fromkeys(NGRAM_KINDS),
    }
)
_SGLANG_METHODS = by_method(
    {
        "dflash": "DFLASH",
        "dflash2": "DFLASH",
        "dspark": "DSPARK",
        "mtp": "NEXTN",
        "eagle3": None,
        "draft": "STANDALONE",
        "ngram": None,
        **dict.fromkeys(NGRAM_KINDS),
    }
)


def vllm(deployment: Deployment) -> ServerSettings:
    measured = Translation(deployment, "vLLM")
    method = measured.method_in(_VLLM_METHODS)
    slots, context = measured.take_slots()
    flags = _words({"--max-model-len": context, "--max-num-seqs": slots if slots != 1 else None})
    if deployment.drafts:
        model, revision = _drafter(deployment, "vLLM")
        config = {
            "method": method,
            "model": model,
            "revision": revision,
            "num_speculative_tokens": deployment.trial.n_max,
        }
        flags += ["--speculative-config", json.dumps({key: value for key, value in config.items() if value})]
    return _settings(deployment, "vLLM", ["vllm", "serve"], flags, measured)


def sglang(deployment: Deployment) -> ServerSettings:
    measured = Translation(deployment, "SGLang")
    algorithm = measured.method_in(_SGLANG_METHODS)
    slots, context = measured.take_slots()
    flags = _words({"--context-length": context, "--max-running-requests": slots if slots != 1 else None})
    if deployment.drafts:
        trial = deployment.trial
        model, revision = _drafter(deployment, "SGLang")
        chain = {"--speculative-num-steps": trial.n_max, "--speculative-eagle-topk": 1}
        shape = {"DFLASH": {}, "DSPARK": {"--speculative-dspark-block-size": trial.n_max}}.get(algorithm, chain)
        flags += _words(
            {
                "--speculative-algorithm": algorithm,
                "--speculative-draft-model-path": model,
                "--speculative-draft-model-revision": revision,
                **shape,
                "--speculative-num-draft-tokens": trial.n_max + 1,  # SGLang counts the anchor token
            }
        )
    return _settings(deployment, "SGLang", ["python", "-m", "sglang.launch_server", "--model-path"], flags, measured)


def _published_form(model: PinnedModel | None) -> tuple[str, str | None] | None:
    """The folder, or the repository and commit. None for a GGUF, an EXL3 or a repository's subfolder."""
    if model is None or "://" in model.reference:
        return None
    pinned = re.fullmatch(r"([\w.-]+/[^@]+)@([0-9a-f]{40})", model.reference)
    place = pinned[1] if pinned else model.reference
    is_exl3 = "exl3" in model.name.lower() or Path(place, "quantization_config.json").is_file()
    if place.lower().endswith(".gguf") or is_exl3 or (pinned and place.count("/") > 1):
        return None
    return place, pinned[2] if pinned else None


def _drafter(deployment: Deployment, server: str) -> tuple[str | None, str | None]:
    if deployment.trial.method == MTP and not deployment.drafter:
        # Without a commit of its own, the head would come from the main branch.
        target = _published_form(deployment.target)
        return None, target[1] if target else None
    if found := _published_form(deployment.drafter):
        return found
    raise RefusedError(
        f"{server} loads the drafter's original safetensors, and this result does not name them",
        detail="They must be a local folder or a whole repository.",
        fix="Sweep with the drafter in that form: specdec converts it and keeps its name.",
    )


def _settings(
    deployment: Deployment, server: str, start: list[str], flags: list[str], measured: Translation
) -> ServerSettings:
    marks = deployment.notes_on_the_original
    if measured.peek("--tap-shift") == "0":  # as the authors' code, and these servers, count layers
        measured.take("--tap-shift")
    target, revision = _published_form(deployment.target) or ("TARGET", None)
    if target == "TARGET":
        marks.append(f"Replace TARGET with the model in a form that {server} loads.")
    command = [*start, target, *_words({"--revision": revision}), *flags]
    return ServerSettings(shell_line(command) + "\n", [*marks, *measured.finish()], command, server)


def _words(flags: dict[str, str | int | None]) -> list[str]:
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]
