"""The forecast as a reader gets it: a line for each member, or a letter to one."""

from collections.abc import Iterator
from dataclasses import dataclass

from kinscore.report.wording import error_change, error_range
from kinscore.result import Forecast, Option, Result, SiteResult
from kinscore.text import count, listing

_MOST_NAMED = 3
_MOST_OPTIONS = 12
_SLIGHT = 0.005
"""A gain below half a per cent is not called a better model."""
KEY = "The change in error against training alone (90% interval). Below 0 is a gain."


@dataclass(frozen=True)
class Gain:
    """One line of a table of forecasts."""

    member: str
    partners: str
    """In words."""
    option: Option | None
    """None where the member does best alone."""
    everyone: Option | None = None
    remark: str = ""


def forecasts(result: Result) -> dict[str, Forecast]:
    return {site.name: site.forecast for site in result.sites if site.forecast}


def addressee(result: Result) -> SiteResult | None:
    """The member whose version this is, if it has a forecast."""
    return next((site for site in result.sites if site.name == result.member and site.forecast), None)


def gains(result: Result) -> list[Gain]:
    """Each member with its recommended partners. In a member's version, that member with each choice."""
    if (site := addressee(result)) and site.forecast:
        return list(_choices(site.name, site.forecast))
    return [
        Gain(name, _named(forecast.recommended, forecast), _recommended(forecast), _everyone(forecast))
        for name, forecast in forecasts(result).items()
    ]


def model(result: Result) -> str:
    return f'model of "{result.label}"' if result.label else "model"


def headline(result: Result) -> str:
    if (site := addressee(result)) and site.forecast:
        if not site.forecast.recommended:
            return f"{site.name} should train its {model(result)} alone."
        partners = _named(site.forecast.recommended, site.forecast)
        return f"{site.name} should train its {model(result)} with {partners}."
    each = forecasts(result)
    best = {name: option for name, forecast in each.items() if (option := _recommended(forecast))}
    gaining = [
        name for name, option in best.items() if min(option.loss, option.flexible_loss or 0) <= -_SLIGHT
    ]
    if not gaining:
        better = "clearly better" if best else "better"
        return f"This study found no partner that gives any site a {better} {model(result)}."
    if len(gaining) == len(each):
        who = "Both sites" if len(each) == 2 else f"All {len(each)} sites"
    else:
        who = listing(gaining) if len(gaining) <= _MOST_NAMED else f"{len(gaining)} of the {len(each)} sites"
    return f"{who} can expect a better {model(result)} with the right partners."


def coalitions(result: Result) -> Iterator[str]:
    for each in result.coalitions or ():
        everyone = len(each.members) == len(result.sites) > 2
        who = f"all {len(each.members)} sites" if everyone else listing(each.members, 20)
        yield f"One model that {who} share should serve each of them better."


def letter(result: Result) -> list[str]:
    """The paragraphs that follow "Dear ...", or none where this is no member's version."""
    site = addressee(result)
    if site is None or site.forecast is None:
        return []
    forecast = site.forecast
    peers = count(len(_singles(forecast)), "other site")
    paragraphs = [f"This study asked whether training with {peers} would give you a better {model(result)}."]
    if best := _recommended(forecast):
        paragraphs.append(f"We recommend training with {listing(best.partners, 20)}. {_effects(best)}")
    else:
        paragraphs.append("We recommend training alone: we found no partners with whom you would gain.")
    if (everyone := _everyone(forecast)) and everyone is not best and len(everyone.partners) > 1:
        paragraphs.append(f"With all of them, expect {_change(everyone.loss)} from a linear model.")
    for mismatch, sentence in (
        ("calibration", "A model shared with {} would need recalibrating to your own rows."),
        (
            "ranking",
            "A model shared with {} would rank your cases worse, and recalibrating cannot mend that.",
        ),
    ):
        if names := [option.partners[0] for option in _singles(forecast) if option.mismatch == mismatch]:
            paragraphs.append(sentence.format(("any of " if names[1:] else "") + listing(names, 8)))
    if forecast.unconfirmed:
        paragraphs.append(
            f"The study could not confirm that the labels of {listing(forecast.unconfirmed, 8)} follow the "
            "features as yours do, so do not count on the figures for them alone."
        )
    if forecast.view == "shared":
        paragraphs.append(
            "This advice rests on noised statistics alone. Your site's own view, from "
            "`kinscore site result`, also uses your exact data. Where the two differ, follow that one."
        )
    return paragraphs


def auc(option: Option | None) -> str:
    return "" if option is None or option.auc_gain is None else f"{option.auc_gain:+z.3f}"


def _effects(option: Option) -> str:
    words = f"Expect {_change(option.loss)} from a linear model ({error_range(option.loss_interval)})"
    if option.flexible_loss is not None and option.flexible_loss_interval:
        span = error_range(option.flexible_loss_interval)
        words += (
            f", and {_change(option.flexible_loss)} from a flexible one such as gradient boosting ({span})"
        )
    return words + (f". Your AUC should change by about {auc(option)}." if auc(option) else ".")


def _change(loss: float) -> str:
    size = error_change(loss).replace("-", "").replace("+", "")
    return "about the same error" if size == "0.0%" else f"{size} {'less' if loss < 0 else 'more'} error"


def _singles(forecast: Forecast) -> list[Option]:
    """Best first."""
    return sorted((each for each in forecast.options if len(each.partners) == 1), key=lambda each: each.loss)


def _recommended(forecast: Forecast) -> Option | None:
    return forecast.option(forecast.recommended) if forecast.recommended else None


def _everyone(forecast: Forecast) -> Option | None:
    return max(forecast.options, key=lambda option: len(option.partners), default=None)


def _named(partners: tuple[str, ...], forecast: Forecast) -> str:
    others = [option.partners[0] for option in _singles(forecast)]
    left_out = sorted(set(others) - set(partners))
    if not partners:
        return "nobody"
    if len(partners) <= (2 if not left_out else _MOST_NAMED):
        return listing(partners)
    if len(left_out) <= 2:
        return f"all but {listing(left_out)}" if left_out else "all the others"
    return listing([name for name in others if name in partners], 2)


def _choices(name: str, forecast: Forecast) -> Iterator[Gain]:
    best, singles = _recommended(forecast), _singles(forecast)
    if len(singles) > _MOST_OPTIONS:
        singles = singles[: _MOST_OPTIONS - 3] + singles[-3:]
    for option in dict.fromkeys(filter(None, [best, _everyone(forecast), *singles])):
        if option is best:
            remark = "recommended"
        elif option.mismatch:
            remark = {"calibration": "recalibrate", "ranking": "ranks worse"}[option.mismatch]
        else:
            remark = "check labels" if set(option.partners) <= set(forecast.unconfirmed) else ""
        yield Gain(name, _named(option.partners, forecast), option, remark=remark)
