"""From the verdicts on pairs to an answer for the whole study: groups, ranked partners and outliers."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kinscore.result import PairResult, Result, Verdict

# An inconclusive pair may be nearly `pool` or nearly `separate`, so its figures place it.
_PREFERENCE: dict[Verdict | None, int] = {
    "pool": 0,
    "personalise": 1,
    "inconclusive": 1,
    None: 1,
    "separate": 2,
}

PairsOf = Mapping[str, Mapping[str, PairResult]]


def conclude(result: Result) -> Result:
    """Fill in groups, outliers and each site's partners. The order of sites and pairs changes nothing."""
    pairs_of = pairs_by_site(result)
    sites = tuple(site.replace(partners=rank_partners(pairs_of[site.name])) for site in result.sites)
    judged = any(pair.verdict for pair in result.pairs)
    return result.replace(
        sites=sites,
        groups=_groups(pairs_of) if judged else None,
        outliers=_outliers(pairs_of) if judged else None,
    )


def pairs_by_site(result: Result) -> dict[str, dict[str, PairResult]]:
    """Each site's finished pairs, by the name of its peer."""
    pairs_of: dict[str, dict[str, PairResult]] = {site.name: {} for site in result.sites}
    for pair in result.pairs:
        pairs_of[pair.a][pair.b] = pairs_of[pair.b][pair.a] = pair
    return pairs_of


def gap(pair: PairResult) -> float:
    """How unlike a pair is."""
    if pair.excess is None:
        return pair.score
    return pair.excess + max(pair.label_conflict or 0.0, 0.0)


def standing(pair: PairResult) -> tuple[int, float]:
    """A key that sorts pairs from the best to the worst. Unlike sites may still gain from pooling."""
    return _PREFERENCE[pair.verdict], gap(pair) if pair.pooling_loss is None else pair.pooling_loss


def rank_partners(pairs: Mapping[str, PairResult]) -> tuple[str, ...]:
    """One site's peers, best first. It reads only that site's pairs, so the site may be shown it."""
    return tuple(sorted(pairs, key=lambda peer: (standing(pairs[peer]), peer)))


def _groups(pairs_of: PairsOf) -> tuple[tuple[str, ...], ...]:
    names = sorted(pairs_of)
    position = {name: index for index, name in enumerate(names)}
    gaps = np.full((len(names), len(names)), np.inf)
    for name, pairs in pairs_of.items():
        for peer, pair in pairs.items():
            if pair.verdict == "pool":
                gaps[position[name], position[peer]] = gap(pair)

    # Complete linkage: one pair that is not `pool` keeps two groups infinitely far apart.
    members = [{index} for index in range(len(names))]
    between = gaps.copy()
    while np.isfinite(between.min()):
        kept, merged = divmod(int(between.argmin()), len(names))
        members[kept] |= members[merged]
        members[merged] = set()
        between[kept] = between[:, kept] = np.maximum(between[kept], between[merged])
        between[merged] = between[:, merged] = np.inf

    _move_to_larger_groups(members, [set(np.flatnonzero(np.isfinite(row)).tolist()) for row in gaps])
    groups = [tuple(names[index] for index in sorted(group)) for group in members if len(group) > 1]
    return tuple(sorted(groups, key=lambda group: (-len(group), group)))


def _move_to_larger_groups(groups: Sequence[set[int]], pools_with: Sequence[set[int]]) -> None:
    """Linkage can tie a site to a close neighbour when a larger group would take it, and offer more rows.

    Each move raises the sum of the groups' squared sizes, so the loop ends.
    """
    home = {site: group for group in groups for site in group}
    moved = True
    while moved:
        moved = False
        for site, peers in enumerate(pools_with):
            best = max((group for group in groups if group and group <= peers), key=len, default=set())
            # A move that leaves a site alone must gain more than it takes away.
            if len(best) >= len(home[site]) + (len(home[site]) == 2):
                home[site].remove(site)
                best.add(site)
                home[site], moved = best, True


def _outliers(pairs_of: PairsOf) -> tuple[str, ...]:
    """The minority of sites that clearly differ from most others, and pool with none.

    Where half of the sites or more fit that, only `separate` counts. Where that still leaves half or
    more, there is no norm to stand out from.
    """
    for unlike in ({"personalise", "separate"}, {"separate"}):
        found = [name for name, pairs in pairs_of.items() if _stands_apart(pairs.values(), unlike)]
        if 2 * len(found) < len(pairs_of):
            return tuple(sorted(found))
    return ()


def _stands_apart(pairs: Iterable[PairResult], unlike: set[str]) -> bool:
    verdicts = [pair.verdict for pair in pairs]
    against = sum(verdict in unlike for verdict in verdicts)
    return "pool" not in verdicts and against >= 2 and 2 * against > len(verdicts)
