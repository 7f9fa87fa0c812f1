"""verify: will this drafter work with this target?"""

from pathlib import Path

from specdec.catalog import parse_engine
from specdec.checks.findings import Finding, Verification
from specdec.checks.verification import combine
from specdec.errors import InputError, RefusedError, SpecdecError
from specdec.formats.reader import read_any_drafter, read_target
from specdec.formats.wrong_role import NotADrafterError
from specdec.pairing.judging import judge
from specdec.pairing.pairs import draft_model_pairs, pair_up_any, verify_pair
from specdec.sources.reference import ModelName
from specdec.sources.resolve import open_each, open_each_drafter
from specdec.sources.source import Source
from specdec.toolchain.llamacpp import binary


def verify(
    drafter: ModelName,
    target: ModelName | None = None,
    *,
    source: ModelName | None = None,
    engine: str | None = None,
    server: str | Path | None = None,
    deep: bool = False,
) -> Verification:
    """Check a pair from its headers and a sample of each tensor. An incompatible pair is a result, not an exception."""
    chosen = parse_engine(engine) if engine else None
    named = binary.named_server(server)
    sources = open_each_drafter(drafter)
    drafters, results = [], []
    for each in sources:
        try:
            drafters.append(read_any_drafter(each))
        except RefusedError as error:
            results.append(_unread(each, "unsupported", error))
        except InputError as error:
            if isinstance(error, NotADrafterError) and (pairs := draft_model_pairs(each, target)):
                if deep or source:
                    raise InputError(
                        "--deep and --source don't apply to a draft model", fix="Leave them out."
                    ) from None
                results += [verify_pair(pair, chosen or (named.flavour if named else None)) for pair in pairs]
            elif len(sources) == 1:
                raise
            else:
                results.append(_unread(each, "unreadable", error))
    for described in [None] if target is None else map(read_target, open_each(target)):
        results += [judge(pair_up_any(one, described, source), chosen, named, deep=deep) for one in drafters]
    return results[0] if len(results) == 1 else combine(results)


def _unread(source: Source, check: str, error: SpecdecError) -> Verification:
    finding = Finding(check, "error", f"{error.message}. {error.detail}".strip(), error.fix)
    return Verification(drafter=source.label, target="", verdict="incompatible", findings=[finding])
