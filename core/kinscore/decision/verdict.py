"""From a pair's figures to one of four verdicts, in a study without a forecast.

    separate       the classes seem swapped, or the predicted loss from pooling is surely large
    pool           the predicted loss is surely small, and so is the excess
    personalise    the sites clearly differ, by less
    inconclusive   the intervals allow `pool` as well as its opposite

The predicted loss sees only the label space and a linear model. So `pool` also needs a small excess and no
label conflict, which rest on whole rows. It asks this of whole intervals, so heavy noise rules it out.
"""

from dataclasses import dataclass

from kinscore.result import Verdict

FEWEST_IN_CLASS = 10
_NEGLIGIBLE_LOSS = 0.01
"""A narrow interval can be small and still show a real loss, as where a rare label is noise at one site."""
_DROWNED = 0.25
"""With noise this wide on the excess, the class statistics are no ground for any verdict."""


@dataclass(frozen=True)
class Thresholds:
    pool_loss: float
    """`pool` needs the whole interval of the predicted loss below this."""
    pool_excess: float
    """And that of the excess below this."""
    conflict: float
    """A label conflict is clear where its whole interval lies above this."""
    separate_loss: float
    """`separate` needs the whole interval of the predicted loss above this."""


THRESHOLDS = Thresholds(pool_loss=0.03, pool_excess=0.15, conflict=0.0025, separate_loss=0.2)
"""`python -m studies.training` fits these again, and prints its fit beside them. The limits above are not
fitted."""


@dataclass(frozen=True)
class Evidence:
    """What a verdict rests on. Intervals are 90% intervals."""

    excess: float
    excess_interval: tuple[float, float]
    label_conflict: float
    label_conflict_interval: tuple[float, float]
    noise_width: float
    """The width that the excess's interval would have from the privacy noise alone; 0 without noise."""
    sampling_width: float
    """The width that it would have from sampling alone."""
    rows: tuple[int, int]
    smallest_class: tuple[float, float]
    """Each site's count, noised in a private study, of its rarest class among those that the pair has."""
    labelled: bool = True
    pooling_loss: float | None = None
    """What `kinscore.decision.measure` predicts; None without a label."""
    pooling_loss_interval: tuple[float, float] | None = None
    swapped: bool = False
    """Whether some renaming of one site's classes makes the sites agree much better."""


def decide(evidence: Evidence, thresholds: Thresholds = THRESHOLDS) -> tuple[Verdict, str]:
    """The verdict, and its reason in a sentence. Both sites read it, so it gives away no noised count."""
    excess_low, excess_high = evidence.excess_interval
    loss = evidence.pooling_loss_interval
    conflict = evidence.labelled and evidence.label_conflict_interval[0] > thresholds.conflict
    swapped = evidence.labelled and evidence.swapped
    drowned = evidence.noise_width > _DROWNED

    if swapped and conflict:
        return "separate", "The classes seem swapped between the sites. Check how each codes its label."
    if loss and loss[0] > thresholds.separate_loss and not drowned:
        return "separate", "One model would serve these sites far worse than their own models do."
    harmless = loss is None or (loss[1] <= thresholds.pool_loss and sum(loss) / 2 <= _NEGLIGIBLE_LOSS)
    if harmless and excess_high <= thresholds.pool_excess and not (conflict or swapped or drowned):
        if loss is None:
            return "pool", "The sites' features are alike. Their labels were not compared."
        if loss[1] < 0:
            return "pool", "The sites are alike, and one shared model should do better than their own."
        return "pool", "The sites are alike, and one shared model should do about as well as their own."

    advice = "If they train together, let each keep a model of its own."
    if loss and loss[0] > 0 and not drowned:
        return "personalise", f"One shared model would do worse than the sites' own. {advice}"
    if conflict:
        return "personalise", f"Alike rows carry different labels, or the class mix differs. {advice}"
    if evidence.excess > thresholds.pool_excess and excess_low > thresholds.pool_excess / 2 and not drowned:
        return "personalise", f"The sites' rows differ too much to vouch for one shared model. {advice}"
    return "inconclusive", _remedy(evidence)


def _remedy(evidence: Evidence) -> str:
    if evidence.noise_width > evidence.sampling_width:
        return "Privacy noise leaves the answer open. A larger rho would help most."
    if evidence.labelled and evidence.noise_width == 0 and min(evidence.smallest_class) < FEWEST_IN_CLASS:
        return "A class is too rare to judge. More rows of it would help."
    return "Sampling leaves the answer open. More rows would help most, at the sites or in their samples."
