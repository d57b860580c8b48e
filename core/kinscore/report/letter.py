"""The paragraphs of a member's version that follow "Dear ..."."""

from collections.abc import Iterator

from kinscore.report import gains
from kinscore.report.plan import HOW
from kinscore.report.wording import chance, error_change, error_range, model
from kinscore.result import LIKELY, Forecast, Place, Result
from kinscore.text import count, listing

_MOST_NAMES = 8
_MISMATCHES = {
    "calibration": "A model shared with {} would need recalibrating to your own rows.",
    "ranking": "A model shared with {} would rank your cases worse, and recalibrating cannot mend that.",
}


def letter(result: Result) -> list[str]:
    """None where this is no member's version."""
    site = gains.addressee(result)
    if site is None or site.forecast is None:
        return []
    forecast = site.forecast
    peers = count(len(gains.singles(forecast)), "other site")
    paragraphs = [f"This study asked whether training with {peers} would give you a better {model(result)}."]
    if site.place:
        paragraphs.append(" ".join(_in_plan(site.place, forecast)))
    if site.place is None or forecast.note:
        paragraphs.append(" ".join(_own_list(forecast)))
    if remarks := " ".join(_on_peers(forecast)):
        paragraphs.append(remarks)
    if site.model:
        paragraphs.append(
            "Without any training together, you already have a model from your own rows and your peers' "
            "releases. `kinscore site model` writes it."
        )
    if forecast.view == "shared":
        paragraphs.append(
            "This advice rests on noised statistics alone. `kinscore site result` at your site also uses "
            "your exact data, and shows your own model."
        )
    return paragraphs


def _in_plan(place: Place, forecast: Forecast) -> Iterator[str]:
    if place.sharing is None or place.loss_interval is None:
        yield f"In the consortium's plan you train alone. {place.reason}"
        return
    yield f"In the consortium's plan you train with {listing(place.partners, 20)}, {HOW[place.sharing]}."
    yield _expected(place.loss, place.loss_interval, place.chance_of_gain)
    if forecast.view == "own" and (option := forecast.option(place.partners)):
        own = option.loss if place.sharing == "model" else option.personalised_loss
        if own is not None and error_change(own) != error_change(place.loss):
            yield f"Your exact rows put it at {_change(own)}."
    if place.together_loss is not None and abs(place.together_loss - place.loss) > 0.001:
        yield f"One model for everyone would give you {_change(place.together_loss)}."


def _own_list(forecast: Forecast) -> Iterator[str]:
    if best := gains.recommended(forecast):
        yield f"For one shared model, your own best choice is {listing(best.partners, 20)}."
        yield _expected(best.loss, best.loss_interval, best.chance_of_gain)
    else:
        yield "For one shared model, we found no partners with whom you are likely to gain."
    if forecast.note:
        yield forecast.note


def _on_peers(forecast: Forecast) -> Iterator[str]:
    if forecast.mutual:
        yield f"{listing(forecast.mutual, _MOST_NAMES)} would also gain by training with you."
    for mismatch, sentence in _MISMATCHES.items():
        options = (each for each in gains.singles(forecast) if each.mismatch == mismatch)
        if names := [each.partners[0] for each in options if each.partners[0] not in forecast.unconfirmed]:
            yield sentence.format("any of " * bool(names[1:]) + listing(names, _MOST_NAMES))
    yield from unconfirmed([forecast])


def unconfirmed(forecasts: list[Forecast]) -> Iterator[str]:
    """The sites that most of these members may not be recommended, by reason."""
    doubters: dict[tuple[str, str], int] = {}
    for each in forecasts:
        for name in each.unconfirmed:
            key = (each.unconfirmed_reasons or {}).get(name, "Its labels could not be confirmed."), name
            doubters[key] = doubters.get(key, 0) + 1
    for reason in dict.fromkeys(reason for reason, _ in doubters):
        names = sorted(
            n for (why, n), members in doubters.items() if why == reason and 2 * members >= len(forecasts)
        )
        if names:
            yield f"Unconfirmed, and so never recommended: {listing(names, _MOST_NAMES)}. {reason}"


def _expected(loss: float, interval: tuple[float, float], likelihood: float | None) -> str:
    figures = f"{_change(loss)} from a linear model ({error_range(interval)})"
    if likelihood is None:
        return f"The forecast is {figures}."
    start = "Expect" if likelihood >= LIKELY else "A gain is not shown: the forecast is"
    return f"{start} {figures}, with a chance of {chance(likelihood)} that you gain."


def _change(loss: float) -> str:
    size = error_change(loss).replace("-", "").replace("+", "")
    return "about the same error" if size == "0.0%" else f"{size} {'less' if loss < 0 else 'more'} error"
