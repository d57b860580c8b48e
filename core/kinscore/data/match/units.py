"""The units that a column may be in, and the conversions between them."""

import re
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from kinscore.data.match import names
from kinscore.data.schema.spelling import unit_key

if TYPE_CHECKING:
    import pint

_SPELLINGS = {
    "kg": "kg kilo kilogram",
    "lb": "lb pound",
    "g": "g gram",
    "cm": "cm",
    "mm": "mm",
    "m": "m metre meter",
    "inch": "in inch inche",
    "ft": "ft feet",
    "km": "km",
    "mile": "mi mile",
    "m^2": "m2 sqm",
    "ft^2": "ft2 sqft sf",
    "year": "y yr year",
    "month": "mo mth month",
    "week": "wk week",
    "day": "d day",
    "hour": "h hr hour",
    "minute": "min minute",
    "second": "s sec second",
    "degC": "c °c degc celsiu",
    "degF": "f °f degf fahrenheit",
    "kelvin": "kelvin",
    "mmHg": "mmhg",
    "kPa": "kpa",
    "hPa": "hpa mbar",
    "inHg": "inhg",
    "km/hour": "kmh kph km/h",
    "mile/hour": "mph",
    "m/s": "m/s mp",
    "knot": "kt knot",
    "percent": "% pct percent",
    "dimensionless": "fraction frac",
    "mg/dL": "mg/dl mgdl",
    "g/dL": "g/dl gdl",
    "g/L": "g/l gl",
    "mg/L": "mg/l mgl",
    "mmol/L": "mmol/l mmoll mmol",
    "umol/L": "umol/l umoll umol",
    "bpm": "bpm",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_PERIODS = frozenset({"year", "month", "week", "day", "hour"})
_ALSO_WORDS = _PERIODS | {"y", "d", "h", "s", "min", "mi", "hr"}
"""At the end of a name these are units only in brackets: `temp_min` and `birth_year` state none."""
_USUAL = {
    "weight": "kg lb g",
    "height": "cm m inch",
    "age": "year month day",
    "temperature": "degC degF kelvin",
    "bp": "mmHg kPa",
    "pressure": "mmHg kPa hPa inHg",
    "distance": "km mile m",
    "area": "m^2 ft^2",
    "speed": "km/hour mile/hour m/s",
    "wind": "km/hour mile/hour m/s",
    "precipitation": "mm inch",
    "stay": "day hour",
    "cholesterol": "mg/dL mmol/L",
    "glucose": "mg/dL mmol/L",
    "creatinine": "mg/dL umol/L",
    "haemoglobin": "g/dL g/L mmol/L",
}
_GRAMS_PER_MOLE = {"cholesterol": 386.65, "glucose": 180.16, "creatinine": 113.12, "haemoglobin": 16_114.5}


class Conversion(NamedTuple):
    scale: float = 1.0
    offset: float = 0.0
    text: str = ""


POWERS_OF_TEN = [Conversion(10.0**power, 0, f"by {10.0**power:g}") for power in (1, -1, 2, -2, 3, -3, 6, -6)]
_COMMON_PAIRS = (
    "year month, year day, week day, day hour, hour minute, "
    "kg lb, inch cm, mile km, m ft, m^2 ft^2, degC degF"
)


def common_conversions() -> list[Conversion]:
    """For a column that could be in any unit."""
    pairs = [pair.split()[::step] for pair in _COMMON_PAIRS.split(", ") for step in (1, -1)]
    return [conversion for source, target in pairs if (conversion := _convert(source, target, None))]


def split_unit(name: str) -> tuple[names.Words, str | None]:
    """A name's words without the unit that ends it, and that unit: `Weight (lbs)`, `age_in_months`."""
    bracketed = re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]\s*", name)
    if bracketed and (unit := named_unit(bracketed[2])):
        return names.words(bracketed[1]), unit
    words = names.words(name)
    for length in (2, 1):
        ending = "".join(words[-length:])
        if len(words) > length and ending not in _ALSO_WORDS and (unit := named_unit(ending)):
            return words[:-length], unit
    # Such as `years_in_job`.
    return words, next((word[:-1] for word in words if word.endswith("s") and word[:-1] in _PERIODS), None)


def named_unit(text: str) -> str | None:
    return _UNITS.get(unit_key(text))


def conversions(own: str | None, wanted: str | None, name: names.Words) -> list[Conversion]:
    """From the site's unit to the schema's. Where one is not known, from or to each that is likely."""
    subject = next((each for each in _USUAL if any(_is_about(word, each) for word in name)), None)
    usual = _USUAL[subject].split() if subject else []
    mass = _GRAMS_PER_MOLE.get(subject or "")
    if (stated := own or wanted) and not any(_convert(stated, unit, mass) for unit in usual):
        usual = list(_SPELLINGS)
    if not usual:
        return []
    found: dict[tuple[float, float], Conversion] = {}
    for source, target in product([own] if own else [*usual, wanted], [wanted] if wanted else [*usual, own]):
        # With nothing stated, one side at least is taken to have the most usual unit.
        is_likely = stated or source == target or usual[0] in (source, target)
        if source and target and is_likely and (conversion := _convert(source, target, mass)):
            found.setdefault(conversion[:2], conversion)
    return list(found.values())


def _is_about(word: str, subject: str) -> bool:
    return names.word_similarity(word, subject) > 0.85 or (subject == "bp" and word.endswith("bp"))


@cache
def _registry() -> "pint.UnitRegistry[Any]":
    import pint

    return pint.UnitRegistry()


@cache
def _convert(source: str, target: str, grams_per_mole: float | None) -> Conversion | None:
    import pint

    if source == target:
        return Conversion()
    quantity = _registry().Quantity
    options = {"mw": quantity(grams_per_mole, "g/mol")} if grams_per_mole else {}
    try:
        zero, one = (
            quantity(at, source).to(target, *["chemistry"][: len(options)], **options) for at in (0, 1)
        )
    except pint.PintError:
        return None
    scale, offset = (float(f"{value:.9g}") for value in (one.magnitude - zero.magnitude, zero.magnitude))
    return Conversion(scale, offset, f"from {source} to {target}")
