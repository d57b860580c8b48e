"""What a reader should know about a study's figures. No warning gives the size of a class."""

from kinscore.result import StudyWarning
from kinscore.rows import Layout
from kinscore.score.floor import FEWEST_ROWS
from kinscore.score.pair import BLURRED, has_bands
from kinscore.score.summary import Summary
from kinscore.settings import Settings

FEWEST_IN_CLASS = 10


def site_warnings(name: str, summary: Summary, layout: Layout) -> list[StudyWarning]:
    warnings = []
    if summary.blur > BLURRED:
        text = (
            "Privacy noise dominates the variance of most columns, which makes unlike sites look alike. "
            "A larger rho, or tighter bounds in the schema, would help."
        )
        warnings.append(StudyWarning(code="noisy-columns", text=text))
    if summary.model and summary.model.is_coarse:
        text = (
            f"{name}: it has few rows for so many columns, so its stand-in rows are coarse and its scores "
            "can be off by 0.03 or more. Go by the intervals. A larger rho, or fewer columns, would help."
        )
        warnings.append(StudyWarning(code="coarse-stand-ins", sites=(name,), text=text))
    statistics = summary.classes
    if summary.model and summary.rows < FEWEST_ROWS + 3 * statistics.count_noise:
        text = f"{name}: by its noised count it has next to no rows, so its figures say nothing."
        warnings.append(StudyWarning(code="too-few-rows", sites=(name,), text=text))
    if summary.follow_up and layout.horizon:
        warnings += summary.follow_up.warnings(
            name, layout.horizon, summary.rows, noised=statistics.count_noise > 0
        )
    if layout.labelled and statistics.scatter_noise > summary.rows * summary.mix.max():
        text = (
            f"{name}: privacy noise dominates the statistics of every class. "
            "A larger rho, or more rows, would help."
        )
        warnings.append(StudyWarning(code="noisy-classes", sites=(name,), text=text))
    elif layout.labelled and statistics.count_noise == 0:
        # With noise a small count says little, and naming the class would give away part of the class mix.
        rare = [c for c, n in zip(layout.classes, statistics.counts, strict=True) if n < FEWEST_IN_CLASS]
        if rare:
            listed = ", ".join(f'"{label}"' for label in rare)
            text = (
                f"{name}: fewer than {FEWEST_IN_CLASS} rows of {listed}, "
                "so the distances of such a class say little."
            )
            warnings.append(StudyWarning(code="rare-class", sites=(name,), text=text))
    return warnings


def study_warnings(layout: Layout, settings: Settings) -> list[StudyWarning]:
    if not layout.labelled:
        text = "Features were scored alone, on a scale of 0 to 1. The paper's bands do not apply."
        return [StudyWarning(code="no-label", text=text)]
    if not has_bands(layout, settings):
        text = (
            "The paper's bands are left out: they hold for weights from 1:4 to 4:1 and a regularisation of "
            "at most 0.01. The regularisation is not the privacy budget, which is --rho."
        )
        return [StudyWarning(code="no-bands", text=text)]
    return []
