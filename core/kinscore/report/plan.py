"""The consortium's plan in words. A gain is claimed only where it is likely."""

from collections import Counter
from collections.abc import Iterator

from kinscore.report import gains
from kinscore.report.wording import model
from kinscore.result import LIKELY, Coalition, Result
from kinscore.text import count, listing

_MOST_NAMED, _MOST_LISTED, _MOST_COALITIONS = 3, 20, 8
HOW = {"model": "sharing one model", "slopes": "each with its own intercept"}


def headline(result: Result) -> str:
    if any(each.code == "no-events" for each in result.warning_details or ()):
        return f"This study found no events, so it cannot advise on a {model(result)}."
    if (site := gains.addressee(result)) and site.forecast:
        peers, place = gains.everyone(site.forecast).partners, site.place
        if place and place.sharing:
            return f"{site.name} should train its {model(result)} with {gains.named(place.partners, peers)}."
        if not site.forecast.recommended:
            return f"This study found no partner for {site.name}'s {model(result)}."
        partners = gains.named(site.forecast.recommended, peers)
        return f"{site.name} could try training its {model(result)} with {partners}."
    coalitions = result.coalitions or ()
    if not coalitions and any(pair.verdict == "pool" for pair in result.pairs):
        return f"No site is likely to gain by sharing a {model(result)}, though a pool pair would not lose."
    if not coalitions:
        return f"This study found no sites that should train a {model(result)} together."
    if coalitions[1:]:
        plan = f"The sites should train in {len(coalitions)} groups."
    else:
        plan = f"{_who(coalitions[0].members, result)} should train together, {HOW[coalitions[0].sharing]}."
    gaining = [name for each in coalitions for name in _likely(each)]
    if not gaining:
        return f"{plan} A better {model(result)} is possible, but not shown."
    return f"{plan} {_who(gaining, result)} can expect a better {model(result)}."


def findings(result: Result) -> Iterator[tuple[str, str]]:
    """Each with its kind. They say why the verdicts and the plan do not disagree."""
    coalitions = result.coalitions or ()
    for each in coalitions[:_MOST_COALITIONS]:
        kind = "pool" if each.sharing == "model" else "personalise"
        if coalitions[1:] or _MOST_NAMED < len(each.members) < len(result.sites):
            yield kind, f"{listing(each.members, _MOST_LISTED)} train together, {HOW[each.sharing]}."
    home = {name: each for each in coalitions for name in each.members}
    inside = Counter(p.verdict for p in result.pairs if p.a in home and home[p.a] is home.get(p.b))
    if any(each.sharing == "slopes" for each in coalitions):
        why = f" One model for all would harm a side in {count(inside['personalise'], 'pair')}: personalise."
        how = "They share the columns' weights, and each sets its own baseline."
        yield "personalise", how + why * bool(inside["personalise"])
    alone: dict[str, list[str]] = {}
    for site in result.sites:
        if site.place and site.place.reason and not result.member:
            alone.setdefault(site.place.reason, []).append(site.name)
    for reason, names in alone.items():
        yield "separate", f"Alone in the plan: {listing(names, _MOST_LISTED)}. {reason}"
    if outliers := [name for name in result.outliers or () if name in home]:
        yield (
            "outlier",
            f"Unlike most sites, but in the plan with an own intercept: {listing(outliers, _MOST_LISTED)}.",
        )


def _likely(coalition: Coalition) -> list[str]:
    chances = zip(coalition.members, coalition.chances_of_gain or (), strict=False)
    return [name for name, chance in chances if chance >= LIKELY]


def _who(names: tuple[str, ...] | list[str], result: Result) -> str:
    if len(names) == len(result.sites):
        return "Both sites" if len(names) == 2 else f"All {len(names)} sites"
    return listing(names) if len(names) <= _MOST_NAMED else f"{len(names)} of the {len(result.sites)} sites"
