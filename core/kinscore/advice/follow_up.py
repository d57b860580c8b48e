"""What a result may say of a pair where follow-up is too short for the horizon."""

from collections.abc import Mapping

from kinscore.result import PairResult
from kinscore.score.follow_up import FollowUp


def within_follow_up(pair: PairResult, sites: Mapping[str, FollowUp | None]) -> PairResult:
    """The pair, less all that rests on the classes if one of its sites cannot know them."""
    short = [name for name in (pair.a, pair.b) if (site := sites[name]) and site.is_short]
    if not short:
        return pair
    advice = (
        f"Follow-up at {' and '.join(short)} is too short for the horizon: too few rows are followed that "
        "long. A shorter horizon would help."
    )
    figures = pair.model_dump(include={"a", "b", "score", "marginal_error", "columns"})
    return PairResult(**figures, verdict="inconclusive", advice=advice)
