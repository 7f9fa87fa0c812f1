"""Verify a pair for the engine that this machine would run it on."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from specdec.catalog import DFLASH, EXLLAMA, IK, METHODS, EngineName
from specdec.checks.findings import Pair, ServerFacts, Verification
from specdec.errors import InputError
from specdec.pairing.pairs import default_engine, verify_pair
from specdec.toolchain.llamacpp import binary, source_tree


def judge(pair: Pair, engine: EngineName | None, named: binary.Binary | None, *, deep: bool) -> Verification:
    """`named` is the server that the user chose; without one, that on PATH counts."""
    if deep and not pair.drafter.damage:
        from specdec.pairing.weight_samples import scan_weights

        pair = replace(pair, finite=scan_weights(pair.drafter))
    if (engine or default_engine([pair.drafter], pair.target)) == EXLLAMA:
        return verify_pair(pair, EXLLAMA)
    on_path = None if named else shutil.which("llama-server")
    found = named or (binary.Binary(Path(on_path), "PATH") if on_path else None)
    if named:
        binary.require_methods(named, ())
    if not found or not found.works:
        return verify_pair(pair, engine, ServerFacts())
    # Other forks with DFlash list it under its bare name.
    is_other_fork = "dflash" not in found.methods and re.search(r"\bdflash\b", found.help) is not None
    own_engine: EngineName = IK if is_other_fork else found.flavour
    if engine not in (None, own_engine):
        if named:
            raise InputError(f"{named.path} is not a build of {engine}", fix="Leave out --for, or name another server.")
        return verify_pair(pair, engine, ServerFacts())
    methods = {name for name in METHODS if name != DFLASH and re.search(rf"\b{name}\b", found.help)} | found.methods
    is_pinned = source_tree.COMMIT in found.version
    facts = ServerFacts(str(found.path), found.version, frozenset(methods), bool(named), is_other_fork, is_pinned)
    return verify_pair(pair, own_engine, facts)
