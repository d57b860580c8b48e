"""Where today's JSON departs from the release's."""

import math

TOLERANCE = 1e-9
PROSE = frozenset({"advice", "warnings", "hint"})
ADVICE = frozenset(
    {
        "pooling_loss",
        "pooling_loss_interval",
        "verdict",
        "partners",
        "groups",
        "outliers",
        "forecast",
        "coalitions",
    }
)
"""These follow from the forecast, which has changed since the release."""


def differences(released, today, ignored=frozenset(), place=""):
    """One line for each value that differs. Fields that were added since do not count."""
    if isinstance(released, dict) and isinstance(today, dict):
        parts = [(key, value, today.get(key)) for key, value in released.items() if key not in ignored]
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        parts = [(index, *values) for index, values in enumerate(zip(released, today, strict=True))]
    else:
        numbers = isinstance(released, float) and isinstance(today, float)
        same = math.isclose(released, today, rel_tol=0, abs_tol=TOLERANCE) if numbers else released == today
        return [] if same else [f"{place}: {released!r} became {today!r}"]
    return [line for key, old, new in parts for line in differences(old, new, ignored, f"{place}/{key}")]
