"""A pair's verdict.

pool           neither side loses by one shared model
personalise    a side loses by it
separate       a side loses, and the labels disagree
inconclusive   the posterior leaves it open, so that another draw of the noise could say otherwise

A study that compares no label goes by the excess.
"""

from dataclasses import dataclass

from kinscore.result import PairResult, Verdict

TOLERATED = 0.015
"""A smaller loss does not stand against `pool`."""
_SURELY_NONE, _SURELY_SOME = 0.7, 0.12
"""The chances of no greater loss, at or beyond which a verdict is given."""
_ALIKE = 0.15
"""`pool` needs the whole interval of the excess below this."""
_FAR_APART = 2 * _ALIKE
"""Beyond this excess, a linear forecast rests on rows that neither site has."""
_DROWNED = 0.25
"""A noised interval this wide is no ground for any verdict."""
DROWNED = "Privacy noise leaves the answer open. A larger rho, or more rows, would help."


@dataclass(frozen=True)
class Side:
    """What the posterior says of one site of a pair, in training with the other."""

    name: str
    unharmed: float
    """The chance that one shared model costs it less than `TOLERATED`."""
    doubts_labels: bool
    """Whether the other's labels seem random or reversed, beside its own."""
    drowned: bool


def by_forecast(
    a: Side, b: Side, *, swapped: bool, eventless: bool, excess: float = 0.0
) -> tuple[Verdict, str]:
    """Both sites read the reason, so it does not say how far apart their outcome rates lie."""
    losers = " and ".join(sorted(side.name for side in (a, b) if side.unharmed <= _SURELY_SOME))
    doubted = a.doubts_labels or b.doubts_labels
    if losers and swapped:
        return "separate", "The classes seem swapped between the sites. Check how each codes its label."
    if a.drowned or b.drowned:
        return "inconclusive", DROWNED
    if eventless:
        return "inconclusive", "The study found too few events at these sites to learn from."
    if losers and doubted:
        return (
            "separate",
            f"The labels follow the features differently, so one model would do worse for {losers}.",
        )
    if losers:
        advice = "If they train together, let each keep a model of its own, or at least its own intercept."
        return "personalise", f"One shared model should do worse for {losers} than training alone. {advice}"
    if swapped or doubted:
        return "inconclusive", "The labels do not follow the features alike at both sites. Check them."
    if min(a.unharmed, b.unharmed) < _SURELY_NONE:
        return "inconclusive", "One shared model could help or harm. A larger rho, or more rows, would tell."
    if excess > _FAR_APART:
        return "inconclusive", "The sites' rows differ too much to vouch for one model. Check their columns."
    return "pool", "One shared model should do at least about as well for each site as its own."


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
