"""A pair's verdict, from what the shared forecast tells each of its two sites.

separate       the classes seem swapped, or the labels disagree so that even a personalised model loses
personalise    one shared model would leave a side worse off
pool           neither side loses
inconclusive   noise drowns a release, or the forecast shows no loss but cannot be trusted
"""

from collections.abc import Sequence

import numpy as np

from kinscore.advice.forecast.members import SharedForecast
from kinscore.advice.forecast.partners import NEGLIGIBLE_LOSS
from kinscore.result import Option, PairResult, Verdict
from kinscore.rows import Layout

_FAR_WORSE = 0.1
"""`separate` needs a side's personalised loss above this."""
_MOST_RISK = 0.05
"""Clipping hides the harm that a partner's outliers do. So there `pool` needs whole intervals below this."""


def judged(pairs: Sequence[PairResult], shared: SharedForecast, layout: Layout) -> list[PairResult]:
    """The pairs, with the verdict and the pooling loss that the forecast gives those that it covers."""
    options = {
        (name, *option.partners): option
        for name, forecast in shared.forecasts.items()
        for option in forecast.options
    }

    def judge(pair: PairResult) -> PairResult:
        sides = {pair.a: options[pair.a, pair.b], pair.b: options[pair.b, pair.a]}
        verdict, advice = _decide(pair, sides, shared, layout)
        loss, *interval = np.mean([(side.loss, *side.loss_interval) for side in sides.values()], axis=0)
        return pair.replace(verdict=verdict, advice=advice, pooling_loss=loss, pooling_loss_interval=interval)

    return [judge(pair) if (pair.a, pair.b) in options else pair for pair in pairs]


def _decide(
    pair: PairResult, sides: dict[str, Option], shared: SharedForecast, layout: Layout
) -> tuple[Verdict, str]:
    """Both sites read the reason, so it does not say how far apart their outcome rates lie."""
    losers = " and ".join(sorted(name for name, side in sides.items() if side.loss > NEGLIGIBLE_LOSS))
    # A continuous label's bins change places when its level shifts, which is no fault of coding.
    if losers and pair.swapped_classes and not layout.label_bounds:
        return "separate", "The classes seem swapped between the sites. Check how each codes its label."
    surely_lost = any(side.loss_interval[0] > 0 for side in sides.values())
    if shared.drowned & sides.keys() or (shared.blurred & sides.keys() and not surely_lost):
        return "inconclusive", "Privacy noise leaves the answer open. A larger rho, or more rows, would help."
    doubted = {(pair.a, pair.b), (pair.b, pair.a)} & shared.doubted
    if losers and doubted and any((side.personalised_loss or 0) > _FAR_WORSE for side in sides.values()):
        return "separate", f"One model would do worse for {losers}, even if each site recalibrated it."
    if losers:
        advice = "If they train together, let each keep a model of its own, or at least its own intercept."
        return "personalise", f"One shared model should do worse for {losers} than training alone. {advice}"
    if pair.swapped_classes or doubted:
        return "inconclusive", "The labels do not follow the features alike at both sites. Check them."
    if shared.clipped & sides.keys() and any(side.loss_interval[1] > _MOST_RISK for side in sides.values()):
        return "inconclusive", "A loss cannot be ruled out. A larger rho, or more rows, would help."
    if all(side.loss < -NEGLIGIBLE_LOSS for side in sides.values()):
        return "pool", "One shared model should do better for both sites than their own."
    return "pool", "One shared model should do at least about as well for each site as its own."
