"""The forecast's records: the view that all share, and the one that a site computes for itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from kinscore.advice.forecast.calibration import estimates, flexible_loss, linear_loss
from kinscore.advice.forecast.changes import Federation
from kinscore.advice.forecast.constants import CONSTANTS, Constants
from kinscore.advice.forecast.fits import Sets
from kinscore.advice.forecast.partners import (
    BLURRED,
    DROWNED,
    NEGLIGIBLE_LOSS,
    STRONG_DOUBT,
    Search,
    doubted,
)
from kinscore.arrays import Floats
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import Regression, exact_regression
from kinscore.result import Coalition, Forecast, ForecastView, Option
from kinscore.rows import Dataset, Layout

_DIGITS = 5


@dataclass(frozen=True)
class SharedForecast:
    forecasts: dict[str, Forecast]
    coalitions: tuple[Coalition, ...]
    clipped: frozenset[str]
    """The sites whose release cut off the tails of a continuous label."""
    drowned: frozenset[str]
    """The sites whose release is nearly all noise."""
    blurred: frozenset[str]
    """Those whose release shows only gross differences."""
    doubted: frozenset[tuple[str, str]]
    """A member, and a partner whose labels do not follow the features as the member's do."""


def shared_forecast(
    releases: Mapping[str, Regression],
    layout: Layout,
    view: ForecastView = "shared",
    constants: Constants = CONSTANTS,
) -> SharedForecast:
    """From the releases of two or more sites, and nothing else."""
    advisor = _Advisor(releases, layout, constants)
    federation, names = advisor.federation, advisor.federation.names
    coalitions = map(advisor.coalition, advisor.search.coalitions())
    return SharedForecast(
        {name: advisor.forecast(name, view) for name in releases},
        tuple(sorted(coalitions, key=lambda each: (-len(each.members), each.members))),
        frozenset(advisor.named(federation.blurs > 0) if layout.label_bounds else ()),
        frozenset(advisor.named(federation.blurs > DROWNED)),
        frozenset(advisor.named(federation.blurs > BLURRED * np.sqrt(federation.posterior.observed.outputs))),
        frozenset(
            (names[member], names[partner])
            for member, partner in np.argwhere(doubted(federation, np.arange(len(names)), STRONG_DOUBT))
        ),
    )


def own_forecast(name: str, dataset: Dataset, frame: Frame, releases: Mapping[str, Regression]) -> Forecast:
    """A site's forecast from its exact data and its peers' releases.

    It spends nothing, and lies outside rho: it must not leave the site, nor influence any message.
    """
    return own_view(name, {**releases, name: exact_regression(dataset, frame)}, frame.layout)


def own_view(
    name: str, releases: Mapping[str, Regression], layout: Layout, constants: Constants = CONSTANTS
) -> Forecast:
    """The site's own entry in `releases` is exact."""
    return _Advisor(releases, layout, constants).forecast(name, "own")


class _Advisor:
    def __init__(self, releases: Mapping[str, Regression], layout: Layout, constants: Constants) -> None:
        self.federation, self._constants = Federation(releases, constants.prior), constants
        self.search = Search(self.federation, constants)
        names = self.federation.names
        self._by_name = np.array(sorted(range(len(names)), key=names.__getitem__))
        self._has_auc = len(layout.classes) == 2 and not layout.label_bounds

    def named(self, sites: Sets) -> tuple[str, ...]:
        return tuple(sorted(compress(self.federation.names, sites.tolist())))

    def coalition(self, group: Sets) -> Coalition:
        names = self.named(group)
        changes = self.federation.shared(group[None], np.array([*map(self.federation.names.index, names)]))
        linear, flexible = (_rounded(loss(changes, self._constants)) for loss in (linear_loss, flexible_loss))
        return Coalition(members=names, losses=tuple(linear), flexible_losses=tuple(flexible))

    def forecast(self, name: str, view: ForecastView) -> Forecast:
        federation, member = self.federation, self.federation.names.index(name)
        members, own, best = np.array([member]), federation.each[member], self.search.best_set(member)
        peers = federation.each[self._by_name[self._by_name != member]]
        larger = {sites.tobytes(): sites for sites in (np.ones_like(own), best) if sites.sum() > 2}
        sets = np.vstack([own | peers, *larger.values()])
        changes = federation.shared(sets, members)
        noised = not federation.posterior.observed.exact[member]
        found = estimates(changes, federation.personalised(sets, members), self._constants, noised=noised)

        moved = linear_loss(federation.shared(np.vstack([best, best ^ peers]), members), self._constants)
        added = _rounded(np.where((peers & best).any(axis=1), -1, 1) * (moved[1:] - moved[0]))
        fields = {"loss": "linear", "flexible_loss": "flexible", "personalised_loss": "personalised"}
        figures = {field: _rounded(found[kind]) for field, kind in fields.items()}
        if self._has_auc:
            figures["auc_gain"] = _rounded(np.clip(found["auc"], -1, 1))
        options = []
        for place, sites in enumerate(sets):
            values: dict[str, object] = {"partners": self.named(sites & ~own)}
            for field, rows in figures.items():
                values[field], *values[f"{field}_interval"] = rows[place]
            if found["linear"][place, 0] > NEGLIGIBLE_LOSS:
                ranks_worse = changes.of_ranking[place] > NEGLIGIBLE_LOSS
                values["mismatch"] = "ranking" if ranks_worse else "calibration"
            if place < len(added):
                values["added_loss"] = added[place]
            options.append(Option.model_validate(values))
        return Forecast(
            view=view,
            recommended=self.named(best & ~own),
            unconfirmed=self.named(self.search.unconfirmed(member) & ~best),
            options=tuple(options),
        )


def _rounded(figures: Floats) -> list[Any]:
    rounded: list[Any] = (np.round(figures, _DIGITS) + 0.0).tolist()
    return rounded
