"""A model's figures, as a table, in the terminal and as a page."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rich.console import Console

from kinscore.model import Performance, Validation
from kinscore.model.performance import CurvePoint
from kinscore.report.charts import Axis, rounded_axis
from kinscore.report.templates import environment
from kinscore.report.writer import Writer
from kinscore.text import count


@dataclass(frozen=True)
class Figure:
    field: str
    heading: str
    meaning: str
    style: str = "z.2f"

    def of(self, found: Performance) -> tuple[str, str]:
        """The estimate and its interval, each empty where there is none."""
        value, interval = getattr(found, self.field), getattr(found, f"{self.field}_interval")
        return "" if value is None else self._text(value), " to ".join(map(self._text, interval or ()))

    def _text(self, value: float) -> str:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else format(value, self.style)


FIGURES = (
    Figure("auc", "AUC", "AUC is how well it ranks: 0.5 is chance, and 1 is perfect.", ".3f"),
    Figure("brier", "Brier score", "The Brier score is the mean squared error of its chances.", ".3f"),
    Figure("observed_over_expected", "O/E", "O/E is observed over expected: above 1, it predicts too few."),
    Figure("rmse", "RMSE", "RMSE is the root of the mean squared error, in the outcome's units.", ".4g"),
    Figure("mae", "MAE", "MAE is the mean absolute error.", ".4g"),
    Figure("r2", "R²", "R² is the share of the outcome's variance that it explains.", "z.3f"),
    Figure(
        "calibration_slope",
        "slope",
        "The calibration slope should be 1: below that, its predictions are too extreme.",
    ),
)


def figures(rows: Mapping[str, Performance]) -> list[Figure]:
    """Those that some row has."""
    return [each for each in FIGURES if any(getattr(row, each.field) is not None for row in rows.values())]


def key(rows: Mapping[str, Performance]) -> str:
    return " ".join(["Intervals are 95% intervals.", *(each.meaning for each in figures(rows))])


def write_table(rows: Mapping[str, Performance], head: str, out: Writer, *, counts: bool = True) -> None:
    """Each interval stands under its estimate, so that the table fits 80 columns."""
    columns = {head: [cell for name in rows for cell in (name, "")]}
    for field in ("rows", "events") if counts else ():
        amounts = (getattr(row, field) for row in rows.values())
        columns[field] = [cell for n in amounts for cell in ("" if n is None else f"{n:,}", "")]
    for figure in figures(rows):
        columns[figure.heading] = [cell for row in rows.values() for cell in figure.of(row)]
    out.table(columns, names=[head])


def title(found: Validation) -> str:
    outcome = f' ("{found.outcome}")' if found.outcome else ""
    return f'The model of "{found.label}"{outcome} on {count(found.rows, "row")}'


def summary(found: Validation) -> Iterator[str]:
    """What the intervals rule out, and no more."""
    if found.auc is not None:
        clear = found.auc_interval is not None and not found.auc_interval[0] <= 0.5 <= found.auc_interval[1]
        how = ("better" if found.auc > 0.5 else "worse") + " than chance"
        yield (
            f"It ranks these rows {how}."
            if clear
            else "These rows do not show that it ranks better than chance."
        )
    if found.r2 is not None and found.r2_interval:
        if found.r2_interval[0] > 0:
            yield f"It explains {found.r2:.0%} of the outcome's variance."
        else:
            yield "These rows do not show that it does better than their own mean."
    ratio, slope = found.observed_over_expected_interval, found.calibration_slope_interval
    faults = []
    if ratio and not ratio[0] <= 1 <= ratio[1]:
        faults.append(f"its chances are too {'low' if ratio[0] > 1 else 'high'} on average")
    if slope and not slope[0] <= 1 <= slope[1]:
        faults.append(f"its predictions are too {'timid' if slope[0] > 1 else 'extreme'}")
    if faults:
        yield f"It needs recalibrating here: {', and '.join(faults)}."
    elif slope:
        yield "The intervals show no fault in its calibration."
    if found.censored:
        yield f"{count(found.censored, 'row')} left follow-up early. The others are weighted for that."


def table_rows(found: Validation) -> dict[str, Performance]:
    classes = {f'class "{name}"': each for name, each in (found.classes or {}).items()}
    groups = {f"{found.by}: {name}": each for name, each in (found.groups or {}).items()}
    return {"all rows": found, **classes, **groups}


def curve_axis(curve: tuple[CurvePoint, ...]) -> Axis:
    ends = [
        end for point in curve for end in (point.predicted, *(point.observed_interval or [point.observed]))
    ]
    return rounded_axis(min(ends), max(*ends, min(ends) + 1e-6 * max(abs(min(ends)), 1)))


def show(found: Validation, console: Console) -> None:
    out, rows = Writer(console), table_rows(found)
    out.line(f"{found.data}: {title(found)}", "bold")
    out.items(summary(found))
    write_table(rows, "", out)
    out.line(key(rows), "dim")
    if curve := found.calibration_curve:
        out.heading("Calibration curve")
        out.table(
            {
                "rows": [f"{point.rows:,}" for point in curve],
                "predicted": [f"{point.predicted:#.3g}" for point in curve],
                "observed": [f"{point.observed:#.3g}" for point in curve],
                "95% interval": [
                    " to ".join(f"{end:#.3g}" for end in p.observed_interval or ()) for p in curve
                ],
            }
        )
    if found.warnings:
        out.heading("Warnings", "bold yellow")
        out.items(found.warnings)


def render(found: Validation) -> str:
    rows = table_rows(found)
    return (
        environment()
        .get_template("validation.html.jinja")
        .render(
            found=found,
            title=title(found),
            summary=list(summary(found)),
            rows=rows,
            figures=figures(rows),
            key=key(rows),
            curves={
                name: (row.calibration_curve, curve_axis(row.calibration_curve))
                for name, row in rows.items()
                if len(row.calibration_curve or ()) > 1 and row.calibration_curve
            },
        )
    )
