"""Print the tables of docs/evidence/service.md: `python -m studies.leakage [stand-in] [real] [axes]`."""

import sys

import numpy as np

from kinscore.settings import Settings
from studies.leakage import axes, collusion
from studies.leakage.study import KNOWN, Pair
from studies.real_sites import sites, table

PAIRS = {"gusto": ("region_01", "region_02"), "lending": ("TX", "CA")}
ROWS, TRIALS = 500, 100
COLLUSIONS = (("stand-in", 0.5, 100), ("stand-in", 1e-6, 50), ("real", 1e-6, 10))
PARTIES = {"a": "site A", "b": "site B", "coordinator": "coordinator"}


def cells(finding):
    party = PARTIES[finding.party.value] if finding.party else "noised statistics alone"
    figures = [
        text
        for found in (finding.unaided, finding.with_known_rows)
        for text in (f"{found.distance:.2g}", f"{found.rebuilt:.0%}", f"{found.membership:.2f}")
    ]
    return [finding.mode + ("" if finding.masks else ", masks removed"), party, *figures]


def findings(pair):
    yield pair.statistics_alone()
    for masks in (True, False):
        for mode in ("masked", "blind"):
            yield from pair.findings(mode, masks)


def colluding():
    target, partner = (sites("heart")[name] for name in ("cleveland", "hungarian"))
    kinds = {"its own row, or another site's": collusion.other_rows, "opposite rows": collusion.opposite_rows}
    for sample, rho, trials in COLLUSIONS:
        for kind, candidates in kinds.items():
            settings = Settings(rho=rho, sample=sample)
            found = collusion.guess(target, partner, candidates, settings, trials)
            shares = (f"{share:.0%}" for share in (found.right, collusion.best_allowed(rho), found.certain))
            yield [sample, f"{rho:g}", kind, str(trials), *shares, f"{found.largest_loss:.2g}"]


def stand_ins():
    header = "sample|rho|candidates|trials|right|rho allows|known for certain|largest loss"
    table(header.split("|"), colluding())


def real_rows():
    measures = ["distance", "rebuilt", "AUC"]
    header = ["mode", "view", *measures, *(f"{measure}, {KNOWN} known" for measure in measures)]
    for folder, names in PAIRS.items():
        datasets = sites(folder)
        others = [dataset for name, dataset in datasets.items() if name not in names]
        pair = Pair([datasets[name] for name in names], ROWS, others)
        print(f"\n{folder}: {' and '.join(names)}, {ROWS} rows each")
        table(header, map(cells, findings(pair)))
        print(
            "a product less its best rotation: {:.1e}; a row's cosine with itself turned: {:.2f}".format(
                *pair.beyond_a_rotation()
            )
        )
        for mode in ("masked", "blind"):
            share = pair.told_by_the_result(mode, TRIALS)
            print(f"{mode}: with all other rows known, the result picks the right row of two in {share:.0%}")


def columns_found():
    def row(folder, names, sample):
        datasets = [sites(folder)[name] for name in names]
        shares = np.mean([axes.shares_found(datasets, ROWS, sample) for _ in range(5)], axis=0)
        return [folder, sample, *(f"{share:.0%}" for share in shares)]

    cases = (row(*pair, sample) for pair in PAIRS.items() for sample in ("real", "stand-in"))
    table(["data", "sample", "as rotated", "independent components"], cases)


PARTS = {"stand-in": stand_ins, "real": real_rows, "axes": columns_found}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
