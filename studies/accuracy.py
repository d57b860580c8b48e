"""How far private scores lie from the open ones: `python -m studies.accuracy`.

Every run makes all the real measurements, with OpenDP's noise. That has no seed, so figures move a little
between runs of this study. With --seed it is NumPy's noise of the same size, which is quicker.
"""

import argparse
from contextlib import nullcontext

import numpy as np

from kinscore.privacy.noise import rehearsal
from kinscore.settings import Settings
from studies.real_sites import table
from studies.trials import FOLDERS, trials


def figures(found):
    """The error's mean size and its mean; how often the interval holds the open excess, and its width."""
    errors = np.array([trial.found.score - trial.exact.score for trial in found])
    low, high = np.transpose([trial.found.excess_interval for trial in found])
    truth = np.array([trial.exact.excess for trial in found])
    return [
        np.abs(errors).mean(),
        errors.mean(),
        np.mean((low <= truth) & (truth <= high)),
        np.median(high - low),
    ]


def cells(name, by_rho):
    texts = ((f"{size:.4f} ({bias:+.4f})", f"{held:.0%} ({width:.3f})") for size, bias, held, width in by_rho)
    return [name.rpartition("/")[2], *(text for pair in texts for text in pair)]


def lines(arguments, kind):
    found = []
    for folder in arguments.folders:
        studies = (Settings(rho=rho, sample=arguments.sample, seed=0) for rho in arguments.rhos)
        labelled = not arguments.no_label
        found.append(
            [figures(trials(folder, each, arguments.runs, kind, labelled=labelled)) for each in studies]
        )
        yield cells(folder, found[-1])
    yield cells("mean", np.mean(found, axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--rhos", type=float, nargs="+", default=(0.5, 0.25, 0.1))
    parser.add_argument("--folders", nargs="+", choices=FOLDERS, default=FOLDERS)
    parser.add_argument("--kinds", nargs="+", choices=("cut", "whole", "halves"), default=("cut", "whole"))
    parser.add_argument("--sample", choices=("stand-in", "real"), default="stand-in")
    parser.add_argument("--no-label", action="store_true")
    parser.add_argument("--seed", type=int)
    arguments = parser.parse_args()
    with nullcontext() if arguments.seed is None else rehearsal(arguments.seed):
        for kind in arguments.kinds:
            columns = (text for rho in arguments.rhos for text in (f"error at rho {rho:g}", "held (width)"))
            table([kind, *columns], lines(arguments, kind))


if __name__ == "__main__":
    main()
