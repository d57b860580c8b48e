"""What each member should check in its own data, before it trusts a forecast or trains with anyone."""

from collections import defaultdict
from dataclasses import dataclass

from kinscore.result import PairResult, Result
from kinscore.text import listing

_MOST_COLUMNS = 3


@dataclass(frozen=True)
class Fix:
    sites: tuple[str, ...]
    """One site, or two where nothing shows which of them differs from the norm."""
    text: str


def fixes(result: Result) -> list[Fix]:
    """Labels first, and then columns that may be in another unit or coding."""
    found = [
        Fix(sites, f"the labels seem swapped{_against(sites, pairs)}. Check how the outcome is coded.")
        for sites, pairs in _blamed([pair for pair in result.pairs if pair.swapped_classes])
    ]
    hints: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for pair in result.pairs:
        for difference in (each for each in pair.columns or () if each.hint):
            hints[difference.column][pair.a, pair.b] = difference.hint or ""
    columns: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for column, hint_of in hints.items():
        for sites, pairs in _blamed([pair for pair in result.pairs if (pair.a, pair.b) in hint_of]):
            columns[sites].append(f"{column} ({hint_of[pairs[0].a, pairs[0].b]})")
    return found + [Fix(sites, f"check {listing(named, _MOST_COLUMNS)}.") for sites, named in columns.items()]


def _blamed(pairs: list[PairResult]) -> list[tuple[tuple[str, ...], list[PairResult]]]:
    """A few sites that between them are in all of these pairs, each with its pairs."""
    found: list[tuple[tuple[str, ...], list[PairResult]]] = []
    while pairs:
        pairs_of = defaultdict(list)
        for pair in pairs:
            pairs_of[pair.a].append(pair)
            pairs_of[pair.b].append(pair)
        site, own = max(pairs_of.items(), key=lambda item: len(item[1]))
        found.append(((site,) if len(own) > 1 else (own[0].a, own[0].b), own))
        pairs = [pair for pair in pairs if not any(pair is each for each in own)]
    return found


def _against(sites: tuple[str, ...], pairs: list[PairResult]) -> str:
    others = [name for pair in pairs for name in (pair.a, pair.b) if name not in sites]
    return f" against {listing(others, 3)}" if others else " between them"
