"""Verdicts and event rates under unequal follow-up, on halves of the Rotterdam cohort.

python -m studies.censoring [--runs 12]
"""

import argparse
import math
from collections import Counter
from functools import partial

import numpy as np
import polars as pl

import kinscore
from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.settings import Settings
from kinscore.study import local
from studies.real_sites import DATA, table

TWO_YEARS, FIVE_YEARS = 730, 1826


def halves(rng):
    cohort = pl.read_csv(DATA / "survival" / "rotterdam.csv")
    return [cohort[rows] for rows in np.array_split(rng.permutation(len(cohort)), 2)]


def cut(site, ends):
    """The site, had follow-up ended at these days."""
    days = site["days"].to_numpy()
    return site.with_columns(days=np.minimum(days, ends), event=site["event"].to_numpy() * (days <= ends))


def staggered(site, rng):
    return cut(site, rng.integers(365, 9 * 365, len(site)))


def reversed_risk(site):
    """The rows with the most nodes get the outcomes of those with the fewest."""
    site = site.sort("nodes", "grade", maintain_order=True)
    return site.with_columns(site.reverse().select("days", "event"))


CASES = {
    "untouched": (FIVE_YEARS, lambda site, rng: site),
    "follow-up of 1 to 9 years": (FIVE_YEARS, staggered),
    "cut to 2 years": (TWO_YEARS, lambda site, rng: cut(site, TWO_YEARS)),
    "1 to 9 years, risk reversed": (FIVE_YEARS, lambda site, rng: staggered(reversed_risk(site), rng)),
    "cut to 2 years, risk reversed": (TWO_YEARS, lambda site, rng: cut(reversed_risk(site), TWO_YEARS)),
    "cut to 2 years, horizon beyond": (FIVE_YEARS, lambda site, rng: cut(site, TWO_YEARS)),
}


def opened(sites, horizon):
    profiles = [
        profile(name, site, label="event", time="days", horizon=horizon) for name, site in sites.items()
    ]
    schema, _ = draft(profiles)
    return [open_dataset(name, site, schema) for name, site in sites.items()]


def verdict(sites, horizon, rho):
    study = kinscore.compare if math.isinf(rho) else partial(kinscore.simulate, rho=rho)
    return study(sites, "event", time="days", horizon=horizon).pairs[0].verdict


def verdicts(runs):
    for name, (horizon, change) in CASES.items():
        found = {math.inf: Counter(), 0.5: Counter()}
        for run in range(runs):
            rng = np.random.default_rng(run)
            a, b = halves(rng)
            for rho, counts in found.items():
                counts[verdict({"a": a, "b": change(b, rng)}, horizon, rho)] += 1
        cells = (
            ", ".join(f"{count} `{word}`" for word, count in each.most_common()) for each in found.values()
        )
        yield name, f"{horizon:,}", *cells


def rate(dataset):
    return np.concatenate([batch.y for batch in dataset.batches()]).mean()


def rates(runs):
    """Errors against the same rows before the cut, when all their classes are known."""
    for rows in 100, 300, 1000:
        errors, kept, short = [], [], 0
        for run in range(runs):
            rng = np.random.default_rng(run)
            whole = halves(rng)[0].filter((pl.col("days") > FIVE_YEARS) | (pl.col("event") == 1))[:rows]
            site = staggered(whole, rng)
            truth, dataset = opened({"whole": whole, "site": site}, FIVE_YEARS)
            views = [local.with_known_classes(dataset, Settings(rho=rho)) for rho in (math.inf, 0.5)]
            if any(view.curve.reach < 1 for view in views):
                short += 1
                continue
            errors.append(np.array([rate(each) for each in (dataset, *views)]) - rate(truth))
            kept.append(views[1].rows / rows)
        cells = (f"{np.mean(each):+.3f} ± {np.std(each):.3f}" for each in np.transpose(errors))
        yield f"{rows:,}", *cells, f"{np.mean(kept):.0%}", f"{short} of {runs}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=12)
    runs = parser.parse_args().runs
    table(["rows", "time ignored", "open", "rho 0.5", "rows kept", "called too short"], rates(5 * runs))
    table(["second half", "horizon, days", "open", "rho 0.5"], verdicts(runs))


if __name__ == "__main__":
    main()
