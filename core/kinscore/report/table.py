"""Tables for other programs: a result with one row for each pair, and a model's predictions."""

import csv
import importlib
import importlib.util
import io
import math
import unicodedata
from typing import Any, Literal, TextIO

from kinscore.arrays import Floats
from kinscore.errors import InputError
from kinscore.model import Model
from kinscore.result import PairResult, Result
from kinscore.text import plain

_COLUMNS: dict[str, type] = {
    "a": str,
    "b": str,
    "score": float,
    "band": str,
    "floor": float,
    "excess": float,
    "excess_low": float,
    "excess_high": float,
    "label_conflict": float,
    "pooling_loss": float,
    "pooling_loss_low": float,
    "pooling_loss_high": float,
    "verdict": str,
    "advice": str,
    "swapped_classes": str,
    "feature_share": float,
    "label_share": float,
    "differing_columns": str,
    "marginal_error": float,
    "previous_score": float,
    "previous_verdict": str,
    "missing": str,
    "method": str,
    "mode": str,
    "synthetic": bool,
}


def to_csv(result: Result) -> str:
    """The same columns for every result. Text is quoted, and never reads as a formula in a spreadsheet."""
    file = io.StringIO()
    file.write(",".join(_COLUMNS) + "\n")
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in _rows(result):
        writer.writerow(_cell(row.get(column)) for column in _COLUMNS)
    return file.getvalue()


def to_frame(result: Result, library: Literal["pandas", "polars"] | None = None) -> Any:
    """The CSV's table with names as they are: in pandas where that is installed, else in Polars."""
    if library is None:
        library = "pandas" if importlib.util.find_spec("pandas") else "polars"
    if library not in ("pandas", "polars"):
        raise InputError(f'library: choose "pandas" or "polars", not {library!r}.')
    try:
        frames = importlib.import_module(library)
    except ImportError:
        raise InputError(f'{library} is not installed. Install it, or pass library="polars".') from None
    rows = _rows(result)
    columns = {column: [row.get(column) for row in rows] for column in _COLUMNS}
    if library == "polars":
        return frames.DataFrame(columns, schema=_COLUMNS)
    return frames.DataFrame(columns).astype(
        {name: kind for name, kind in _COLUMNS.items() if kind is not str}
    )


def write_predictions(model: Model, predicted: Floats, file: TextIO) -> None:
    """A column for each class, or one of values. A row with no prediction has empty cells."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([_cell(f"p({name})") for name in model.classes] if model.classes else ["predicted"])
    rows = predicted.reshape(len(predicted), -1)
    writer.writerows(["" if math.isnan(value) else value for value in row.tolist()] for row in rows)


def _rows(result: Result) -> list[dict[str, Any]]:
    study = {"method": result.method, "mode": result.mode, "synthetic": bool(result.synthetic)}
    rows = [_finished(pair) for pair in result.pairs]
    rows += [{"a": pair.a, "b": pair.b, "missing": pair.reason} for pair in result.missing or ()]
    return [row | study for row in rows]


def _finished(pair: PairResult) -> dict[str, Any]:
    low, high = pair.excess_interval or (None, None)
    least_loss, most_loss = pair.pooling_loss_interval or (None, None)
    return dict(pair) | {
        "pooling_loss_low": least_loss,
        "pooling_loss_high": most_loss,
        "excess_low": low,
        "excess_high": high,
        "swapped_classes": "; ".join(f"{own} -> {other}" for own, other in pair.swapped_classes or ())
        or None,
        "differing_columns": "; ".join(difference.column for difference in pair.columns or ()) or None,
    }


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = plain(value)
    # Spreadsheets skip leading spaces, and some take the full-width signs for the plain ones.
    is_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
