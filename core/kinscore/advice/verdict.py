"""A pair's verdict in a study that compares no label, from its excess alone."""

from kinscore.result import PairResult

_ALIKE = 0.15
"""`pool` needs the whole interval of the excess below this."""
_DROWNED = 0.25
"""A noised interval this wide is no ground for any verdict."""


def by_excess(pair: PairResult, *, noised: bool) -> PairResult:
    if pair.excess is None or pair.excess_interval is None:
        return pair
    low, high = pair.excess_interval
    if not (noised and high - low > _DROWNED):
        if high <= _ALIKE:
            advice = "The sites' features are alike. Their labels were not compared."
            return pair.replace(verdict="pool", advice=advice)
        if pair.excess > _ALIKE and low > _ALIKE / 2:
            advice = (
                "The sites' rows differ too much to vouch for one shared model. "
                "If they train together, let each keep a model of its own."
            )
            return pair.replace(verdict="personalise", advice=advice)
    advice = (
        "Privacy noise and sampling leave the answer open. A larger rho, or more rows, would help."
        if noised
        else "Sampling leaves the answer open. More rows would help most, at the sites or in their samples."
    )
    return pair.replace(verdict="inconclusive", advice=advice)
