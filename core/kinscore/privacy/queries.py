"""All that a site measures, in one table. The budget, the threat model and the docs are written from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from kinscore.rows import Layout
from kinscore.settings import Settings

FRAME_ROUNDS = 3
BEFORE, FINISH = -1, FRAME_ROUNDS
"""The steps before the frame's first round and after its last."""
Reader = Literal["hub", "peer", "coordinator"]


def is_forecast(layout: Layout, settings: Settings) -> bool:
    """Whether the study measures how the label follows the features."""
    return settings.forecast and layout.labelled and len(layout.classes) > 1 and settings.label_weight > 0


@dataclass(frozen=True)
class Condition:
    text: str
    holds: Callable[[Layout, Settings], bool]

    def __and__(self, other: "Condition") -> "Condition":
        return Condition(f"{self.text}, {other.text}", lambda *of: self.holds(*of) and other.holds(*of))


_ALWAYS = Condition("always", lambda layout, settings: True)
_LABEL = Condition("with a label", lambda layout, settings: layout.labelled)
_FORECAST = Condition("with a label", is_forecast)
_VALUE = Condition("with a continuous label", lambda *of: bool(of[0].label_bounds) and is_forecast(*of))
_QUANTILES = Condition("with classes at quantiles", lambda layout, settings: layout.label_cells > 0)
_EVENT = Condition("with a time-to-event label", lambda layout, settings: layout.horizon is not None)
_STAND_INS = Condition("on stand-ins", lambda layout, settings: settings.sample == "stand-in")
_NUMBERS = Condition("with numbers", lambda layout, _: any(f.kind == "number" for f in layout.features))
_MODELLED = Condition("with a label or on stand-ins", lambda *of: _LABEL.holds(*of) or _STAND_INS.holds(*of))


@dataclass(frozen=True)
class Query:
    name: str
    round: int
    weight: float
    """Its share of rho is its weight over that of all the study's queries."""
    made: Condition
    what: str
    clipping: str
    sensitivity: str
    readers: tuple[Reader, ...]
    """Who gets it, or an estimate that rests on it, apart from the frame and the result."""


_ALL: tuple[Reader, ...] = ("hub", "peer", "coordinator")
_POOLED: tuple[Reader, ...] = ("hub",)
_LAST: tuple[Reader, ...] = ("peer", "coordinator")
_SUMMARY: tuple[Reader, ...] = ("coordinator",)

# fmt: off
COUNT = Query("count", BEFORE, 0.5, _EVENT,
    "the number of rows", "none", "1", _SUMMARY)
CENSORING = Query("censoring", BEFORE, 5, _EVENT,
    "rows by how and when their follow-up ended", "one cell a row", "√2", _SUMMARY)
BOUNDS = Query("bounds", 0, 8, _ALWAYS,
    "each column's values and squares", "the schema's bounds", "√columns", _ALL)
LABEL_MEAN = Query("label mean", 0, 0.5, _VALUE,
    "the label's values", "the schema's bounds", "their range", _POOLED)
LABEL_CELLS = Query("label cells", 0, 3.5, _QUANTILES,
    "rows by the label's cell, and by run of cells", "one cell and one run a row", "2", _POOLED)
MEANS = Query("means", 1, 4, _ALWAYS,
    "standardised rows", "a ball of radius r", "2 r", _ALL)
SQUARES = Query("squares", 1, 7, _NUMBERS,
    "the squares of standardised numbers", "a ball of radius r", "√2 r", _ALL)
LABEL_SIZE = Query("label size", 1, 0.5, _VALUE,
    "the log of the label's distance from its mean", "an interval", "its length", _POOLED)
SCATTER = Query("scatter", 2, 29, _MODELLED,
    "v v', for v = (row, class)", "a ball of radius r", "√2 r²", _ALL)
HISTOGRAMS = Query("histograms", 2, 2, _STAND_INS & _NUMBERS,
    "rows by bin, for each number", "one bin a number", "√(2 numbers)", ("hub", "coordinator"))
CLASSES = Query("classes", FINISH, 18, _LABEL,
    "v v' by class, for v = (1, row in the label space)", "a ball of radius r", "√2 r²", _LAST)
RESIDUAL_SIZE = Query("residual size", FINISH, 2, _VALUE,
    "the log of a residual's size", "an interval", "its length", _LAST)
RESIDUAL_MEAN = Query("residual mean", FINISH, 4, _VALUE,
    "the residuals of the pooled model", "an interval", "its length", _LAST)
GRADIENT = Query("gradient", FINISH, 27, _FORECAST,
    "rows times their residuals", "a ball of radius r", "2 r", _LAST)
MATCHING = Query("matching", FINISH, 5, _STAND_INS,
    "the least cost of pairing off random rows", "a cap on a pair's cost", "the cap", _SUMMARY)

QUERIES = (
    COUNT, CENSORING, BOUNDS, LABEL_MEAN, LABEL_CELLS, MEANS, SQUARES, LABEL_SIZE, SCATTER, HISTOGRAMS,
    CLASSES, RESIDUAL_SIZE, RESIDUAL_MEAN, GRADIENT, MATCHING,
)
# fmt: on


@lru_cache(maxsize=16)
def shares(layout: Layout, settings: Settings) -> dict[Query, float]:
    """The queries of a study, each with its share of rho. Every site has the same, whenever it joins."""
    due = [query for query in QUERIES if query.made.holds(layout, settings)]
    return {query: query.weight / sum(each.weight for each in due) for query in due}
