"""How far private scores lie from the open ones: `python -m studies.accuracy`.

Every run makes all the real releases, the forecast's too, with OpenDP's noise. That has no seed, so figures
move a little between runs of this study.
"""

import argparse

import numpy as np

from kinscore.settings import Settings
from studies.real_sites import table
from studies.trials import FOLDERS, HELD_OUT, trials

RHO = 0.5
OTHER_RHOS = (0.1, 2.0)


def run(folder, arguments, sample="stand-in", rho=RHO, halves=False):
    settings = Settings(rho=rho, sample=sample, seed=0)
    runs = arguments.runs if sample == "stand-in" else arguments.real_runs
    return trials(folder, settings, runs, halves=halves, labelled=not arguments.no_label)


def name(folder):
    return folder.removeprefix("federations/") + " (held out)" * (folder in HELD_OUT)


def signed(errors):
    return f"{np.abs(errors).mean():.4f} ({np.mean(errors):+.4f})"


def score_error(found):
    return signed([trial.found.score - trial.exact.score for trial in found])


def intervals(found, real):
    """How often they hold the open excess, and their median width beside that on real rows."""
    low, high = np.transpose([trial.found.excess_interval for trial in found])
    truth = np.array([trial.exact.excess for trial in found])
    width, on_real = np.median(high - low), np.median([np.ptp(t.found.excess_interval) for t in real])
    return [f"{np.mean((low <= truth) & (truth <= high)):.0%}", f"{width:.3f} ({width / on_real:.2f})"]


def whole_sites(arguments):
    for folder in arguments.folders:
        found, real = run(folder, arguments), run(folder, arguments, "real")
        others = [score_error(run(folder, arguments, rho=rho)) for rho in arguments.other_rhos]
        warned = np.mean([any(site.model.is_coarse for site in trial.summaries) for trial in found])
        cells = [score_error(found), *others, score_error(real), *intervals(found, real), f"{warned:.0%}"]
        yield [name(folder), *cells]


def halves(arguments):
    for folder in arguments.folders:
        found, real = (run(folder, arguments, sample, halves=True) for sample in ("stand-in", "real"))
        yield [
            *(name(folder), str(found[0].summaries[0].rows), score_error(found), score_error(real)),
            signed([trial.found.excess for trial in found]),
            *intervals(found, real),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--real-runs", type=int, default=3, help="on real rows, for comparison")
    parser.add_argument("--other-rhos", type=float, nargs="*", default=OTHER_RHOS)
    parser.add_argument("--folders", nargs="+", choices=FOLDERS, default=FOLDERS)
    parser.add_argument("--no-label", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=("sites", "halves"), default=("sites", "halves"))
    arguments = parser.parse_args()
    interval = ["holds the open excess", "width (times real rows')"]
    if "sites" in arguments.parts:
        rhos = [f"rho {rho:g}" for rho in (RHO, *arguments.other_rhos)]
        table(["data", *rhos, f"real rows, rho {RHO}", *interval, "pairs warned"], whole_sites(arguments))
    if "halves" in arguments.parts:
        table(["halves of", "rows", "score", "on real rows", "excess", *interval], halves(arguments))


if __name__ == "__main__":
    main()
