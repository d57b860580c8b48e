"""The result of a study. A field that was not computed, or may not be shown, is None and left out of JSON."""

import re
from collections.abc import Iterable
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from kinscore.model import Comparison, Model
from kinscore.settings import Mode, SampleKind
from kinscore.text import listing

Verdict = Literal["pool", "personalise", "separate", "inconclusive"]
ForecastView = Literal["own", "shared"]
Sharing = Literal["model", "slopes"]
"""One model for all, or common slopes with an intercept for each site."""
LIKELY = 0.8
"""A gain is claimed only at this `chance_of_gain`, or more."""
_QUOTED = re.compile(r'"[^"]*"')
_PARTICULARS = re.compile(r'"[^"]*"|\b(?:and|is|are|was|were|ha(?:s|ve))\b|s\b|[\W\d]')


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed, checked like a new record."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}.")
        return self.model_validate(vars(self) | changes)


class _Numerous(Record):
    """A result has one or two for each pair. Pydantic's set of the fields given would be half of each."""

    def model_post_init(self, _: object) -> None:
        object.__setattr__(self, "__pydantic_fields_set__", _one_set(frozenset(self.model_fields_set)))


@cache
def _one_set(fields: frozenset[str]) -> set[str]:
    return set(fields)


class StudyWarning(Record):
    code: str
    """Says what kind of warning it is, whatever its wording."""
    sites: tuple[str, ...] = ()
    """The sites that it tells of; none if it is about the study as a whole."""
    text: str
    parts: tuple["StudyWarning", ...] | None = None
    """The warnings of one kind that this one stands for."""

    @property
    def singly(self) -> tuple["StudyWarning", ...]:
        return self.parts or (self,)

    @classmethod
    def merged(cls, warnings: Iterable["StudyWarning"]) -> tuple["StudyWarning", ...]:
        """One for each kind: those that differ only in their sites, numbers and quoted names."""
        kinds: dict[tuple[str, str], list[StudyWarning]] = {}
        for each in dict.fromkeys(part for warning in warnings for part in warning.singly):
            place, _, wording = each.text.partition(": ")
            if not wording:
                wording = " ".join(word for word in place.split() if word not in " ".join(each.sites).split())
            kinds.setdefault((each.code, _PARTICULARS.sub("", wording)), []).append(each)
        return tuple(cls._of(parts) if parts[1:] else parts[0] for parts in kinds.values())

    @classmethod
    def _of(cls, parts: list["StudyWarning"]) -> "StudyWarning":
        first, sites = parts[0], tuple(dict.fromkeys(name for each in parts for name in each.sites))
        names = dict.fromkeys(name for each in parts for name in _QUOTED.findall(each.text))
        places = [
            listing(others, 6)
            for others in (sites[len(first.sites) :], [name for name in names if name not in first.text])
            if others
        ]
        likewise = (
            f"Likewise for {', and for '.join(places)}."
            if places
            else f"{len(parts)} warnings are like this."
        )
        return cls(code=first.code, sites=sites, text=f"{first.text} {likewise}", parts=tuple(parts))


class ColumnDifference(Record):
    """How one column differs between the sites of a pair."""

    column: str
    size: float
    """In pooled standard deviations, beyond what noise and sampling explain."""
    hint: str | None = None


class PairResult(_Numerous):
    a: str
    b: str
    score: float
    band: Literal["helps", "uncertain", "hurts"] | None = None
    """The paper's reading: up to 0.2, between, above 0.3."""
    marginal_error: float | None = None
    floor: float | None = None
    excess: float | None = None
    excess_interval: tuple[float, float] | None = None
    label_conflict: float | None = None
    swapped_classes: tuple[tuple[str, str], ...] | None = None
    """A class of `a`, and the class of another name that it resembles at `b`."""
    pooling_loss: float | None = None
    """The predicted log ratio of a shared model's error to each site's own: below 0, pooling helps."""
    pooling_loss_interval: tuple[float, float] | None = None
    verdict: Verdict | None = None
    advice: str | None = None
    """The verdict's reason, in a sentence."""
    feature_share: float | None = None
    label_share: float | None = None
    class_distances: tuple[tuple[float, ...], ...] | None = None
    """Squared Hellinger distances: `a`'s classes down, `b`'s across, in the order of `Result.classes`."""
    columns: tuple[ColumnDifference, ...] | None = None
    previous_score: float | None = None
    """The score in the study that this one repeats."""
    previous_verdict: Verdict | None = None


