"""A lower bound on the privacy loss of every query: `python -m studies.noise_audit`.

The real steps run on two data sets that differ in one person, chosen to move the query as far as it can. Both
get the same answers to all earlier queries. What they then hand the sampler is noised many times over, and a
test that was fixed beforehand tries to tell them apart. Clopper-Pearson limits on how often it fires bound a
Renyi divergence from below, and rho-zCDP says that the divergence of order alpha is at most alpha rho. The
bound assumes nothing about the noise's shape.
"""

import argparse
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import beta, norm

from kinscore.privacy import noise
from kinscore.privacy.budget import Budget
from kinscore.privacy.queries import MATCHING, QUERIES, shares
from kinscore.rows import Feature, Layout
from kinscore.settings import Settings
from kinscore.study import local, steps
from studies.real_sites import Held, table

RHO = 0.5
CONFIDENCE = 0.99
NUMBERS, ROWS = 5, 60
FEATURES = (
    *(Feature(f"x{i}", f"x{i}", "number") for i in range(NUMBERS)),
    Feature("x4 (missing)", "x4", "missing"),
    *(Feature(f"ward={ward}", "ward", "category") for ward in "abc"),
)
LAYOUTS = {
    "classes": Layout(FEATURES, ("a", "b", "c")),
    "value": Layout(FEATURES, ("low", "mid", "high"), label_cells=16, label_bounds=(0.0, 1.0)),
    "event": Layout(FEATURES, ("no", "yes"), horizon=1.0),
    "no label": Layout(FEATURES, ("all",), labelled=False),
}
SETTINGS = Settings(rows=20)
CHANGES = ("added", "removed", "replaced")


def people(layout, rows, seed, *, extreme=False):
    """Ordinary ones, or ones whose numbers lie at their bounds or in the middle."""
    rng, features = np.random.default_rng(seed), len(layout.features)
    x, value = 0.5 + 0.05 * rng.standard_normal((rows, features)), 0.1 + 0.02 * rng.standard_normal(rows)
    if extreme:
        x = rng.choice([0, 0.5, 1], (rows, features))
        value = np.where(
            np.arange(rows) % 4, 0.1 + 0.03 * rng.standard_normal(rows), rng.integers(2, size=rows)
        )
    if layout.features == FEATURES:
        missing = rng.random(rows) < 0.2
        x[missing, NUMBERS - 1] = np.nan
        x[:, NUMBERS:] = np.column_stack([missing, np.eye(3)[rng.integers(3, size=rows)]])
    site = Held("site", layout, x, rng.integers(len(layout.classes), size=rows))
    if layout.horizon:
        return replace(site, time=np.where(site.y, rng.random(rows), 6 * rng.random(rows)))
    value = np.clip(value, 0, 1)
    return (
        replace(site, y=np.minimum(value * 16, 15).astype(int), value=value) if layout.label_bounds else site
    )


@dataclass(frozen=True)
class Draw:
    """What the sampler was handed, and what it gave."""

    sums: np.ndarray
    sensitivity: float
    rho: float
    answer: tuple


def draws(dataset, frame, settings, earlier=None):
    """Each query's draw at a site that joins this frame, and what it sends. `earlier` has the answers."""
    made, asking, spend, add_noise = {}, [], Budget.spend, noise.add_noise

    def spending(budget, query, *terms):
        asking.append(query)
        return spend(budget, query, *terms)

    def drawing(sums, sensitivity, rho):
        answer = earlier[asking[-1]].answer if earlier else add_noise(sums, sensitivity, rho)
        made[asking[-1]] = Draw(sums, sensitivity, rho, answer)
        return answer[0].copy(), answer[1]

    # The matching's bound holds for each deal of the rows. In this one the first row takes part.
    in_order = SimpleNamespace(choice=lambda rows, count, replace: np.arange(count))
    with (
        noise.rehearsal(0),
        mock.patch.object(Budget, "spend", spending),
        mock.patch.object(noise, "add_noise", drawing),
        mock.patch.object(noise, "generator", lambda: in_order),
    ):
        known = local.with_known_classes(dataset, settings)
        return made, steps.finish(known, frame, None, settings, None)


def frame_for(layout, settings):
    with noise.rehearsal(1):
        return local.build_frame([local.with_known_classes(people(layout, 400, 1), settings)], settings)[0]


