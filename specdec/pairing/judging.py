"""Verify a pair for the engine that this machine would run it on."""

import re
from dataclasses import replace

from specdec.catalog import DFLASH, EXLLAMA, IK, METHODS, EngineName
from specdec.checks.findings import Pair, ServerFacts, SidecarPair, Verification
from specdec.errors import InputError
from specdec.pairing.pairs import default_engine, verify_pair
from specdec.toolchain.llamacpp import binary


def judge(
    pair: Pair | SidecarPair, engine: EngineName | None, named: binary.Binary | None, *, deep: bool
) -> Verification:
    """`named` is the server that the user chose; without one, that on PATH counts, or else a downloaded release."""
    if deep and not pair.drafter.damage:
        from specdec.pairing.weight_samples import scan_weights

        pair = replace(pair, weights=scan_weights(pair.drafter))
    if (engine or default_engine([pair.drafter], pair.target)) == EXLLAMA:
        return verify_pair(pair, EXLLAMA)
    found = named or _users_server()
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
    facts = ServerFacts(
        name=str(found.path),
        version=found.version,
        methods=frozenset(methods),
        is_chosen=bool(named),
        is_other_fork=is_other_fork,
        is_pinned=found.is_pinned,
        features=found.features,
    )
    return verify_pair(pair, own_engine, facts)


def _users_server() -> binary.Binary | None:
    """None stands for specdec's own build, of which all is known. Of two on PATH, a stale one does not count."""
    on_path = sorted(binary.servers_on_path(), key=lambda server: not server.supports_dflash)
    return next(iter(on_path or [server for server in binary.own_servers()[:1] if server.release]), None)
