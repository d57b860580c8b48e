"""Forecasts as lines of a table: each member under the plan or with its own list, or one's options."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from kinscore.result import Forecast, Option, Result, SiteResult
from kinscore.text import listing

_MOST_NAMED = 3
_MOST_OPTIONS = 12
KEY = "Error is the change against training alone, with its 90% interval: below 0 is a gain."


@dataclass(frozen=True)
class Gain:
    member: str
    partners: str
    """In words."""
    loss: float | None = None
    """None where the member trains alone."""
    interval: tuple[float, float] | None = None
    chance: float | None = None
    together: float | None = None
    """The loss if everyone shared one model."""
    option: Option | None = None
    remark: str = ""


def forecasts(result: Result) -> dict[str, Forecast]:
    return {site.name: site.forecast for site in result.sites if site.forecast}


def addressee(result: Result) -> SiteResult | None:
    """The member whose version this is, if it has a forecast."""
    return next((site for site in result.sites if site.name == result.member and site.forecast), None)


def leading(result: Result) -> list[Gain]:
    """The table that comes first. A result that an older release stored has no plan."""
    if (site := addressee(result)) and site.forecast:
        return list(_choices(site.name, site.forecast))
    return planned(result) or listed(result)


def planned(result: Result) -> list[Gain]:
    names = [site.name for site in result.sites if site.place]
    return [
        Gain(
            site.name,
            named(place.partners, set(names) - {site.name}),
            place.loss if place.partners else None,
            place.loss_interval,
            place.chance_of_gain,
            place.together_loss,
        )
        for site in result.sites
        if (place := site.place)
    ]


def listed(result: Result) -> list[Gain]:
    """Each member with its recommended partners."""
    return [_of(name, recommended(each), each) for name, each in forecasts(result).items()]


def named(partners: Sequence[str], peers: Collection[str]) -> str:
    left_out = sorted(set(peers) - set(partners))
    if not partners:
        return "nobody"
    if len(partners) <= (_MOST_NAMED if left_out else 2):
        return listing(partners)
    if len(left_out) <= 2:
        return f"all but {listing(left_out)}" if left_out else "all the others"
    return listing(partners, 2)


def singles(forecast: Forecast) -> list[Option]:
    """Best first."""
    return sorted((each for each in forecast.options if len(each.partners) == 1), key=lambda each: each.loss)


def recommended(forecast: Forecast) -> Option | None:
    return forecast.option(forecast.recommended) if forecast.recommended else None


def everyone(forecast: Forecast) -> Option:
    return max(forecast.options, key=lambda option: len(option.partners))


def auc(option: Option | None) -> str:
    return "" if option is None or option.auc_gain is None else f"{option.auc_gain:+z.3f}"


def _of(name: str, option: Option | None, forecast: Forecast, remark: str = "") -> Gain:
    if option is None:
        return Gain(name, "nobody")
    partners = named(option.partners, everyone(forecast).partners)
    return Gain(
        name, partners, option.loss, option.loss_interval, option.chance_of_gain, None, option, remark
    )


def _choices(name: str, forecast: Forecast) -> Iterator[Gain]:
    best, each = recommended(forecast), singles(forecast)
    if len(each) > _MOST_OPTIONS:
        each = each[: _MOST_OPTIONS - 3] + each[-3:]
    for option in dict.fromkeys(filter(None, [best, everyone(forecast), *each])):
        if option is best:
            remark = "recommended"
        elif set(option.partners) <= set(forecast.unconfirmed):
            remark = "unconfirmed"
        elif option.mismatch:
            remark = {"calibration": "recalibrate", "ranking": "ranks worse"}[option.mismatch]
        else:
            remark = (
                "gains too"
                if len(option.partners) == 1 and option.partners[0] in (forecast.mutual or ())
                else ""
            )
        yield _of(name, option, forecast, remark)
