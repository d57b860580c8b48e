"""Fit the forecast's constants and judge it: `python -m studies.forecast`. It resumes from studies/cache/."""

import argparse
import pprint
import shutil
from collections.abc import Mapping, Sequence

from threadpoolctl import threadpool_limits

from kinscore.advice.forecast.constants import Constants
from studies.forecast import cases, fitting, members, pairs
from studies.real_sites import table
from studies.training import cache
from studies.training.sites import DATA

_TARGETS = ["linear", "personalised", "boosting", "AUC"]


def _members(cut: Sequence[cases.Case], constants: Mapping[str, Constants]) -> None:
    advice, ranks, intervals = [], [], []
    for rows in cases.DRAWS:
        chosen = [case for case in cut if case.cuts[0][1] == rows]
        size = f"{rows:,} ({len(chosen)})"
        for view in ("own", "shared"):
            found, name = members.advised(chosen, constants, view), f"{view} view"
            advice.append([size, name, *members.following(found, lambda each: each.forecast.recommended)])
            ranks.append([size, name, *members.correlations(found)])
            intervals.append([size, name, *members.intervals(found)])
        advice.append([size, "always everyone", *members.following(found, lambda each: each.peers)])
        advice.append([size, "always alone", *members.following(found, lambda _: ())])
        ranks.append([size, "by rows gained alone", *members.correlations(found, by_rows=True)])
    start = ["rows (members)", "advice"]
    table([*start, "linear: loss", "hurt", "boosting: loss", "hurt", "share of the best gain"], advice)
    table([*start, *_TARGETS, "boosting's AUC"], ranks)
    table([*start, *_TARGETS], intervals)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies.forecast", description=__doc__)
    parser.add_argument("--redo", action="store_true", help="make the releases again, after a change to them")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"There is no data in {DATA}. Set KINSCORE_DATA to its folder.")
    if options.redo:
        shutil.rmtree(cache.FOLDER / "forecast-releases", ignore_errors=True)

    one_cut, all_cut = list(cases.one_member_cut()), list(cases.all_members_cut())
    by_prior = {prior: fitting.examples(one_cut + all_cut, prior) for prior in fitting.PRIORS}
    print("Fitted on all federations, for kinscore/advice/forecast/constants.py:")
    pprint.pprint(fitting.fit(by_prior), width=110)
    constants = fitting.left_out(by_prior)
    _members(one_cut, constants)
    table(["learner", "what really happened", *pairs.VERDICTS], pairs.rightness(all_cut, constants))
    table(["federation", "pairs", "changed", "inconclusive"], pairs.stability(constants))
    table(
        ["learner", "members in a coalition", "loss", "helped", "hurt"], pairs.coalitions(all_cut, constants)
    )
    table(["fault", *pairs.VERDICTS, "recommended"], pairs.faults(constants))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
