"""Today's speed beside the release's: python -m benchmarks.release [gusto cluster kernels sites] (Linux)"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.measuring import peak_resident_mb
from benchmarks.scale import gusto_sites
from benchmarks.study import GUSTO
from kinscore.decision.pair import pair_costs
from kinscore.study.local import OPEN, prepare
from kinscore_coordinator.workers import cluster
from studies.real_sites import sites as real_sites
from tests.federation import COORDINATOR, Federation
from tests.postgres import free_port
from tests.release.environment import released_python

POLL_SECONDS = 0.25
WORKERS = 2


class Watch:
    """A running coordinator's CPU time, against the pairs that its audit log shows as begun."""

    def __init__(self, pid, log):
        self._process, self._log, self._offset, self._seeds = psutil.Process(pid), log, 0, 0
        self._marks, self.peak_mb = [], 0

    def poll(self):
        with self._log.open("rb") as file:
            file.seek(self._offset)
            self._seeds += file.read().count(b'"mask seed"')
            self._offset = file.tell()
        self._marks.append((self._seeds / 2, sum(self._process.cpu_times()[:2])))
        self.peak_mb = peak_resident_mb(self._process.pid)

    def ms_a_pair(self):
        """From the first pair to the last, so without the frame and the result."""
        first, *_, last = (mark for mark in self._marks if 0 < mark[0] < self._marks[-1][0])
        return 1000 * (last[1] - first[1]) / (last[0] - first[0])


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    """Of all processes."""
    coordinator: Watch


def pythons():
    return {"today": sys.executable, "release": released_python()}


def command(python, *arguments):
    # Isolated, so that the release's Python does not find this checkout, and both keep their bytecode.
    return [python, "-I", "-m", "kinscore_cli", *map(str, arguments)]


def simulate(python, files):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        start, watch = time.perf_counter(), None
        process = psutil.Popen(
            command(python, "simulate", *files, "--label", "day30", "--json"),
            stdout=output,
            stderr=output,
            env=os.environ | {"TMPDIR": folder},
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            # The coordinator is the first child. It and its folder go before the command ends.
            with suppress(OSError, psutil.Error, KeyError, StopIteration):
                if watch is None:
                    log = next(Path(folder).glob("*/coordinator/audit.jsonl"))
                    watch = Watch(min(process.children(), key=lambda c: (c.create_time(), c.pid)).pid, log)
                watch.poll()
            time.sleep(POLL_SECONDS)
        if ended[1]:
            output.seek(0)
            raise SystemExit(f"The study failed under {python}:\n{output.read()[-2000:].decode()}")
        return Run(time.perf_counter() - start, ended[2].ru_utime + ended[2].ru_stime, watch)


def report(what, today, release, unit, target=None):
    aim = f"; the target is at most {target:.2f}" if target else ""
    print(
        f"{what}: {today:.3g} {unit} beside {release:.3g} {unit}, a ratio of {today / release:.2f}{aim}"
        f" (load {os.getloadavg()[0]:.1f})",
        flush=True,
    )


@cache
def gusto_runs(repeats):
    """The versions take turns, so that a busy spell hits them alike."""
    turns = [[simulate(python, GUSTO) for python in pythons().values()] for _ in range(repeats)]
    return list(zip(*turns, strict=True))


def gusto(options):
    def medians(figure):
        return (median(map(figure, runs)) for runs in gusto_runs(options.repeats))

    report("GUSTO, CPU time of all processes", *medians(lambda run: run.cpu_seconds), "s", 0.7)
    report("GUSTO, start to exit", *medians(lambda run: run.seconds), "s")
    report("GUSTO, the coordinator's CPU for a pair", *medians(lambda run: run.coordinator.ms_a_pair()), "ms")


def with_workers():
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        federation = Federation(folder, {path.stem: path for path in GUSTO}, label="day30")
        home, address = federation.folders[COORDINATOR], f"127.0.0.1:{free_port()}"
        cluster.init(home, f"tls://{address}")
        worker = ("worker", f"tls://{address}", "--threads", 1)
        for node in (("scheduler", "--listen", address), *[worker] * WORKERS):
            arguments = command(sys.executable, "cluster", *node, "--dir", home)
            stack.callback(
                stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.DEVNULL)).terminate
            )
        stack.enter_context(federation).start()
        study, watch = federation.submit(), Watch(federation.processes[COORDINATOR].pid, home / "audit.jsonl")
        status = federation.client.wait(study, progress=lambda _: watch.poll())
        if status.state != "done":
            raise SystemExit(status.reason)
        return watch


def on_a_cluster(options):
    """The release runs without workers, as its own install has no Dask."""
    release = median(run.coordinator.ms_a_pair() for run in gusto_runs(options.repeats)[1])
    report("with workers, the coordinator's CPU for a pair", with_workers().ms_a_pair(), release, "ms", 1 / 3)


def kernels(options):
    a, b = prepare([real_sites("gusto")[name] for name in ("region_01", "region_02")], OPEN)
    costs = pair_costs(a.summary, b.summary, a.frame.layout, OPEN)
    samples = {
        "a": a.sample.unit,
        "classes_a": a.sample.classes,
        "b": b.sample.unit,
        "classes_b": b.sample.classes,
    }
    script = Path(__file__).with_name("either_version.py")
    with tempfile.NamedTemporaryFile(suffix=".npz") as pair:
        np.savez(pair.name, **samples, feature_share=costs.feature_share, labels=costs.labels)
        turns = [
            [
                json.loads(subprocess.check_output([python, "-I", script, pair.name]))
                for python in pythons().values()
            ]
            for _ in range(options.repeats)
        ]
    for name in turns[0][0]:
        report(name, *(1000 * min(run[name] for run in runs) for runs in zip(*turns, strict=True)), "ms", 1)


def many_sites(options):
    what = f"{options.sites} sites, {math.comb(options.sites, 2)} pairs"
    with tempfile.TemporaryDirectory() as folder:
        files = gusto_sites(folder, options.sites).values()
        runs = [simulate(python, files) for python in pythons().values()]
    report(f"{what}, start to exit", *(run.seconds for run in runs), "s", 0.5)
    report(f"{what}, CPU time of all processes", *(run.cpu_seconds for run in runs), "s")
    report(f"{what}, the coordinator's CPU for a pair", *(run.coordinator.ms_a_pair() for run in runs), "ms")
    report(f"{what}, the coordinator's peak", *(run.coordinator.peak_mb for run in runs), "MB")


PARTS = {"gusto": gusto, "cluster": on_a_cluster, "kernels": kernels, "sites": many_sites}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
    # The command sets this itself, but a federation's parties are forked with NumPy loaded already.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for python in pythons().values():
        # So that no measured run compiles its bytecode.
        simulate(python, GUSTO[:2])
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
