"""When two spellings mean one name, one category, or no value at all."""

import difflib
import math
import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from functools import lru_cache
from typing import Generic, TypeVar

BLANKS = frozenset(
    {"", "na", "n/a", "n.a", "n.a.", "nan", "nat", "null", "?", ".", "#n/a", "#null!", "<na>", "\\n"}
    | {f".{letter}" for letter in string.ascii_lowercase + "_"}
)
"""Keys that stand for a missing value in any column. Stata and SAS write theirs as `.a` to `.z`."""
BLANK_NUMBERS = BLANKS | {"none", "nil", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "missing", "unknown"}
"""The added words can be real categories, but never numbers."""

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\u200b\ufeff]")
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,\d\d?)(e[-+]?\d{1,3})?", re.ASCII)
_TRUTH = {"true": "1", "false": "0"}
_PADDED = re.compile(r"(0\d+(?:\.\d*[1-9])?)(?:\.0)?|(\d+\.\d+0)", re.ASCII)
_EXACT = Context(prec=100)
_Meaning = TypeVar("_Meaning")


def tidy(text: str) -> str:
    """The text without stray spaces, invisible characters or typographic variants."""
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.split())


@lru_cache(maxsize=8192)
def value_key(text: str) -> str:
    """The same for all spellings of one category: `Male` and `male `; `1`, `1.0` and `TRUE`."""
    key = tidy(text).casefold()
    if _NUMERAL.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        return format(number.normalize(_EXACT), "f") if number else "0"
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key
    return _TRUTH.get(key, key)


def code_key(text: str) -> str:
    """As `value_key`, but `042` and `250.10` keep the zeros that may tell them from other codes."""
    key = value_key(text)
    if key == text or not is_numeral(key):
        return key
    match = _PADDED.fullmatch(tidy(text).replace(",", "."))
    return match[1] or match[2] if match else key


def is_numeral(key: str) -> bool:
    return bool(_NUMERAL.fullmatch(key))


class Codebook(Generic[_Meaning]):
    """What listed codes mean. A cell's zeros count only where they choose between two listed codes."""

    def __init__(self, entries: Iterable[tuple[str, _Meaning]]) -> None:
        """A later entry replaces an earlier one."""
        self._exact = {code_key(code): meaning for code, meaning in entries}
        self._loose: dict[str, _Meaning | None] = {}
        for code, meaning in self._exact.items():
            first = self._loose.setdefault(value_key(code), meaning)
            if first is not meaning and first != meaning:
                self._loose[value_key(code)] = None

    def lists(self, text: str) -> bool:
        """Whether the code is listed with these very zeros."""
        return code_key(text) in self._exact

    def get(self, text: str, default: _Meaning) -> _Meaning:
        meaning = self._exact.get(code_key(text), self._loose.get(value_key(text)))
        return default if meaning is None else meaning


def display(text: str) -> str:
    """The spelling of a category that a schema shows."""
    text = tidy(text)
    return value_key(text) if _NUMERAL.fullmatch(text.casefold()) else text


def in_order(keys: Iterable[str]) -> list[str]:
    """Value keys, numbers first and by size."""
    return sorted(keys, key=lambda key: (float(key) if _NUMERAL.fullmatch(key) else math.inf, key))


@lru_cache(maxsize=8192)
def name_key(name: str) -> str:
    """The same for all spellings of one column name: `High Temp`, `high_temp` and `high.temp`."""
    return re.sub(r"[ _.]+|(?<=\w)-(?=\w)", "", tidy(name).casefold().removeprefix("# "))


@lru_cache(maxsize=256)
def words_of(name: str) -> str:
    """A name's words in lower case: `patient id` for `PatientID` and `patient_id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def unit_key(unit: str) -> str:
    """The same for all spellings of one unit: `mm Hg` and `mmHg`; `year` and `years`."""
    key = tidy(unit).casefold().replace(" ", "").replace("\N{GREEK SMALL LETTER MU}", "u").removesuffix(".")
    return key.removesuffix("s") if len(key) > 2 and key.isalpha() else key


def find(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` stands among `names`: to the letter if it does, else in any spelling."""
    exact = [index for index, other in enumerate(names) if other == name]
    key = name_key(name)
    return exact or [index for index, other in enumerate(names) if name_key(other) == key]


def suggestion(name: str, names: Iterable[str]) -> str:
    """A sentence that offers the nearest of `names`, or lists them."""
    by_key = {name_key(other): other for other in names if other}
    nearest = difflib.get_close_matches(name_key(name), by_key, n=1)
    return (
        f'Did you mean "{by_key[nearest[0]]}"?' if nearest else f"There are: {listed(by_key.values(), 30)}."
    )


def listed(texts: Iterable[str], most: int = 6) -> str:
    """The first few texts in quotes, for a message."""
    texts = list(texts)
    shown = ", ".join(quoted(text) for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most} more"


def quoted(text: str) -> str:
    """A cell or a name, short and with nothing in it that a terminal would act on."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text[:61])
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
