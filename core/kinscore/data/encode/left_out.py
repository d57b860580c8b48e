"""The rows that lack a label, a time or an identifier, and whether losing them changes the outcome's mix.

They are counted before the cohort is applied, so no refusal here tells anything about the cohort.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats, Ints
from kinscore.data.encode.findings import Findings
from kinscore.data.schema.spelling import counted, quoted

FEWEST_BLANKS = 5
NO_FOLLOW_UP = "a time above 0"
"""A row that is censored at 0 is kept, but tells as little as one without a time."""
_GROSS = 1.5
"""The factor by which the odds of a class may change."""
_SURE = 4
"""Standard errors between the shares that are lost of a class and of the others."""


class LeftOut:
    def __init__(self, label: str, classes: Sequence[str]) -> None:
        """`classes` are the codes of the label's column. A continuous label has none."""
        self._label, self._classes = label, classes
        self._unlabelled = 0
        self._labelled = self._count(np.empty(0))
        self._lost: dict[tuple[str, str], Ints] = {}

    def _count(self, labels: Floats) -> Ints:
        if not self._classes:
            return np.array([len(labels)])
        return np.bincount(np.maximum(labels, 0).astype(np.int64), minlength=len(self._classes))

    def usable(self, labels: Floats) -> NDArray[np.bool_]:
        usable: NDArray[np.bool_] = ~np.isnan(labels)
        self._unlabelled += len(labels) - int(usable.sum())
        self._labelled += self._count(labels[usable])
        return usable

    def lose(self, what: str, column: str, labels: Floats) -> None:
        """Count rows with these labels, which have no `what` in the column."""
        self._lost[what, column] = self._lost.get((what, column), 0) + self._count(labels)

    def report(self, findings: Findings, *, blank_is_missing: bool) -> None:
        counts = {"a label": self._unlabelled} | {what: int(n.sum()) for (what, _), n in self._lost.items()}
        for what, count in counts.items():
            if count and what != NO_FOLLOW_UP:
                findings.warn(f"{findings.origin}: left out {counted(count, 'row')} without {what}.")
        seen = np.flatnonzero(self._labelled)
        if len(seen) == 1 < len(self._classes) and self._unlabelled >= FEWEST_BLANKS and not blank_is_missing:
            other = quoted(self._classes[0 if seen[0] else 1])
            findings.problems.append(
                f"{findings.origin}, column {quoted(self._label)}: {counted(self._unlabelled, 'row')} are "
                f"blank, and all others are {quoted(self._classes[seen[0]])}. Does blank mean {other}? Then "
                f'set values = {{ "" = {other} }} for the column in the mapping. If not, set missing = [""].'
            )
        for (what, column), lost in self._lost.items():
            if (at := _most_lost(self._labelled, lost)) is not None:
                findings.problems.append(self._changes_mix(findings.origin, what, column, lost, at))

    def _changes_mix(self, origin: str, what: str, column: str, lost: Ints, at: int) -> str:
        labelled, kept = self._labelled, self._labelled - lost
        way_out = (
            "A censored row needs the time of its last contact, and an event its own. If all rows without a "
            'time were followed equally long, give that under "values" in the mapping, as in { "" = 365 }.'
            if what != "an identifier"
            else "Give every row one."
        )
        return (
            f"{origin}, column {quoted(column)}: {lost[at] / labelled[at]:.0%} of the rows whose "
            f"{quoted(self._label)} is {quoted(self._classes[at])} are without {what}. Leaving them out "
            f"would take their share from {labelled[at] / labelled.sum():.0%} to "
            f"{kept[at] / max(kept.sum(), 1):.0%}. {way_out}"
        )


def _most_lost(labelled: Ints, lost: Ints) -> int | None:
    """The class whose odds fall most, if they fall grossly and not by chance."""
    others, overall = labelled.sum() - labelled, lost.sum() / max(labelled.sum(), 1)
    with np.errstate(all="ignore"):
        own_share, other_share = lost / labelled, (lost.sum() - lost) / others
        error = np.sqrt(overall * (1 - overall) * (1 / labelled + 1 / others))
        is_gross = (1 - other_share > _GROSS * (1 - own_share)) & (own_share - other_share > _SURE * error)
    is_gross &= lost >= FEWEST_BLANKS
    return int(np.argmax(np.where(is_gross, own_share, 0))) if is_gross.any() else None
