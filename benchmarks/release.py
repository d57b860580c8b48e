"""Today's speed beside the last release's, on Linux: python -m benchmarks.release [40] [workers] [100]"""

import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache

import psutil

from benchmarks.scale import Crowd, gusto_sites
from kinscore_coordinator.workers import cluster
from tests.federation import COORDINATOR, Federation
from tests.postgres import free_port
from tests.release.environment import released_python

WORKERS = 2


@dataclass
class Run:
    seconds: float
    cpu: float
    """Of all processes."""
    coordinator_cpu: float


def command(python, *arguments):
    # Isolated, so that the release's Python does not find this checkout.
    return [python, "-I", "-m", "kinscore_cli", *map(str, arguments)]


@cache
def run(python, verb, sites):
    """A default study of sites of 1,000 rows, from start to exit."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        arguments = command(python, verb, *gusto_sites(folder, sites).values(), "--label", "day30", "--json")
        start, coordinator, its_cpu = time.perf_counter(), None, 0.0
        process = psutil.Popen(arguments, stdout=output, stderr=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            # The coordinator is the first child, and goes before the command ends.
            with suppress(psutil.Error, ValueError):
                coordinator = coordinator or min(process.children(), key=lambda c: (c.create_time(), c.pid))
                its_cpu = sum(coordinator.cpu_times()[:2])
            time.sleep(0.25)
        if ended[1]:
            output.seek(0)
            raise SystemExit(f"The study failed under {python}:\n{output.read()[-2000:].decode()}")
        return Run(time.perf_counter() - start, ended[2].ru_utime + ended[2].ru_stime, its_cpu)


def report(what, today, other, unit):
    print(f"{what}: {today:.3g} {unit} beside {other:.3g}, a ratio of {today / other:.3f}", end="")
    print(f" (load {os.getloadavg()[0]:.1f})", flush=True)


def beside_release(sites):
    today, release = (run(python, "simulate", sites) for python in (sys.executable, released_python()))
    report(f"{sites} sites, CPU time of all processes", today.cpu, release.cpu, "s")
    report(f"{sites} sites, start to exit", today.seconds, release.seconds, "s")
    return today


def forty():
    report(
        "40 sites, CPU time beside compare",
        beside_release(40).cpu,
        run(sys.executable, "compare", 40).cpu,
        "s",
    )


def workers_cpu(sites):
    """The coordinator's milliseconds a pair: of its whole study, and between its first pair and its last."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        fed = stack.enter_context(Federation(folder, gusto_sites(folder, sites), label="day30"))
        home, address = fed.folders[COORDINATOR], f"127.0.0.1:{free_port()}"
        cluster.init(home, f"tls://{address}")
        for node in (
            ("scheduler", "--listen", address),
            *[("worker", f"tls://{address}", "--threads", 1)] * WORKERS,
        ):
            arguments = command(sys.executable, "cluster", *node, "--dir", home)
            stack.callback(
                stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.DEVNULL)).terminate
            )
        stack.enter_context(Crowd(fed.start(COORDINATOR)))
        coordinator = psutil.Process(fed.processes[COORDINATOR].pid)
        marks = []

        def mark(status):
            marks.append((status.pairs_done, sum(coordinator.cpu_times()[:2])))

        status = fed.client.wait(fed.submit(), progress=mark)
        if status.state != "done":
            raise SystemExit(status.reason)
    first, *_, last = (each for each in marks if 0 < each[0] < status.pairs)
    return 1000 * (marks[-1][1] - marks[0][1]) / status.pairs, 1000 * (last[1] - first[1]) / (
        last[0] - first[0]
    )


def with_workers(sites):
    """The release has no workers, and nearly all that its coordinator does is for the pairs."""
    release = 1000 * run(released_python(), "simulate", sites).coordinator_cpu / math.comb(sites, 2)
    for what, today in zip(
        ("over the whole study", "while pairs are scored"), workers_cpu(sites), strict=True
    ):
        report(f"{sites} sites, the coordinator's CPU for a pair with workers, {what}", today, release, "ms")


PARTS = {
    "40": forty,
    "workers": lambda: [with_workers(40), with_workers(100)],
    "100": lambda: beside_release(100),
}

if __name__ == "__main__":
    # The command sets this itself, but a federation's parties are forked with NumPy loaded already.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
