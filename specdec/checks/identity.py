"""The right shape does not prove the right weights: what do the names say?"""

from specdec.checks.findings import Finding, Pair
from specdec.checks.fit import other_model_fix
from specdec.checks.fixes import MEASURE
from specdec.sources import names


def unconfirmed(pair: Pair) -> Finding:
    target, wanted = pair.target, pair.trained_for
    if sibling := _sibling(pair):
        message = (
            f"The drafter was trained for {wanted}, and {target.label} is a {sibling}: "
            "the shapes agree, but it will probably accept less than that model's own drafter."
        )
        return Finding("identity", "warning", message, f"{MEASURE} {other_model_fix(pair)}")
    if wanted and _is_other_tune(pair, wanted):
        message = f"The drafter was trained for {wanted}. {target.label} has its shape, but may accept less."
        return Finding("identity", "warning", message, MEASURE)
    wanted = wanted or "the model that the drafter was trained for"
    message = f"{target.label} has the right shape; that does not prove it is {wanted}."
    return Finding("identity", "note", message, MEASURE)


def _sibling(pair: Pair) -> str | None:
    """Only two models that each have a published drafter are known to be different ones."""
    if not pair.trained_for or any(names.mentions(name, pair.trained_for) for name in pair.target.all_names):
        return None
    wanted, found = names.published_model([pair.trained_for]), names.published_model(pair.target.all_names)
    return found if wanted and wanted != found else None


def _is_other_tune(pair: Pair, wanted: str) -> bool:
    target = pair.target
    if any(names.is_same(name, wanted) for name in (target.label, target.source.repo or "", *target.names)):
        return False
    # A local file can be called anything, so it counts only if its name is a relative of the wanted one.
    related = (names.mentions(name, wanted) or names.mentions(wanted, name) for name in target.all_names)
    return bool(target.source.repo) or any(related)
