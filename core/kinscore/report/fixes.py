"""What each member should check in its own data, before it trusts a forecast or trains with anyone."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from kinscore.advice.groups import pairs_by_site
from kinscore.result import PairResult, Result
from kinscore.text import listing

_MOST_COLUMNS = 2


@dataclass(frozen=True)
class Fix:
    sites: tuple[str, ...]
    """One site, or two where nothing shows which of them differs from the norm."""
    text: str


def fixes(result: Result) -> list[Fix]:
    """Labels first, and then columns that may be in another unit or coding."""
    found = []
    for sites, pairs in _blamed([pair for pair in result.pairs if pair.swapped_classes]):
        others = [name for pair in pairs for name in (pair.a, pair.b) if name not in sites]
        against = f"against {listing(others, 3)}" if others else "between them"
        found.append(Fix(sites, f"the labels seem swapped {against}. Check how the outcome is coded."))

    hinted: dict[str, list[PairResult]] = defaultdict(list)
    for pair in result.pairs:
        for difference in pair.columns or ():
            if difference.hint:
                hinted[difference.column].append(pair)
    peers = {name: len(pairs) for name, pairs in pairs_by_site(result).items()}
    columns: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for column, concerned in hinted.items():
        for sites, pairs in _blamed(concerned):
            # A wrong unit or code sets a site apart from most of its peers. A real difference need not.
            if 2 * len(pairs) > min(peers[name] for name in sites):
                hint = next(each.hint for each in pairs[0].columns or () if each.column == column)
                columns[sites].append(f"{column} ({hint})")
    return found + [Fix(sites, f"check {listing(named, _MOST_COLUMNS)}.") for sites, named in columns.items()]


def _blamed(pairs: list[PairResult]) -> list[tuple[tuple[str, ...], list[PairResult]]]:
    """A few sites that between them are in all of these pairs, each with its pairs."""
    found: list[tuple[tuple[str, ...], list[PairResult]]] = []
    while pairs:
        ((site, _),) = Counter(name for pair in pairs for name in (pair.a, pair.b)).most_common(1)
        own = [pair for pair in pairs if site in (pair.a, pair.b)]
        pairs = [pair for pair in pairs if site not in (pair.a, pair.b)]
        found.append(((site,) if len(own) > 1 else (own[0].a, own[0].b), own))
    return found
