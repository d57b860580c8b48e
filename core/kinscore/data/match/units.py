"""The units that a column may be in, and the conversions between them."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise, permutations, product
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
    "nautical_mile": "nmi",
    "acre": "acre",
    "m^2": "m2 m² sqm",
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
    "dimensionless": "fraction frac proportion",
    "thousand": "k thousand 000 1000",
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
    "temperature dew": "degC degF kelvin",
    "bp": "mmHg kPa",
    "pressure": "mmHg kPa hPa inHg",
    "area": "m^2 ft^2 acre",
    "speed wind": "km/hour mile/hour m/s",
    "distance": "km mile m nautical_mile",
    "visibility": "km mile m",
    "precipitation": "mm inch",
    "stay": "day hour",
    "time wait delay": "hour minute day",
    "term": "year month week day",
    "length width depth circumference diameter altitude": "m ft cm inch mm",
    "cholesterol": "mg/dL mmol/L",
    "glucose": "mg/dL mmol/L",
    "creatinine": "mg/dL umol/L",
    "haemoglobin": "g/dL g/L mmol/L",
}
"""Words in a name, and the units of such a measurement. The first is the most usual."""
_MONEY = frozenset({"income", "salary", "amount", "balance", "price", "cost", "fee", "loan", "usd", "eur"})
_SHOWN = {"degC": "Celsius (°C)", "degF": "Fahrenheit (°F)", "dimensionless": "ones", "thousand": "thousands"}
_GRAMS_PER_MOLE = {"cholesterol": 386.65, "glucose": 180.16, "creatinine": 113.12, "haemoglobin": 16_114.5}


class Conversion(NamedTuple):
    scale: float = 1.0
    offset: float = 0.0
    text: str = ""


AS_IT_IS = Conversion()
_OF_ITS_KIND, _RARE, _ANY = 0.2, 0.03, 0.003
"""How likely a conversion is, beside none: to or from the most usual unit of the measurement, between two
others of its units, and between any common pair of units."""
_POWERS_OF_TEN = {1: 0.02, 2: 0.02, 3: 0.05, 6: 0.05}
"""How likely each is."""
_COMMON_PAIRS = (
    "year month, year week, year day, week day, day hour, hour minute, kg lb, inch cm, inch mm, mile km, "
    "m ft, m^2 ft^2, degC degF, inHg hPa"
)
_HEAVIEST_MEAN_KG = 120


def split_unit(name: str) -> tuple[names.Words, str | None]:
    """A name's words without the unit that ends it, and that unit: `Weight (lbs)`, `age_in_months`."""
    bracketed = re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]\s*", name)
    if bracketed and (unit := named_unit(bracketed[2])):
        return names.words(bracketed[1]), unit
    words = names.words(name)
    for length in (2, 1):
        ending = "".join(words[-length:])
        # After a number it belongs to that number: `visits_12m`.
        is_free = len(words) > length and not words[-length - 1].isdigit()
        unit = named_unit(ending) if is_free and ending not in _ALSO_WORDS else None
        if unit and (not _is_letter(ending) or _suits(unit, words[:-length])):
            return words[:-length], unit
    # Such as `years_in_job`.
    free = (word for before, word in pairwise(("", *words)) if not before.isdigit())
    return words, next((word[:-1] for word in free if word.endswith("s") and word[:-1] in _PERIODS), None)


def _is_letter(ending: str) -> bool:
    return len(ending) == 1 or ending == "in"


def _suits(unit: str, name: names.Words) -> bool:
    """A letter is a unit only after a measurement that has it: in `temp_c`, but not in `LDL_C`."""
    about = names.in_common_words(name)
    if unit == "thousand":
        return not _MONEY.isdisjoint(about + name)
    return unit in _USUAL.get(_subject(about), "").split()


def shown(unit: str) -> str:
    return _SHOWN.get(unit, unit)


def preferred(name: str, words: Sequence[str]) -> str:
    """Of the units that a column has, the one that its name states, or else the most usual."""
    order = [split_unit(name)[1], *_usual(name), *_SPELLINGS]
    return min(words, key=lambda word: order.index(unit) if (unit := named_unit(word)) else len(order))


def between(source: str, target: str, name: str) -> Conversion | None:
    """For the column of this name. Each unit is one of this module's, or a spelling of one."""
    own, wanted = (unit if unit in _SPELLINGS else named_unit(unit) for unit in (source, target))
    return stated_conversion(own, wanted, _about(name))