class MissingPair(Record):
    a: str
    b: str
    reason: str


class Option(_Numerous):
    """What one member can expect from training with these partners. Intervals are 90% intervals."""

    partners: tuple[str, ...]
    loss: float
    """log(the member's squared error with these partners / its error alone), for one shared linear model.
    Below 0 is a gain: -0.02 is 2% less error."""
    loss_interval: tuple[float, float]
    chance_of_gain: float | None = None
    """That the shared linear model's error falls."""
    flexible_loss: float | None = None
    """The same for one shared flexible model, such as gradient boosting, against such a model alone."""
    flexible_loss_interval: tuple[float, float] | None = None
    personalised_loss: float | None = None
    """The same for a linear model in which each site keeps an intercept of its own."""
    personalised_loss_interval: tuple[float, float] | None = None
    auc_gain: float | None = None
    """The change in the shared linear model's AUC, for two classes. Above 0 is a gain."""
    auc_gain_interval: tuple[float, float] | None = None
    mismatch: Literal["calibration", "ranking"] | None = None
    """Why the shared model would do worse, where it would: it needs recalibrating to this member,
    or it would rank the member's people worse."""
    added_loss: float | None = None
    """For a single partner, what it adds as a newcomer: the change in `loss` when it joins the rest of the
    member's recommended set."""


class Forecast(Record):
    view: ForecastView
    """A site's own view uses its exact data, so to pass it on lies outside rho. The shared view follows
    from noised statistics alone."""
    recommended: tuple[str, ...]
    """The partners to train one shared model with; empty if none promises a gain."""
    mutual: tuple[str, ...] | None = None
    """The partners, of all the member's peers, that would also gain by training with it."""
    note: str | None = None
    """Why `recommended` differs from the member's place in the plan, where it does."""
    unconfirmed: tuple[str, ...] = ()
    """Sites that are never recommended, whatever their option says."""
    unconfirmed_reasons: dict[str, str] | None = None
    """For each of them, why, in a sentence."""
    options: tuple[Option, ...]
    """Each single partner, all of them together, and the recommended set unless it is empty."""

    def option(self, partners: Iterable[str]) -> Option | None:
        """The option with exactly these partners, in any order."""
        wanted = set(partners)
        return next((each for each in self.options if set(each.partners) == wanted), None)


class Place(Record):
    """What the consortium's plan means for one member. It follows from the releases alone."""

    partners: tuple[str, ...]
    """The rest of its coalition; empty if it stays alone."""
    sharing: Sharing | None = None
    loss: float = 0.0
    """As `Option.loss`, under the plan."""
    loss_interval: tuple[float, float] | None = None
    chance_of_gain: float | None = None
    together_loss: float | None = None
    """The same if everyone shared one model."""
    together_chance_of_gain: float | None = None
    reason: str | None = None
    """Why it stays alone, in a sentence."""


class Coalition(Record):
    """Sites that the plan has train together. Some can expect to gain, and none to lose."""

    members: tuple[str, ...]
    sharing: Sharing = "model"
    losses: tuple[float, ...]
    """Each member's `Place.loss`, in the same order."""
    chances_of_gain: tuple[float, ...] | None = None
    flexible_losses: tuple[float, ...]
    """Each member's `Option.flexible_loss`, for one shared flexible model."""


