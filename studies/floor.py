"""Whether floor, interval, label conflict and reasons hold on real sites: `python -m studies.floor`.

Splits are seeded. Private runs make the real releases, with OpenDP's noise, which has no seed.
"""

import argparse
import math
from dataclasses import replace
from itertools import cycle, islice, product

import numpy as np

from kinscore.score.columns import column_view
from kinscore.settings import Settings
from kinscore.study import local
from studies.real_sites import sites, table

MODES = {
    "open": Settings(rho=math.inf, sample="real", seed=0),
    "real rows": Settings(sample="real", seed=0),
    "stand-ins": Settings(sample="stand-in"),
}
SPLIT = ("lending", "gusto", "weather", "mnist")
UNLIKE = (("weather", "chicago", "mumbai"), ("heart", "cleveland", "switzerland"))
RHOS = (1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.5, 2.0, 100.0)


def assessed(a, b, settings):
    return local.score_pair(*local.prepare([a, b], settings), settings)


def halves(data, share, runs):
    """Random splits of each of a data set's sites in turn."""
    whole = [sites("images")["mnist"]] if data == "mnist" else sites(data).values()
    rng = np.random.default_rng(2)
    return [site.split(share, rng) for site in islice(cycle(whole), runs)]


def splits(runs, modes):
    for data in SPLIT:
        for ratio, share in (("1:1", 1 / 2), ("1:5", 1 / 6)):
            for mode, settings in modes.items():
                parts = halves(data, share, runs)
                pairs = [assessed(a, b, settings) for a, b in parts]
                excess = np.array([pair.excess for pair in pairs])
                low, high = np.transpose([pair.excess_interval for pair in pairs])
                yield [
                    *(data, ratio, mode),
                    f"{np.abs(excess).mean():.4f} ({excess.mean():+.4f})",
                    f"{np.mean((low <= 0) & (high >= 0)):.0%}",
                    f"{np.mean(high - low):.3f}",
                    f"{np.mean([pair.label_conflict for pair in pairs]):.3f}",
                ]


def flips(runs, modes):
    """The second half's classes move on by one, among those that the site has."""
    for data in SPLIT:
        for mode, settings in modes.items():
            pairs, named = [], 0
            for a, b in halves(data, 1 / 2, runs // 2):
                classes = a.layout.classes
                moved = (np.arange(len(classes)) + 1) % len(classes)
                pairs.append(assessed(a, replace(b, y=moved[b.y]), settings))
                largest = np.bincount(a.y).argmax()
                named += (classes[largest], classes[moved[largest]]) in pairs[-1].swapped_classes
            conflict = [pair.label_conflict for pair in pairs]
            least = f"{np.mean(conflict):.3f} ({min(conflict):.3f})"
            yield [data, mode, least, f"{named} of {len(pairs)}"]


def unlike(runs, modes):
    for folder, *names in UNLIKE:
        a, b = (sites(folder)[name] for name in names)
        exact = assessed(a, b, MODES["open"])
        yield [" and ".join(names), "open", "", f"{exact.excess:.3f}", "-"]
        for mode, rho in product([mode for mode in modes if mode != "open"], RHOS):
            pairs = [assessed(a, b, modes[mode].model_copy(update={"rho": rho})) for _ in range(runs // 2)]
            held = np.mean([p.excess_interval[0] <= exact.excess <= p.excess_interval[1] for p in pairs])
            excess = np.mean([p.excess for p in pairs])
            yield ["", mode, f"{rho:g}", f"{excess:.3f}", f"{held:.0%}"]


def times_ten(a, b, index, widen):
    """One of b's columns in another unit. Either the bounds grow to fit, as a draft's do, or they clip it."""
    features = list(a.layout.features)
    old = features[index]
    if widen:
        features[index] = replace(old, low=min(old.low, 10 * old.low), high=max(old.high, 10 * old.high))
    x = b.x.copy()
    x[:, index] = np.clip(10 * x[:, index], features[index].low, features[index].high)
    layout = replace(a.layout, features=tuple(features))
    return replace(a, layout=layout), replace(b, layout=layout, x=x)


def reasons(a, b, rho):
    first, second = local.prepare([a, b], Settings(rho=rho, rows=2))
    return column_view(a.layout, first.frame, a.name, first.columns, b.name, second.columns)


def units(_runs, _modes):
    """Every measurement in turn: a number with more than ten values at the site."""
    for folder, *names in (
        ("lending", "CA", "TX"),
        ("gusto", "region_01", "region_02"),
        ("weather", "chicago", "beijing"),
        ("heart", "cleveland", "hungarian"),
    ):
        a, b = (sites(folder)[name] for name in names)
        measured = [i for i in range(b.x.shape[1]) if len(np.unique(b.x[:, i])) > 10]
        cells = []
        for widen in (True, False):
            for rho in (math.inf, 0.5):
                views = {i: reasons(*times_ten(a, b, i, widen), rho) for i in measured}
                first = [v[0] for i, v in views.items() if v and v[0].column == a.layout.features[i].column]
                hinted = sum("unit" in (found.hint or "") for found in first)
                cells.append(f"{len(first)} ({hinted})")
        yield [" and ".join(names), str(len(measured)), *cells]


PARTS = {
    "splits": (
        splits,
        "data|split|mode|mean absolute excess (mean)|holds 0|width|mean conflict",
    ),
    "flips": (flips, "data|mode|mean conflict (least)|largest class's swap named"),
    "unlike": (unlike, "pair|mode|rho|mean excess|holds the open excess"),
    "units": (units, "pair|columns|wide bounds, open|wide bounds, private|clipped, open|clipped, private"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    arguments = parser.parse_args()
    for part in arguments.parts:
        lines, header = PARTS[part]
        table(header.split("|"), lines(arguments.runs, {mode: MODES[mode] for mode in arguments.modes}))


if __name__ == "__main__":
    main()