def pairs_for(name: str) -> list[tuple[str, str]]:
    """The units that such a column might mix, in either order."""
    if usual := _usual(name):
        return list(permutations(usual, 2))
    return [("degC", "degF"), ("dimensionless", "percent"), ("thousand", "dimensionless")]


def is_known_measurement(name: str) -> bool:
    """Whether it is one of the body, whose real values never fall into two groups far apart."""
    return _subject(_about(name)) in ("weight", "height", "temperature dew", "bp", *_GRAMS_PER_MOLE)


def _about(name: str) -> names.Words:
    return names.in_common_words(split_unit(name)[0])


def _usual(name: str) -> list[str]:
    return _USUAL.get(_subject(_about(name)), "").split()


def named_unit(text: str) -> str | None:
    return _UNITS.get(unit_key(text))


def stated_conversion(own: str | None, wanted: str | None, name: names.Words) -> Conversion | None:
    return _convert(own, wanted, _GRAMS_PER_MOLE.get(_subject(name))) if own and wanted else None


def likely_conversions(
    own: str | None, wanted: str | None, name: names.Words, mean: float
) -> dict[Conversion, float]:
    """From the site's unit to the schema's. The likeliest have the value 1."""
    subject, stated = _subject(name), own or wanted
    usual, mass = _USUAL.get(subject, "").split(), _GRAMS_PER_MOLE.get(subject)
    common = [pair.split()[::step] for pair in _COMMON_PAIRS.split(", ") for step in (1, -1)]
    # A measurement that is known has its own units, so any other factor is less likely.
    found = [(_convert(source, target, None), _ANY * (_RARE if subject else 1)) for source, target in common]
    found += [
        (Conversion(factor, 0, f"by {factor:g}"), _ANY if subject else prior)
        for power, prior in _POWERS_OF_TEN.items()
        for factor in (10.0**power, 10.0**-power)
    ]
    if agreed := stated_conversion(own, wanted, name):
        # A name may have outlived its unit.
        return {option: _ANY * _RARE for option, _ in found if option and option[:2] != agreed[:2]} | {
            agreed: 1.0
        }
    if stated:
        if not any(_convert(stated, unit, mass) for unit in usual):
            usual = [target for source, target in common if source == stated] + ["dimensionless", "percent"]
        others = dict.fromkeys(_SPELLINGS, _RARE * (_ANY if subject else 1)) | dict.fromkeys(usual, 1.0)
        found = [(option, prior * _RARE) for option, prior in found]
        found += [(_convert(own or unit, wanted or unit, mass), prior) for unit, prior in others.items()]
    else:
        for pair in product(usual, usual):
            found.append((_convert(*pair, mass), _OF_ITS_KIND if usual[0] in pair else _RARE))
    # Loose bounds hold pounds as well as kilograms, and no check would tell afterwards.
    is_in_pounds = subject == "weight" and not stated and mean > _HEAVIEST_MEAN_KG
    found = [(AS_IT_IS, _RARE if is_in_pounds else 1.0)] + [each for each in found if each[0] != AS_IT_IS]
    likeliest = {
        option[:2]: (option, prior) for option, prior in sorted(found, key=lambda each: each[1]) if option
    }
    return dict(likeliest.values())


@lru_cache(maxsize=4096)
def _subject(name: names.Words) -> str:
    about = (each for each in _USUAL if any(_is_about(*pair) for pair in product(name, each.split())))
    return next(about, "")


def _is_about(word: str, subject: str) -> bool:
    is_alike = names.word_similarity(word, subject) > 0.85 and len(word) >= min(len(subject), 4)
    return is_alike or (subject == "bp" and word.endswith("bp"))


@cache
def _registry() -> "pint.UnitRegistry[Any]":
    import pint

    registry: pint.UnitRegistry[Any] = pint.UnitRegistry()
    registry.define("thousand = 1000")
    return registry


@cache
def _convert(source: str, target: str, grams_per_mole: float | None) -> Conversion | None:
    import pint

    if source == target:
        return AS_IT_IS
    quantity = _registry().Quantity
    options = {"mw": quantity(grams_per_mole, "g/mol")} if grams_per_mole else {}
    try:
        zero, one = (
            quantity(at, source).to(target, *["chemistry"][: len(options)], **options) for at in (0, 1)
        )
    except (pint.PintError, ZeroDivisionError):
        # The context of chemistry also has conversions that invert a number.
        return None
    scale, offset = (float(f"{value:.9g}") for value in (one.magnitude - zero.magnitude, zero.magnitude))
    return Conversion(scale, offset, f"from {shown(source)} to {shown(target)}")
