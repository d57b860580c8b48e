"""Real federations in which some members are cut short, so that the rest of their rows can test them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from kinscore.api.reading import read_sites
from kinscore.study import local
from studies import real_sites
from studies.real_sites import DATA, Held, held
from studies.training.cache import cached, seed_of

_INSTITUTIONS = "icu malaria_children sba_banks stroke stroke_hospitals stroke_survival warfarin"
FEDERATIONS = (*real_sites.FEDERATIONS, *(f"institutions/{name}" for name in _INSTITUTIONS.split()))
UNSEEN = ("gusto", "lending", "heart", "brca", "weather")
"""No constant is fitted on these."""
DRAWS = {100: 1, 200: 3, 1000: 1}
"""How many times each member is cut to each size."""
_FEWEST_TEST_ROWS, _MOST_MEMBERS, _HORIZON = 100, 4, 150


def family(federation: str) -> str:
    """The three stroke folders share patients, so they are left out together."""
    return "stroke" if "stroke" in federation else federation


def _read(federation: str) -> dict[str, Held]:
    if federation in UNSEEN:
        return dict(list(real_sites.sites(federation).items())[:6])
    timed = ("time", _HORIZON) if federation.endswith("survival") else (None, None)
    paths = sorted((DATA / federation).glob("*.csv"))
    datasets = read_sites(paths, "y", None, None, (), False, *timed)[1]
    # The rows that stand for a site at the horizon are two plain classes, which scikit-learn can be given.
    known = (held(local.with_known_classes(dataset, local.OPEN)) for dataset in datasets)
    return {site.name: replace(site, layout=replace(site.layout, horizon=None)) for site in known}


@cache
def sites(federation: str) -> dict[str, Held]:
    return cached("forecast-sites", federation, lambda: _read(federation))


@dataclass(frozen=True)
class Case:
    federation: str
    cuts: tuple[tuple[str, int], ...]
    """The members that are tested, and the rows that each brings. Other sites bring all of theirs."""
    draw: int = 0

    @cached_property
    def name(self) -> str:
        cuts = self.cuts if len(self.cuts) < 2 else [("all", max(rows for _, rows in self.cuts))]
        return f"{self.federation}/{''.join(f'{site} {rows} ' for site, rows in cuts)}{self.draw}"

    @property
    def members(self) -> list[str]:
        return [site for site, _ in self.cuts]

    @cached_property
    def rows(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each site's rows for the study and for training, and those held out."""
        rng, cuts, parts = np.random.default_rng(seed_of(self.name)), dict(self.cuts), {}
        for name, site in sites(self.federation).items():
            kept, rest = np.split(rng.permutation(site.rows), [cuts.get(name, site.rows)])
            parts[name] = np.sort(kept), rest
        return parts

    @property
    def is_boosted(self) -> bool:
        """Boosting is slow, so it is trained for some cases only."""
        return self.draw == 0 and self.cuts[0][1] == 200

    def options(self, member: str) -> list[tuple[str, ...]]:
        """Those that are judged: up to five single partners, and all of them."""
        peers = tuple(site for site in self.rows if site != member)
        return [*((peer,) for peer in peers[:5]), peers]

    def training(self, site: str) -> Held:
        return sites(self.federation)[site].part(self.rows[site][0])

    def test(self, site: str) -> Held:
        return sites(self.federation)[site].part(self.rows[site][1])


def one_member_cut(rows: int, federations: Sequence[str] = FEDERATIONS) -> Iterator[Case]:
    """Each federation's largest sites, one at a time."""
    for federation in federations:
        for site in sorted(sites(federation).values(), key=lambda site: -site.rows)[:_MOST_MEMBERS]:
            if site.rows >= rows + _FEWEST_TEST_ROWS:
                yield from (Case(federation, ((site.name, rows),), draw) for draw in range(DRAWS[rows]))


def all_members_cut(rows: int, draws: int = 1) -> Iterator[Case]:
    """Both sides of a pair can be tested here. A site too small to be cut is only a partner."""
    for federation in FEDERATIONS:
        cuts = [(name, rows) for name, s in sites(federation).items() if s.rows >= rows + _FEWEST_TEST_ROWS]
        if len(cuts) > 1:
            yield from (Case(federation, tuple(cuts), draw) for draw in range(draws))


def at_most(rows: int) -> Iterator[Case]:
    for federation in FEDERATIONS:
        yield Case(federation, tuple((name, min(s.rows, rows)) for name, s in sites(federation).items()), -1)
