"""The result's records of advice, all from one posterior: verdicts, the plan, and each member's options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kinscore.advice import plan
from kinscore.advice.constants import CONSTANTS, Constants
from kinscore.advice.forecast import Forecaster, Outlook, Sets
from kinscore.advice.partners import best_set, gains
from kinscore.advice.posterior import Posterior
from kinscore.advice.verdict import TOLERATED, Side, by_forecast
from kinscore.arrays import Floats
from kinscore.estimate.regression import Regression
from kinscore.result import (
    Coalition,
    Forecast,
    ForecastView,
    Option,
    PairResult,
    Place,
    Result,
    Sharing,
    StudyWarning,
)
from kinscore.rows import Layout

_DIGITS = 5
_UNCONFIRMED = np.log(15)
"""Labels are in doubt where random or reversed ones explain a site's release this much better, in logs."""
_PROVEN = 0.0
"""A site is recommended only where sound labels explain it better."""
_NO_EVENTS = StudyWarning(
    code="no-events",
    text="The study found no events: all rows could have one outcome. So it gives no advice and no model. "
    "Check the outcome's coding. If the outcome is only rare, more rows or a larger rho would help.",
)


def advised(
    result: Result, releases: Mapping[str, Regression], layout: Layout, constants: Constants = CONSTANTS
) -> Result:
    """The result with all that follows from these releases, of two or more of its sites."""
    advisor = Advisor(releases, layout, constants)
    result = result.replace(pairs=advisor.judged(result.pairs))
    coalitions, places = advisor.plan(result.pairs)
    # An open study's releases are exact, so what all share is each site's own view.
    view: ForecastView = "own" if result.mode == "open" else "shared"
    decided = decided_sites(result)
    sites = [
        site.replace(
            place=place, forecast=advisor.forecast(site.name, view, place, undecided=site.name not in decided)
        )
        if (place := places.get(site.name))
        else site
        for site in result.sites
    ]
    return result.replace(sites=sites, coalitions=coalitions).warned(after=[_NO_EVENTS] * advisor.eventless)


def decided_sites(result: Result) -> set[str]:
    """Those with a verdict that is not inconclusive."""
    return {name for pair in result.pairs if pair.verdict != "inconclusive" for name in (pair.a, pair.b)}


@dataclass(frozen=True, eq=False)
class _Figures:
    """What options show of `Changes`, whose draws are too many to keep for every pair."""

    loss: Outlook
    flexible_loss: Outlook
    auc_gain: Outlook | None
    ranking_loss: Floats


