"""How well a model predicts, with 95% intervals. A figure that the rows cannot give is None."""

from pkgutil import resolve_name

from pydantic import BaseModel, ConfigDict

Interval = tuple[float, float]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class CurvePoint(_Record):
    """Rows with neighbouring predictions: their mean prediction, and their mean outcome."""

    rows: int
    predicted: float
    observed: float
    observed_interval: Interval | None = None


class Performance(_Record):
    rows: int
    events: int | None = None
    """Rows of the second of two classes."""
    censored: int | None = None
    """Rows whose follow-up ended before the horizon. The others are weighted to stand for them."""
    auc: float | None = None
    """For more than two classes, the mean over classes of each against the rest."""
    auc_interval: Interval | None = None
    brier: float | None = None
    """For more than two classes, the sum over classes."""
    brier_interval: Interval | None = None
    observed_over_expected: float | None = None
    observed_over_expected_interval: Interval | None = None
    rmse: float | None = None
    rmse_interval: Interval | None = None
    mae: float | None = None
    mae_interval: Interval | None = None
    r2: float | None = None
    r2_interval: Interval | None = None
    calibration_slope: float | None = None
    """1 is right. Below 1, the predictions are too extreme."""
    calibration_slope_interval: Interval | None = None
    calibration_curve: tuple[CurvePoint, ...] | None = None
    classes: dict[str, "Performance"] | None = None
    """For more than two classes, each against the rest."""


class Comparison(_Record):
    """Three models on a member's own rows. Each row is predicted by a model that was not fitted to it."""

    alone: Performance
    peers: Performance | None = None
    """The model that the peers' releases give without the member."""
    borrowed: Performance
    """The member's model: its own rows, and what its peers released."""


class Validation(Performance):
    """What `kinscore.validate` finds: the figures of all rows, and of each subgroup."""

    data: str
    label: str
    outcome: str | None = None
    """Of two classes, the one whose chance is predicted."""
    horizon: float | None = None
    by: str | None = None
    groups: dict[str, Performance] | None = None
    warnings: tuple[str, ...] = ()

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        return str(resolve_name("kinscore.report.validation:render")(self))
