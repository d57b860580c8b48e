"""Names and numbers as a person reads them."""

import unicodedata
from collections.abc import Sequence

# Persian, the Indic scripts and emoji need the two joiners, and neither can move or reorder text.
_JOINERS = "\u200c\u200d"
_INVISIBLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def plain(text: str) -> str:
    """Spell out the characters that could steer a terminal, break a line or reverse the text after them."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode("ascii")
        if unicodedata.category(character) in _INVISIBLE and character not in _JOINERS
        else character
        for character in text
    )


def number(value: float, digits: int = 3) -> str:
    """A score or a distance. Other methods' distances have no upper bound."""
    if abs(value) >= 1e5:
        return f"{value:.2e}"
    if abs(value) >= 100:
        return f"{value:.0f}"
    return f"{value:z.{digits}f}"


def percent(share: float) -> str:
    """A rare class keeps a decimal, so that it does not read as absent."""
    return f"{share:z.1%}" if share < 0.1 or share > 0.99 else f"{share:.0%}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")


def listing(names: Sequence[str], most: int | None = None) -> str:
    """`A, B and C`, or past `most` names `A, B and 7 others`."""
    shown = list(names)
    if most is not None and len(shown) > most + 1:
        shown[most:] = [f"{len(names) - most} others"]
    return " and ".join([", ".join(shown[:-1]), shown[-1]]) if len(shown) > 1 else "".join(shown)