class Advisor:
    def __init__(
        self, releases: Mapping[str, Regression], layout: Layout, constants: Constants = CONSTANTS
    ) -> None:
        self._posterior = posterior = Posterior(releases, layout, constants.prior)
        self._forecaster = Forecaster(posterior, constants.calibration)
        self._names, self._seen = posterior.names, posterior.seen
        self._index = {name: at for at, name in enumerate(self._names)}
        self._by_name = np.array([self._index[name] for name in sorted(self._names)])
        self._everyone: Sets = np.ones(len(self._names), dtype=np.bool_)
        self._doubted = posterior.odds_unrelated > _UNCONFIRMED
        self._singly: dict[int, _Figures] = {}
        self.eventless = self._seen.eventless

    def _figures(self, sets: Sets, member: int) -> _Figures:
        found = self._forecaster.changes(sets, np.array([member]))
        has_auc = self._seen.outputs == 1 and not self._seen.continuous
        return _Figures(
            found.loss, found.flexible_loss, found.auc_gain if has_auc else None, found.ranking_loss
        )

    def _with_each(self, member: int) -> _Figures:
        if member not in self._singly:
            each = self._forecaster.each
            self._singly[member] = self._figures(each | each[member], member)
        return self._singly[member]

    @cached_property
    def _pairs(self) -> Outlook:
        """Each member's loss, down, with each peer, across."""
        rows = [vars(self._with_each(member).loss).values() for member in range(len(self._names))]
        return Outlook(*map(np.array, zip(*rows, strict=True)))

    def judged(self, pairs: Sequence[PairResult]) -> list[PairResult]:
        """The pairs, with the verdict and the pooling loss of those whose sites are both known here."""
        table, each, seen = self._pairs, self._forecaster.each, self._seen
        unharmed, doubted, drowned = (
            table.chance_below(TOLERATED).tolist(),
            self._doubted.tolist(),
            seen.drowned,
        )
        eventless = [(seen.lack_events(each | own) | self.eventless).tolist() for own in each]
        losses, ends = (_rounded((part + part.swapaxes(0, 1)) / 2) for part in (table.mean, table.interval))

        def judge(pair: PairResult) -> PairResult:
            a, b = self._index[pair.a], self._index[pair.b]
            verdict, advice = by_forecast(
                Side(pair.a, unharmed[a][b], doubted[a][b], drowned[a]),
                Side(pair.b, unharmed[b][a], doubted[b][a], drowned[b]),
                # A continuous label's bins change places when its level shifts, which is no fault of coding.
                swapped=bool(pair.swapped_classes) and not seen.continuous,
                eventless=eventless[a][b],
                excess=pair.excess or 0.0,
            )
            found = {"pooling_loss": losses[a][b], "pooling_loss_interval": tuple(ends[a][b])}
            return pair.replace(verdict=verdict, advice=advice, **found)

        return [judge(pair) if pair.a in self._index and pair.b in self._index else pair for pair in pairs]

    def plan(self, pairs: Sequence[PairResult]) -> tuple[tuple[Coalition, ...], dict[str, Place]]:
        """It heeds the verdicts of these pairs."""
        forecaster, names = self._forecaster, self._names
        apart = self._doubted | self._doubted.T
        barred: dict[Sharing, Sets] = {"model": apart.copy(), "slopes": apart}
        for pair in pairs:
            if pair.verdict in ("personalise", "separate") and {pair.a, pair.b} <= self._index.keys():
                both = [self._index[pair.a], self._index[pair.b]]
                barred["model"][both, both[::-1]] = True
                barred["slopes"][both, both[::-1]] |= pair.verdict == "separate"

        together = forecaster.changes(self._everyone[None], np.arange(len(names))).loss
        beside = zip(names, _rounded(together.mean), _rounded(together.chance_below()), strict=True)
        places = {
            name: Place(
                partners=(),
                together_loss=loss,
                together_chance_of_gain=chance,
                reason=self._why_alone(at, apart),
            )
            for at, (name, loss, chance) in enumerate(beside)
        }
        coalitions = []
        for team in plan.teams(forecaster, ~self._seen.drowned & (not self.eventless), barred):
            members, order = zip(
                *sorted((names[site], at) for at, site in enumerate(team.members)), strict=True
            )
            loss = team.changes.loss
            figures = (loss.mean, loss.interval, loss.chance_below(), team.changes.flexible_loss.mean)
            losses, ends, chances, flexible = (_rounded(each[list(order)]) for each in figures)
            coalitions.append(
                Coalition(
                    members=members,
                    sharing=team.sharing,
                    losses=losses,
                    chances_of_gain=chances,
                    flexible_losses=flexible,
                )
            )
            for at, name in enumerate(members):
                places[name] = places[name].replace(
                    partners=members[:at] + members[at + 1 :],
                    sharing=team.sharing,
                    loss=losses[at],
                    loss_interval=ends[at],
                    chance_of_gain=chances[at],
                    reason=None,
                )
        return tuple(sorted(coalitions, key=lambda each: (-len(each.members), each.members))), places

    def _why_alone(self, site: int, apart: Sets) -> str:
        if self._seen.drowned[site] or self._seen.drowned.sum() >= len(self._names) - 1:
            return "Privacy noise leaves too little to go by."
        if self.eventless:
            return "The study found too few events to learn from."
        if 2 * apart[site].sum() >= len(self._names) - 1:
            return "Its labels do not follow the features as the other sites' do."
        return "No group was found in which it fits and someone is likely to gain."

    def forecast(self, name: str, view: ForecastView, place: Place | None, *, undecided: bool) -> Forecast:
        """`undecided` says that all of the member's verdicts are inconclusive."""
        forecaster, member = self._forecaster, self._index[name]
        each, members, singly = forecaster.each, np.array([member]), self._with_each(member)
        own, drowned = each[member], self._seen.drowned & ~each[member]
        planned = own.copy()
        planned[[self._index[peer] for peer in (place.partners if place else ()) if peer in self._index]] = (
            True
        )
        eligible = (
            (self._posterior.odds_unrelated[member] < _PROVEN)
            & ~drowned
            & (not undecided and not self.eventless)
        )
        best = best_set(forecaster, member, singly.loss, eligible, planned)

        moved = forecaster.changes(best ^ (each & ~own), members).loss.mean
        added = np.where(best, -1, 1) * (moved - moved[member])
        options = self._options(each | own, member, singly, added)
        options = [options[site] for site in self._by_name if site != member]
        if larger := {sites.tobytes(): sites for sites in (self._everyone, best, planned) if sites.sum() > 2}:
            sets = np.array([*larger.values()])
            options += self._options(sets, member, self._figures(sets, member), None)

        if len(self._singly) == len(self._names):
            also = self._gaining[:, member]
        else:
            also = gains(forecaster.changes(each | own, np.arange(len(each))).loss)
        reasons = {
            **dict.fromkeys(self._named(self._doubted[member]), "Its labels seem random or reversed."),
            **dict.fromkeys(self._named(drowned), "Privacy noise drowns its release."),
        }
        return Forecast(
            view=view,
            recommended=self._named(best & ~own),
            mutual=self._named(also & ~own & ~drowned & (not undecided)),
            note=place and _note(place, best & ~own, planned & ~own, view, undecided=undecided),
            unconfirmed=tuple(sorted(reasons)),
            unconfirmed_reasons=reasons or None,
            options=tuple(options),
        )

    @cached_property
    def _gaining(self) -> Sets:
        return gains(self._pairs)

    def _options(self, sets: Sets, member: int, shared: _Figures, added: Floats | None) -> list[Option]:
        outlooks = {
            "loss": shared.loss,
            "flexible_loss": shared.flexible_loss,
            "personalised_loss": self._forecaster.changes(sets, np.array([member]), "slopes").loss,
        }
        if shared.auc_gain:
            outlooks["auc_gain"] = shared.auc_gain
        kinds = np.where(shared.ranking_loss > plan.NEGLIGIBLE_LOSS, "ranking", "calibration").tolist()
        losing = shared.loss.chance_below(plan.NEGLIGIBLE_LOSS) < 1 / 2
        columns: dict[str, list[Any]] = {
            "partners": [self._named(sites) for sites in sets & ~self._forecaster.each[member]],
            "chance_of_gain": _rounded(shared.loss.chance_below()),
            "mismatch": [kind if loses else None for kind, loses in zip(kinds, losing, strict=True)],
            **{field: _rounded(outlook.mean) for field, outlook in outlooks.items()},
            **{f"{field}_interval": _rounded(outlook.interval) for field, outlook in outlooks.items()},
            **({} if added is None else {"added_loss": _rounded(added)}),
        }
        return [Option(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]

    def _named(self, sites: Sets) -> tuple[str, ...]:
        return tuple(sorted(self._names[site] for site in sites.nonzero()[0].tolist()))


def _note(place: Place, best: Sets, planned: Sets, view: ForecastView, *, undecided: bool) -> str | None:
    if (best == planned).all():
        return None
    if undecided:
        return "No verdict on a single partner is decided, so none is recommended outside the plan."
    if place.sharing == "slopes":
        return (
            "In the plan each site keeps its own intercept. This list is for one model that is shared whole."
        )
    if view == "own":
        return "The plan must suit all its members. This list serves only this site, and uses its exact rows."
    return "The plan must suit all its members. This list serves only this site."


def _rounded(figures: Floats) -> list[Any]:
    rounded: list[Any] = (np.round(figures, _DIGITS) + 0.0).tolist()
    return rounded
