"""A model as its file states it: one term for each column, in the schema's units.

A row's sum is the intercept plus its terms, and the link turns that sum into a prediction. With three or more
classes, every coefficient is a list with one entry for each class, and the sums go through a softmax.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from kinscore.arrays import Floats
from kinscore.errors import InputError, explain
from kinscore.model.fitted_rows import FittedRows
from kinscore.rows import Feature, Layout
from kinscore.text import plain

Coefficient = float | tuple[float, ...]
Name = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name)]

OUTSIDE_RHO = "Fitted to this site's exact rows, so it lies outside rho. Keep it at the site."
WITHIN_RHO = "It follows from noised releases alone, so rho covers it, and it may be published."
_MOST_EXPLAINED = 600


class Model(BaseModel):
    """Only `coefficients` is required, so a published score can be typed in. A misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    note: str | None = None
    covered_by_rho: bool | None = None
    """True where the model follows from noised releases alone. None for a file written by hand."""
    study: str | None = None
    member: str | None = None
    """The site that the model was made for."""
    peers: tuple[str, ...] | None = None
    """The sites whose releases went into it."""

    label: Name | None = None
    classes: tuple[Name, ...] | None = Field(default=None, min_length=2)
    """None for a model of values. With two classes, the sum is the log odds of the second."""
    time: Name | None = None
    horizon: float | None = Field(default=None, gt=0)
    """For a time-to-event label: the column of follow-up times, and the time by which the event counts."""
    link: Literal["identity", "logit", "cloglog"] = "identity"
    """It is "logit" where a file gives `classes` or a `horizon`, and no link."""

    intercept: Coefficient = 0.0
    coefficients: dict[str, Coefficient | dict[str, Coefficient]] = Field(min_length=1)
    """For a number, what one unit adds; a date counts in days since 1970. For categories, what each adds."""
    missing: dict[str, Coefficient] | None = None
    """What an empty cell adds, in place of its column's term. Without it, such a row has no prediction."""
    other: dict[str, Coefficient] | None = None
    """What a category that is not listed adds. Without it, 0."""
    bounds: dict[str, tuple[float, float]] | None = None
    """A number is clipped to these first."""
    label_bounds: tuple[float, float] | None = None
    """A predicted value is clipped to these."""

    fitted_to: FittedRows | None = None
    data_schema: dict[str, Any] | None = None
    """The study's schema, by which data is read. Without it, `coefficients` names the columns."""

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        link = given.get("link") or ("logit" if given.get("classes") or given.get("horizon") else "identity")
        return given | {
            "link": link,
            "classes": given.get("classes") or (None if link == "identity" else (0, 1)),
        }

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.classes and (self.link == "identity" or (self.link == "cloglog" and self.sums > 1)):
            raise ValueError(f'the link "{self.link}" does not suit {len(self.classes)} classes')
        if self.time is not None and self.horizon is None:
            raise ValueError('"time" needs a "horizon", by which the event counts')
        for key in ("missing", "other", "bounds"):
            if strays := sorted((getattr(self, key) or {}).keys() - self.coefficients.keys()):
                raise ValueError(f'"{strays[0]}" under "{key}" has no coefficient')
        for name, (low, high) in (self.bounds or {}).items():
            if low > high:
                raise ValueError(f'the bounds of "{name}" must ascend')
        for name, coefficient in self._every_coefficient():
            if (len(coefficient) if isinstance(coefficient, tuple) else 1) != self.sums:
                wanted = (
                    "one number" if self.sums == 1 else f"a list of {self.sums} numbers, one for each class"
                )
                raise ValueError(f'"{name}" must have {wanted}')
        return self

    def _every_coefficient(self) -> Iterator[tuple[str, Coefficient]]:
        if self.intercept:
            yield "intercept", self.intercept
        for terms in (self.coefficients, self.missing or {}, self.other or {}):
            for name, term in terms.items():
                yield from ((name, each) for each in (term.values() if isinstance(term, dict) else [term]))

    @property
    def sums(self) -> int:
        """How many sums a row has."""
        return len(self.classes) if self.classes and len(self.classes) > 2 else 1

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(vars(self) | changes)

    @classmethod
    def from_encoded(
        cls,
        layout: Layout,
        intercept: Floats | float,
        slopes: Floats,
        *,
        fill: Floats,
        low: Floats | None = None,
        high: Floats | None = None,
        covered_by_rho: bool,
        member: str | None = None,
        peers: Sequence[str] = (),
    ) -> Self:
        """The model whose sum for an encoded row `x` is `intercept + x @ slopes`.

        `fill`, `low` and `high` have one entry for each feature, and count for numbers only: a number is
        clipped to `low` and `high`, and a missing one is taken as `fill`. The sum is a continuous label's own
        value, or the log odds of the second of two classes. For more classes, `slopes` has a column for each.
        """
        slopes = np.reshape(slopes, (len(layout.features), -1))
        coefficients: dict[str, Any] = {}
        missing = {feature.column: np.zeros(slopes.shape[1]) for feature in layout.features}
        other, bounds = {}, {}
        for at, (feature, slope) in enumerate(zip(layout.features, slopes, strict=True)):
            name = feature.column
            if feature.kind == "number":
                coefficients[name] = _written(slope)
                missing[name] += slope * fill[at]
                ends = (feature.low if low is None else low[at], feature.high if high is None else high[at])
                bounds[name] = tuple(np.clip(ends, feature.low, feature.high).tolist())
            elif (category := _category(feature)) is not None:
                coefficients.setdefault(name, {})[category] = _written(slope)
            elif _is_other(feature):
                other[name] = _written(slope)
            else:
                missing[name] += slope
        return cls.model_validate(
            {
                "note": WITHIN_RHO if covered_by_rho else OUTSIDE_RHO,
                "covered_by_rho": covered_by_rho,
                "member": member,
                "peers": tuple(peers),
                "classes": None if layout.label_bounds else layout.classes,
                "horizon": layout.horizon,
                "intercept": _written(np.ravel(intercept)),
                "coefficients": coefficients,
                "missing": {name: _written(term) for name, term in missing.items()},
                "other": other or None,
                "bounds": bounds or None,
                "label_bounds": layout.label_bounds,
            }
        )

    def predict_encoded(self, layout: Layout, x: Floats) -> Floats:
        """Rows by classes, or values. NaN for a row with an empty cell that the model has no term for."""
        from scipy.special import expit, softmax

        total = np.zeros((len(x), self.sums)) + self.intercept
        for feature, values in zip(layout.features, x.T, strict=True):
            name = feature.column
            if (term := self.coefficients.get(name)) is None or feature.kind == "missing":
                continue
            if_empty = (self.missing or {}).get(name, np.nan)
            if not isinstance(term, dict):
                clipped = np.clip(values, *(self.bounds or {}).get(name, (-np.inf, np.inf)))[:, None]
                total += np.where(np.isnan(clipped), if_empty, clipped * term)
            elif (category := _category(feature)) is not None:
                total[values == 1] += term.get(category, (self.other or {}).get(name, 0.0))
            else:
                total[values == 1] += (self.other or {}).get(name, 0.0) if _is_other(feature) else if_empty
        predicted: Floats
        if self.sums > 1:
            predicted = softmax(total, axis=1)
        elif self.classes:
            risk = expit(total) if self.link == "logit" else -np.expm1(-np.exp(np.minimum(total, 700)))
            predicted = np.hstack([1 - risk, risk])
        else:
            predicted = np.clip(total[:, 0], *(self.label_bounds or (-np.inf, np.inf)))
        return predicted

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True, indent=2) + "\n"

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            given = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(plain(f"{path} is not a model in JSON: {error}. Correct it.")) from None
        return cls.checked(given, str(path))

    @classmethod
    def checked(cls, given: Any, origin: str) -> Self:
        if not isinstance(given, dict) or "coefficients" not in given:
            raise InputError(
                f'{origin} is no model, as it has no "coefficients". The least that a model states is '
                '{"intercept": -4.2, "coefficients": {"age": 0.05, "sex": {"male": 0.3}}}.'
            )
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(plain(f"{origin}: {explain(error)[:_MOST_EXPLAINED]}.")) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
        raise ValueError(f'"{repeated[0]}" stands twice')
    return dict(pairs)


def _written(values: Floats) -> Coefficient:
    return float(values[0]) if len(values) == 1 else tuple(values.tolist())


def _category(feature: Feature) -> str | None:
    """None for the features that mark an empty cell or a category that is not listed."""
    start = f"{feature.column}="
    return feature.name.removeprefix(start) if feature.name.startswith(start) else None


def _is_other(feature: Feature) -> bool:
    return feature.name == f"{feature.column} (other)"