class Histogram(Record):
    """Both sets of shares add up to 1. The site's own are exact, and the pooled ones noised."""

    column: str
    bins: tuple[str, ...]
    """A category, a range in the schema's units, or "missing"."""
    own: tuple[float, ...]
    pooled: tuple[float, ...]


class SiteResult(Record):
    name: str
    rows: int
    sample_rows: int | None = None
    rho: float | None = None
    """None where no noise was added."""
    epsilon: float | None = None
    delta: float | None = None
    snapshot: str | None = None
    """The date on which the site's agent first saw this data."""
    class_mix: dict[str, float] | None = None
    absent: tuple[str, ...] | None = None
    """The columns in which the site has no value at all. Only a party that holds its rows knows them."""
    histograms: tuple[Histogram, ...] | None = None
    """Of the columns that differ most from its peers'. Only the site itself has them."""
    partners: tuple[str, ...] | None = None
    """The other sites, best first."""
    place: Place | None = None
    forecast: Forecast | None = None
    model: Model | None = None
    """From the site's exact rows and its peers' releases. Only the site itself has it."""
    shared_model: Model | None = None
    """The federation's, from releases alone. Only sites can name its columns."""
    comparison: Comparison | None = None
    """How `model` does on the site's rows, beside a model of its own and that of its peers."""


class Methods(Record):
    """What a paper's methods would state, beside the label and each site's budget."""

    predictors: tuple[str, ...] | None = None
    images: tuple[int, ...] | None = None
    """Their size, where the predictors are images."""
    embedding: str | None = None
    cohort: str | None = None
    """In words. None where all rows count."""
    schema_digest: str
    purpose: str | None = None
    version: str
    """Of the kinscore that worked out the result."""


class Result(Record):
    format: Literal[1] = 1
    mode: Mode
    sample: SampleKind | None = None
    """Whether stand-in rows or real ones were compared. A result without it used real rows."""
    method: str = "ot"
    as_given: bool | None = None
    """True for the paper's formula to the letter, in raw units."""
    study: str | None = None
    member: str | None = None
    """Set in the version that one site may see: that site's name."""
    synthetic: bool | None = None
    label: str | None = None
    """The name of the outcome."""
    classes: tuple[str, ...] | None = None
    """None where features were scored alone."""
    methods: Methods | None = None
    sites: tuple[SiteResult, ...]
    pairs: tuple[PairResult, ...]
    missing: tuple[MissingPair, ...] | None = None
    groups: tuple[tuple[str, ...], ...] | None = None
    coalitions: tuple[Coalition, ...] | None = None
    """The consortium's plan. No site is in two. Unlike in `groups`, not every pair need be `pool`."""
    outliers: tuple[str, ...] | None = None
    warnings: tuple[str, ...] = ()
    warning_details: tuple[StudyWarning, ...] | None = None
    """The same warnings, each with its code and its sites."""

    def warned(self, before: Iterable[StudyWarning] = (), after: Iterable[StudyWarning] = ()) -> Self:
        """A copy with more warnings. Those of one kind are one warning."""
        known = self.warning_details or ()
        details = StudyWarning.merged([*before, *known, *after])
        # The oldest stored results hold only texts.
        bare = [text for text in self.warnings if all(text != each.text for each in known)]
        texts = [*bare, *(each.text for each in details)]
        return self.replace(warnings=tuple(dict.fromkeys(texts)), warning_details=details or None)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

    def to_frame(self, library: Literal["pandas", "polars"] | None = None) -> Any:
        """One row for each pair: a pandas frame where pandas is installed, else a Polars one."""
        return _renderer("table:to_frame")(self, library=library)

    def to_csv(self) -> str:
        return str(_renderer("table:to_csv")(self))

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        return str(_renderer("page:render")(self))

    def _repr_html_(self) -> str:
        return str(_renderer("page:notebook")(self))


def _renderer(name: str) -> Any:
    """Looked up by name on first use, as rendering depends on this module and no party needs it to work."""
    return resolve_name(f"kinscore.report.{name}")
