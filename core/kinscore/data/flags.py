"""A column of two outcomes: which code says that it happened, and what a blank in it means."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from kinscore.data.encode.left_out import FEWEST_BLANKS
from kinscore.data.schema.spelling import quoted

_OPPOSITES = {
    "1": "0",
    "yes": "no",
    "y": "n",
    "ja": "nein",
    "j": "n",
    "oui": "non",
    "positive": "negative",
    "event": "censored",
    **dict.fromkeys(("dead", "died", "death", "deceased", "expired"), "alive"),
}
_NOT_SEEN = frozenset({*_OPPOSITES.values(), "not", "living", "survived", "none"})
ANSWERS = frozenset({"0", "1", "yes", "no", "y", "n", "ja", "j", "nein", "oui", "non"})
"""Codes that only answer the column's name. What they say of the event depends on that name."""


def sides(codes: Collection[str]) -> tuple[list[str], list[str]]:
    """Of some value keys, those of the event and those of its absence. A doubtful one is in neither."""
    if set(codes) in ({"1", "2"}, {"-1", "1"}):
        # As R's survival package reads 1 and 2.
        return [max(codes, key=int)], [min(codes, key=int)]
    words = {code: set(re.findall(r"[\w.-]+", code)) for code in codes}
    absent = [code for code in codes if words[code] & _NOT_SEEN]
    happened = [code for code in codes if code not in absent and words[code] <= _OPPOSITES.keys()]
    if len(codes) == 2 and len(absent) == 1:
        happened = [code for code in codes if code not in absent]
    return happened, absent


def is_flag(codes: Collection[str]) -> bool:
    return len(codes) == 2 and all(sides(codes))


def opposite(code: str) -> str | None:
    """The usual counterpart of a value key."""
    return _OPPOSITES.get(code) or next((yes for yes, no in _OPPOSITES.items() if no == code), None)


class Blanks(NamedTuple):
    mean_no: bool
    safe: bool
    seen: str

    def question(self, no: str) -> str:
        if self.mean_no:
            way_out = 'If it means "not known", set missing = [""] for the column in the mapping.'
            return f"{self.seen} Does blank mean no? It is taken as {quoted(no)}. {way_out}"
        return (
            f'{self.seen} Does blank mean that nothing happened? Those rows are left out, as missing = [""] '
            'says in a mapping. If blank is a class, name it there, as in values = { "" = "none" }.'
        )


def doubtful_blanks(values: Counter[str], blanks: int) -> Blanks | None:
    """What the blanks among a label's classes seem to mean, unless that is plainly "not known"."""
    if blanks < FEWEST_BLANKS or not values:
        return None
    happened, absent = sides(values)
    yes, no = (sum(values[code] for code in side) for side in (happened, absent))
    seen = f"It is blank in {blanks / (blanks + values.total()):.0%} of the rows"
    if yes == values.total() or (len(values) == 1 and not absent):
        is_mark = bool(yes) or not any(letter.isdigit() for letter in min(values))
        return Blanks(is_mark, is_mark, f"{seen}, and says the same in all others.")
    if len(values) == 1:
        return Blanks(False, False, f"{seen}, and no other row has the event.")
    if yes + no == values.total() and 10 * no < blanks and 4 * no < yes:
        return Blanks(True, False, f"{seen}, and hardly any other row says no.")
    if not absent and blanks > values.total():
        return Blanks(False, True, f"{seen}, and has no value that says no.")
    return None
