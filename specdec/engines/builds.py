"""Several builds against each other, all with one setting, on the fixed probe."""

from collections.abc import Sequence
from pathlib import Path

from specdec.conversion.gguf import target as gguf_target
from specdec.engines.adapter import Models, Rig, pinned
from specdec.engines.llama_python import adapter as llama_python
from specdec.engines.llamacpp import adapter as llamacpp
from specdec.engines.llamacpp import flags
from specdec.engines.several import SeveralEngines
from specdec.engines.unusable import refuse_options
from specdec.errors import InputError
from specdec.progress import Consent
from specdec.toolchain.llamacpp import binary
from specdec.tuning import plan
from specdec.tuning.options import SweepOptions
from specdec.tuning.protocol import NO_DRAFTING, Setting

_ONE_SETTING = "Name one way of drafting and one --n-max, or neither. To try more, sweep one build at a time."


def prepare(options: SweepOptions, models: Models, context: int, consent: Consent) -> Rig:
    refuse_options(
        options,
        ("prompts", "max_tokens", "temperature", "vary"),
        "several builds",
        detail="They are compared on one fixed probe: greedy, 256 tokens.",
        fix="Leave it out, or sweep one build at a time.",
    )
    n_max = _draft_length(options)
    servers = [binary.find_server(server, consent, methods=()) for server in options.servers]
    alone = options.model_copy(update={"servers": [], "pythons": []})
    rigs = [
        llama_python.prepare(alone.model_copy(update={"pythons": [python]}), models, context, consent)
        for python in options.pythons
    ]
    rigs[:0] = [_server_rig(server, bool(n_max), alone, models, context, consent) for server in servers]
    if n_max and any(len(rig.candidates) != 1 for rig in rigs):
        raise InputError("builds are compared with one way of drafting", fix=_ONE_SETTING)
    places = [*(server.path for server in servers), *map(Path, options.pythons)]
    named = dict(zip(_names(rigs, places), rigs, strict=True))
    return Rig(
        SeveralEngines({name: rig.engine for name, rig in named.items()}),
        rigs[0].inputs,
        fixed=[_setting(name, rig, n_max) for name, rig in named.items()],
        probe=True,
        warnings=[warning for rig in rigs for warning in rig.warnings],
    )


def _draft_length(options: SweepOptions) -> int:
    """0 where no drafting was asked for."""
    lengths = plan.parse_n_max(options.n_max)
    drafts = options.drafters or options.methods or options.draft_models or options.eagle3
    if not drafts and lengths is None:
        return 0
    if not drafts or not isinstance(lengths, list) or len(lengths) != 1:
        raise InputError("builds are compared with one setting", fix=_ONE_SETTING)
    return lengths[0]


def _server_rig(
    server: binary.Binary, drafts: bool, options: SweepOptions, models: Models, context: int, consent: Consent
) -> Rig:
    if drafts:
        return llamacpp.prepare(options.model_copy(update={"servers": [server.path]}), models, context, consent)
    # Any build runs without drafting, however old.
    flags.check_user_flags(options.engine_flags)
    gguf_target.approve_target(models.target, consent)
    file = gguf_target.runnable_target(models.target)
    engine = llamacpp.ENGINES[server.flavour](server, file, options.engine_flags, context, options.concurrency)
    warnings = [warning] if (warning := binary.idle_gpu_warning(server)) else []
    return Rig(engine, {"target": pinned(models.target, file)}, warnings=warnings)


def _names(rigs: Sequence[Rig], places: Sequence[Path]) -> list[str]:
    """By version; builds of one version by where they are."""
    names = [f"{info.name} {info.version}" for info in (rig.engine.info() for rig in rigs)]
    names = [str(place) if names.count(name) > 1 else name for name, place in zip(names, places, strict=True)]
    if len(set(names)) < len(names):
        raise InputError("the same build is named twice", fix="Name each once.")
    return names


def _setting(name: str, rig: Rig, n_max: int) -> Setting:
    info = rig.engine.info()
    facts = {"engine": f"{info.name} {info.version}"}
    if not n_max:
        return Setting(name, NO_DRAFTING, 0, options=facts)
    return Setting(name, rig.candidates[0].method, n_max, rig.candidates[0].drafter, facts)
