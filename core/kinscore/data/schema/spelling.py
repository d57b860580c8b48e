"""When two spellings mean one name, one category, or no value at all."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal

BLANKS = frozenset(
    {"", "na", "n/a", "n.a", "n.a.", "nan", "nat", "null", "?", ".", "#n/a", "#null!", "<na>", "\\n"}
)
"""Keys that stand for a missing value in any column."""
BLANK_NUMBERS = BLANKS | {"none", "nil", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "missing", "unknown"}
"""The added words can be real categories, but never numbers."""

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\u200b\ufeff]")
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|\d+,\d\d?)(e[-+]?\d{1,3})?", re.ASCII)
_TRUTH = {"true": "1", "false": "0"}
_EXACT = Context(prec=100)


def tidy(text: str) -> str:
    """The text without stray spaces, invisible characters or typographic variants."""
    if not (text.isascii() and text.isprintable()):
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.split())


def value_key(text: str) -> str:
    """The same for all spellings of one category: `Male` and `male `; `1`, `1.0` and `TRUE`."""
    key = tidy(text).casefold()
    if _NUMERAL.fullmatch(key):
        number = Decimal(key.replace(",", "."))
        return format(number.normalize(_EXACT), "f") if number else "0"
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key
    return _TRUTH.get(key, key)


def display(text: str) -> str:
    """The spelling of a category that a schema shows."""
    text = tidy(text)
    return value_key(text) if _NUMERAL.fullmatch(text.casefold()) else text


def in_order(keys: Iterable[str]) -> list[str]:
    """Value keys, numbers first and by size."""
    return sorted(keys, key=lambda key: (float(key) if _NUMERAL.fullmatch(key) else math.inf, key))


def name_key(name: str) -> str:
    """The same for all spellings of one column name: `High Temp`, `high_temp` and `high.temp`."""
    return re.sub(r"[ _.]+|(?<=\w)-(?=\w)", "", tidy(name).casefold().removeprefix("# "))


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
