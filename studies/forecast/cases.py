"""Real federations in which some members are cut short, so that the rest of their rows can test them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

from studies.training.cache import seed_of
from studies.training.sites import CLASSES, DATA, LABEL, natural

_OLDER = ("heart", "gusto", "lending", "brca", "weather", "digits")
_NEWER = ("benefits", "covid", "crashes", "flights", "houses", "meps", "salaries", "smoking", "votes")
FEDERATIONS = _NEWER + _OLDER
DRAWS = {100: 1, 200: 2, 1000: 1}
"""How many times each member is cut to each size."""
_FEWEST_TEST_ROWS, _FEWEST_PAIR_TEST_ROWS = 150, 100
_MOST_SITES = 6


@cache
def tables(federation: str) -> dict[str, pl.DataFrame]:
    if federation in _OLDER:
        return {name: site.table for name, site in list(natural(federation).items())[:_MOST_SITES]}
    paths = sorted((DATA / "federations" / federation).glob("*.csv"))
    return {path.stem: pl.read_csv(path, infer_schema_length=None).rename({"y": LABEL}) for path in paths}


def classes(federation: str) -> int:
    """0 stands for a continuous label."""
    return CLASSES.get(federation, 0 if federation in ("houses", "salaries") else 2)


@dataclass(frozen=True)
class Case:
    federation: str
    cuts: tuple[tuple[str, int], ...]
    """The members that are tested, and the rows that each brings. Other sites bring all of theirs."""
    draw: int = 0

    @property
    def name(self) -> str:
        return f"{self.federation}/{'+'.join(f'{site} {rows}' for site, rows in self.cuts)} {self.draw}"

    @property
    def members(self) -> list[str]:
        return [site for site, _ in self.cuts]

    @cached_property
    def rows(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each site's rows for the study and for training, and those held out."""
        rng, cuts, parts = np.random.default_rng(seed_of(self.name)), dict(self.cuts), {}
        for site, table in tables(self.federation).items():
            kept, rest = np.split(rng.permutation(len(table)), [cuts.get(site, len(table))])
            parts[site] = np.sort(kept), rest
        return parts


def one_member_cut() -> Iterator[Case]:
    for rows, draws in DRAWS.items():
        for federation in FEDERATIONS:
            for site, table in tables(federation).items():
                if len(table) >= rows + _FEWEST_TEST_ROWS:
                    yield from (Case(federation, ((site, rows),), draw) for draw in range(draws))


def all_members_cut() -> Iterator[Case]:
    """Both sides of a pair can be tested here. A site too small to be cut is only a partner."""
    for federation in FEDERATIONS:
        sizes = {site: len(table) - _FEWEST_PAIR_TEST_ROWS for site, table in tables(federation).items()}
        sizes = {site: size for site, size in sizes.items() if size >= min(DRAWS)}
        cuts = (tuple((site, min(size, rows)) for site, size in sizes.items()) for rows in (200, 1000))
        yield from (Case(federation, cut) for cut in dict.fromkeys(cuts))


def uncut() -> Iterator[Case]:
    yield from (Case(federation, ()) for federation in FEDERATIONS)
