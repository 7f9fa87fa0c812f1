"""verify: will this drafter work with this target?"""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from specdec.checks.findings import Engine, Finding, Server, Verification, parse_engine
from specdec.checks.verification import combine
from specdec.errors import InputError
from specdec.formats.reader import read_drafter, read_target
from specdec.pairing.pairs import ModelName, Opened, default_engine, pair_up, verify_models
from specdec.sources.resolve import open_each
from specdec.sources.source import Source
from specdec.toolchain.llamacpp import binary, source_tree


def verify(
    drafter: ModelName,
    target: ModelName | None = None,
    *,
    source: ModelName | None = None,
    engine: str | None = None,
    server: str | Path | None = None,
    deep: bool = False,
) -> Verification:
    """Check a pair from its metadata and headers. An incompatible pair is a result, not an exception."""
    chosen = parse_engine(engine) if engine else None
    named = binary.named_server(server)
    sources = open_each(drafter)
    drafters, results = [], []
    for each in sources:
        try:
            drafters.append(read_drafter(each))
        except InputError as error:
            if len(sources) == 1:
                raise
            results.append(_unreadable(each, error))
    for described in [None] if target is None else map(read_target, open_each(target)):
        results += [_judge(pair_up(one, described, source), chosen, named, deep=deep) for one in drafters]
    return results[0] if len(results) == 1 else combine(results)


def _judge(models: Opened, engine: Engine | None, named: binary.Binary | None, *, deep: bool) -> Verification:
    if deep and not models.drafter.damage:
        from specdec.pairing.weight_samples import scan_weights

        models = replace(models, finite=scan_weights(models.drafter))
    if (engine or default_engine(models)) == "exllamav3":
        return verify_models(models, "exllamav3")
    on_path = None if named else shutil.which("llama-server")
    found = named or (binary.Binary(Path(on_path), "PATH") if on_path else None)
    if named:
        binary.require_methods(named, ())
    if not found or not found.works:
        return verify_models(models, engine, Server())
    # Other forks with DFlash list it under its bare name.
    is_other_fork = "dflash" not in found.methods and re.search(r"\bdflash\b", found.help) is not None
    own_engine: Engine = "ik_llama.cpp" if is_other_fork else found.flavour
    if engine not in (None, own_engine):
        if named:
            raise InputError(f"{named.path} is not a build of {engine}", fix="Leave out --for, or name another server.")
        return verify_models(models, engine, Server())
    methods = {name for name in ("dflash2", "dspark") if re.search(rf"\b{name}\b", found.help)} | found.methods
    is_pinned = source_tree.COMMIT in found.version
    facts = Server(str(found.path), found.version, frozenset(methods), bool(named), is_other_fork, is_pinned)
    return verify_models(models, own_engine, facts)


def _unreadable(source: Source, error: InputError) -> Verification:
    finding = Finding("unreadable", "error", f"{error.message}. {error.detail}".strip(), error.fix)
    return Verification(drafter=source.label, target="", verdict="incompatible", findings=[finding])
