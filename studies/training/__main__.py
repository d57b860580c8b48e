"""Run the training study: `python -m studies.training`. It resumes from studies/cache/."""

import argparse
import shutil
import sys
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from studies.training import cache, findings, plots, sensitivity
from studies.training.cases import cases
from studies.training.records import Record
from studies.training.sites import DATA, RELABELLED

_STAGES = ("training", "scores", "distances")


def _section(title: str, text: str) -> None:
    print(f"## {title}\n\n{text}\n", flush=True)


def _records(title: str, records: list[Record], *, federated: bool) -> list[Record]:
    for done, record in enumerate(records, 1):
        _ = record.truth if federated else record.loss, record.distances
        print(f"\r{title}: {done} of {len(records)}", end="\n" * (done == len(records)), file=sys.stderr)
    return records


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies.training", description=__doc__)
    parser.add_argument("--plots", type=Path, default=cache.FOLDER / "plots", help="where the plots go")
    parser.add_argument("--redo", choices=_STAGES, action="append", default=[], help="forget a cached stage")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"There is no data in {DATA}. Set KINSCORE_DATA to its folder.")
    for stage in options.redo:
        shutil.rmtree(cache.FOLDER / stage, ignore_errors=True)
    options.plots.mkdir(parents=True, exist_ok=True)

    records = _records("Pairs", [Record(case) for case in cases()], federated=True)
    fresh = _records("Other labels", [Record(case) for case in cases(tuple(RELABELLED))], federated=False)
    found = findings.measures(records)
    varied = sensitivity.varied(sensitivity.chosen(records))

    _section("Rank correlations", findings.correlations(records, found, fresh))
    _section("The paper's claims", findings.paper(records))
    _section("Transfer", findings.transfers())
    _section("Settings", findings.settings(varied))
    _section("CPU minutes", ", ".join(f"{stage} {cache.seconds(stage) / 60:.1f}" for stage in _STAGES))

    plots.measure(records, found, options.plots / "study-measure.png")
    plots.paper(records, options.plots / "study-paper.png")
    plots.transfers(options.plots / "study-transfer.png")
    plots.settings(varied, options.plots / "study-settings.png")


if __name__ == "__main__":
    torch.set_num_threads(1)
    # Weight decay takes unused weights to subnormal numbers, which are slow.
    torch.set_flush_denormal(True)
    with threadpool_limits(1):
        main()