def farthest(query, base, frame, settings):
    """Of many odd people, the two whose terms lie furthest apart, and the one whose term is longest."""
    if query is MATCHING:
        stranger = replace(
            base.part([0]), x=np.where(np.arange(len(FEATURES)) < NUMBERS, 1 - base.x[:1], base.x[:1])
        )
        return base.part([0]), stranger, stranger
    with mock.patch.object(Budget, "measure", autospec=True, side_effect=Budget.measure) as measure:
        draws(base, frame, settings)
    (summed,) = (call.args[3] for call in measure.call_args_list if call.args[1] is query)
    odd = people(base.layout, 1500 if summed.size == 1 else 300, 2, extreme=True)
    terms = np.array([summed.total(next(odd.part([i]).batches())) for i in range(odd.rows)])
    first, second = np.unravel_index(squareform(pdist(terms)).argmax(), (odd.rows,) * 2)
    return odd.part([first]), odd.part([second]), odd.part([np.linalg.norm(terms, axis=1).argmax()])


def neighbours(query, layout=None):
    """For each change, the query's draws before and after it, in a study that gives the query `RHO`."""
    layout = layout or next(each for each in LAYOUTS.values() if query in shares(each, SETTINGS))
    settings = SETTINGS.model_copy(update={"rho": RHO / shares(layout, SETTINGS)[query]})
    frame, base = frame_for(layout, settings), people(layout, ROWS, 0)
    if query is MATCHING:
        base = replace(base.part([0] * ROWS), x=np.tile([0.9] * NUMBERS + [0, 1, 0, 0], (ROWS, 1)))
    without = draws(base, frame, settings)[0]
    first, second, longest = (
        draws(person.joined(base), frame, settings, without)[0][query]
        for person in farthest(query, base, frame, settings)
    )
    return {
        "added": (without[query], longest),
        "removed": (longest, without[query]),
        "replaced": (first, second),
    }


@contextmanager
def halved_noise():
    real = noise.add_noise
    with mock.patch.object(noise, "add_noise", lambda sums, reach, rho: real(sums, reach / 2, rho)):
        yield


def least_rho(hits, false_hits, runs):
    """The least rho that lets a test fire so often on one data set and so seldom on its neighbour."""
    tail = (1 - CONFIDENCE) / 2
    p = beta.ppf(tail, hits, runs - hits + 1) if hits else 0.0
    q = beta.ppf(1 - tail, false_hits + 1, runs - false_hits) if false_hits < runs else 1.0
    if p <= q:
        return 0.0
    alpha = np.linspace(1.001, 8, 200)
    divergence = np.log(p**alpha * q ** (1 - alpha) + (1 - p) ** alpha * (1 - q) ** (1 - alpha)) / (alpha - 1)
    return float(np.max(divergence / alpha))


def audit(before, after, runs):
    """The lower bound from two draws' inputs, or None where the change cannot move the query."""
    gap = after.sums - before.sums
    if not gap.any():
        return None

    def seen(draw, times):
        noised = (noise.add_noise(draw.sums, draw.sensitivity, draw.rho)[0] for _ in range(times))
        return np.array([(each - before.sums) @ gap for each in noised])

    # The threshold is fixed on runs that are not counted. This one is near the best for shifts of 1 to 2.
    threshold = gap @ gap / 2 + norm.ppf(0.6) * seen(before, 20).std()
    return least_rho(*(np.sum(seen(draw, runs) > threshold) for draw in (after, before)), runs)


def lines(runs, names):
    for query in (query for query in QUERIES if not names or query.name in names):
        pairs = neighbours(query)
        honest = [audit(*pairs[change], runs) for change in CHANGES]
        with halved_noise():
            halved = [audit(*pairs[change], runs) for change in CHANGES]
        yield [query.name, *("no effect" if bound is None else f"{bound:.2f}" for bound in honest + halved)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600, help="on each of the two data sets")
    parser.add_argument("--queries", nargs="+", choices=[query.name for query in QUERIES])
    arguments = parser.parse_args()
    header = [f"query, at rho {RHO}", *CHANGES, *(f"{change}, noise halved" for change in CHANGES)]
    table(header, lines(arguments.runs, arguments.queries))


if __name__ == "__main__":
    main()
