"""The public parameters of a study."""

import math
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from kinscore.errors import InputError, explain
from kinscore.limits import MAX_BLIND_SAMPLE_ROWS, MAX_SAMPLE_ROWS

Mode = Literal["open", "masked", "blind"]
SampleKind = Literal["stand-in", "real"]
_LEAST_RHO, _MOST_RHO = 1e-6, 1e6


class Settings(BaseModel):
    """What every party must agree on, apart from the schema."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")

    mode: Mode = "masked"
    rho: float = 0.5
    """A site's whole zCDP cost. Infinity turns off noise and clipping."""
    rows: int = Field(default=1000, ge=2, le=MAX_SAMPLE_ROWS)
    """The size of each site's sample."""
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    """Picks the sample, and nothing else. None means a cryptographic draw."""
    feature_weight: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    label_weight: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    regularisation: float = Field(default=1e-3, ge=1e-5, le=10)
    """The weight of the entropy term in the transport plan."""
    solver: Literal["fast", "exact"] = "fast"
    effort: int = Field(default=1, ge=1, le=4)
    """The length of the blind solver's schedule."""
    sample: SampleKind = "stand-in"
    """Stand-in rows are drawn from a model of the site's noised statistics."""
    forecast: bool = True
    """False only in the stored terms of a study that made no releases for a forecast."""

    def canonical(self) -> str:
        """The text that a sealed link binds."""
        return self.model_dump_json()

    @field_validator("rho")
    @classmethod
    def _rho_is_positive(cls, rho: float) -> float:
        if not (_LEAST_RHO <= rho <= _MOST_RHO or rho == math.inf):
            raise ValueError(f"must be positive (from {_LEAST_RHO:g} to {_MOST_RHO:g}, or inf), not {rho:g}")
        return rho

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.feature_weight + self.label_weight == 0:
            raise ValueError("the weights of features and labels cannot both be 0")
        if self.mode == "blind" and self.rows > MAX_BLIND_SAMPLE_ROWS:
            raise ValueError(f"blind mode takes at most {MAX_BLIND_SAMPLE_ROWS} rows, not {self.rows}")
        if self.mode == "blind" and (self.solver != "fast" or self.regularisation != 1e-3):
            raise ValueError("blind mode has its own solver, with a regularisation of 0.001")
        return self

    @classmethod
    def for_study(cls, sample: str | None = None, **values: Any) -> Self:
        """The settings of a new private study.

        Without `sample` it is on stand-ins, unless it has no noise or is blind: those are for real rows.
        """
        if sample is None:
            sample = "real" if values.get("rho") == math.inf or values.get("mode") == "blind" else "stand-in"
        return cls.checked(sample=sample, **values)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Build settings from a user's values, or raise `InputError`."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(explain(error)) from None
