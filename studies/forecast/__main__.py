"""Judge the advice and the member's model: `python -m studies.forecast`. It resumes from studies/cache/."""

import argparse
import pprint
import shutil
from collections.abc import Mapping

from threadpoolctl import threadpool_limits

from kinscore.advice.constants import Constants
from studies.forecast import cases, fitting, members, models, pairs
from studies.real_sites import DATA, table
from studies.training import cache

_WHOLE = 10**6


def _members(title: str, cut: list[cases.Case], constants: Mapping[str, Constants]) -> None:
    found = [members.advised(case, constants[case.federation]) for case in cut]
    views = {f"{view} view": [each[view] for each in found] for view in ("own", "shared")}
    title, own = f"{title} ({len(cut)})", views["own view"]
    table([title, "change in log error", "hurt", "gain in AUC"], models.table(own, constants))
    advice = [
        [name, *members.following(view, lambda each: each.forecast.recommended)]
        for name, view in views.items()
    ]
    advice.append(["always everyone", *members.following(own, lambda each: each.case.rows)])
    table([title, "loss", "hurt", "share of the best gain"], advice)
    bands = ["below 0.2", "to 0.4", "to 0.6", "to 0.8", "0.8 or more", "clear gains called likely"]
    table([title, *bands], ([name, *members.chances(view)] for name, view in views.items()))
    table([title, *members.FIELDS], ([name, *members.forecasts(view)] for name, view in views.items()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies.forecast", description=__doc__)
    parser.add_argument("--redo", action="store_true", help="make the releases again, after a change to them")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"There is no data in {DATA}. Set KINSCORE_DATA to its folder.")
    if options.redo:
        shutil.rmtree(cache.FOLDER / "forecast-releases", ignore_errors=True)

    cut = {rows: list(cases.one_member_cut(rows)) for rows in cases.DRAWS}
    every = [case for part in cut.values() for case in part]
    by_prior = {prior: fitting.examples(every, prior) for prior in fitting.PRIORS}
    print("Fitted on all federations, for kinscore/advice/constants.py:")
    pprint.pprint(fitting.fit(by_prior), width=110)
    constants = fitting.left_out(by_prior)
    for rows, part in cut.items():
        _members(f"{rows:,} rows", part, constants)
    _members("200 rows, other data", list(cases.one_member_cut(200, cases.UNSEEN)), constants)

    sizes = {"whole sites": _WHOLE, "300 rows": 300}
    heads = ["sites", "two decided verdicts", "inconclusive", "members with a peer unconfirmed"]
    table(heads, ([name, *pairs.stability(rows, constants)] for name, rows in sizes.items()))
    for name, rows in sizes.items():
        table([f"fault, {name}", "recommended", "unconfirmed"], pairs.faults(rows, constants))
    all_cut = list(cases.all_members_cut(200))
    table(["what really happened", *pairs.VERDICTS], pairs.rightness(all_cut, constants))
    table(["every site cut to 200 rows", "loss", "helped", "hurt"], pairs.plans(all_cut, constants))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
