"""Can llama.cpp, or its fork, load the drafter and feed it?"""

from collections.abc import Iterator
from dataclasses import replace

from specdec.checks import build_features, support
from specdec.checks.findings import Finding, Pair, Severity, SidecarPair
from specdec.checks.fixes import MEASURE, OTHER_ENGINE, repair_fix
from specdec.formats import dialects, hidden_states

_YARN_DEFAULTS = {"beta_fast": 32, "beta_slow": 1}


def dialect(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    if drafter.format != "gguf" or support.is_native(drafter, pair.engine):
        return
    loaders = ", ".join(dialects.DIALECTS[drafter.dialect].engines)
    message = f"The file is in the {drafter.dialect} dialect, for {loaders}: {pair.engine} will refuse to load it."
    if drafter.dialect == dialects.CURRENT.name:
        message = "The file is in llama.cpp's dialect, which all but recent builds of ik_llama.cpp refuse to load."
    yield Finding("dialect", "error", message, repair_fix(pair))


def features(pair: Pair) -> Iterator[Finding]:
    drafter = pair.drafter
    lacking = support.lacking(drafter, pair.engine)
    if drafter.rope.scaling == "llama3" and pair.target.uses_mrope:
        lacking.append("llama3 rope scaling with an M-RoPE target")
    if lacking:
        others = [engine for engine in support.engines_of(drafter) if engine != pair.engine]
        message = f"The drafter uses what can't be carried over to {pair.engine}: {'; '.join(lacking)}."
        yield Finding("unsupported", "error", message, f"Run it in {' or '.join(others)}." if others else OTHER_ENGINE)
    given = drafter.rope.parameters
    if unusual := [name for name, usual in _YARN_DEFAULTS.items() if given.get(name, usual) != usual]:
        message = f"{pair.engine} ignores a drafter's YaRN setting {' and '.join(unusual)}, so it may accept less."
        yield Finding("rope", "warning", message, MEASURE)


def method_in_server(pair: Pair | SidecarPair) -> Iterator[Finding]:
    found = pair.server
    if not found or not found.name:
        return
    if found.is_other_fork:
        message = f"{found.name} is a fork of llama.cpp that specdec does not know; it was judged as ik_llama.cpp."
        yield Finding("engine", "unchecked", message, "For a known engine, run: specdec engine install")
    elif pair.drafter.method not in found.methods:
        message = f"{found.name} (version {found.version}) is too old: it can't draft by {pair.drafter.method}."
        way_out = "run `specdec engine install` and use the llama-server that `specdec engine list` shows"
        severity: Severity = "error" if found.is_chosen else "warning"
        yield Finding("engine", severity, message, f"Update {pair.engine}, or {way_out}.")


def server(pair: Pair) -> Iterator[Finding]:
    found, lacking = pair.server, list(method_in_server(pair))
    yield from lacking
    if found and found.name and not lacking:
        build, needs = f"{found.name} (version {found.version})", build_features.needed_by(pair)
        for finding in build_features.shortfalls(build, found.features, needs):
            is_avoidable = finding.severity == "error" and not found.is_chosen  # a sweep passes such a server over
            yield replace(finding, severity="warning") if is_avoidable else finding


def target_states(pair: Pair) -> Iterator[Finding]:
    """llama.cpp hands out hidden states only where an architecture's graph was written to."""
    target = pair.target
    architecture = hidden_states.gguf_architecture(target)
    severity: Severity = "error" if pair.is_for_pinned_build else "warning"
    fix = "A newer llama.cpp may have it: name one with --server. Or use ik_llama.cpp or ExLlamaV3."
    if architecture is None:
        message = f"specdec can't tell whether llama.cpp hands out the hidden states of a {target.architecture}."
        yield Finding("hidden-states", "unchecked", message, "Name a GGUF of the model as the target.")
    elif architecture not in hidden_states.EXPOSED:
        message = f"The llama.cpp that specdec builds hands out no hidden states of a {architecture}, and would abort."
        yield Finding("hidden-states", severity, message, fix)
    elif target.depth - 1 in pair.drafter.target_layer_ids and architecture not in hidden_states.LAST_EXPOSED:
        message = (
            f"The drafter reads the output of the target's last layer. The llama.cpp that specdec builds does not "
            f"hand that out for a {architecture}, and would abort."
        )
        yield Finding("hidden-states", severity, message, fix)


def mrope_sections(pair: Pair) -> Iterator[Finding]:
    drafter, target = pair.drafter, pair.target
    sections = drafter.rope.sections if any(drafter.rope.sections or ()) else None
    if drafter.format == "gguf" and target.uses_mrope and (not sections or any(sections[1:])):
        message = (
            f"{target.label} uses M-RoPE, and the drafter lacks the rope sections for it: "
            "llama.cpp would give it wrong positions."
        )
        yield Finding("mrope", "error", message, repair_fix(pair))


def embedding_scale(pair: Pair) -> Iterator[Finding]:
    drafter, target = pair.drafter, pair.target
    if drafter.format == "gguf" and target.embedding_scale and not drafter.embedding_scale:
        message = (
            f"{target.label} scales its embeddings by {target.embedding_scale:.4g}, and the drafter does not: "
            "it would load, and draft from inputs that are far too small."
        )
        yield Finding("embedding-scale", "error", message, repair_fix(pair))
