"""Blind mode on a GUSTO pair of 1,000 x 1,000, beside POT's plain `sinkhorn` without privacy.

    python -m benchmarks.blind [--json] [--service]

First the three parties run in this process, and each one's CPU time is counted. `--service` adds real agents
and a real coordinator: connected directly, and then with each site behind a relay that counts its bytes and
gives it round trips of 30 ms and 100 Mbit/s. The processes are fresh for each run. `seconds` is the pair's
time, and `study_seconds` adds the noised statistics before it. POT runs just before and after each run, on
one thread and on all cores.
"""

import argparse
import json
import math
import os
import tempfile
import time
import warnings
from datetime import datetime
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import median_seconds, peak_resident_mb
from kinscore.score.pair import pair_costs
from kinscore.settings import Settings
from kinscore.smpc.party import Role
from kinscore.study.local import prepare
from kinscore.transport.problem import Costs
from studies.blind_accuracy import parties
from studies.real_sites import DATA, sites
from tests import in_process

PAIR = ("region_01", "region_02")
LINKS = {"loopback": None, "30 ms, 100 Mbit/s": {"delay": 0.015, "bits_a_second": 1e8}}


def clocked(party, seconds, role):
    arrays = None
    while True:
        start = time.process_time()
        try:
            request = party.send(arrays)
        except StopIteration as stop:
            return stop.value
        finally:
            seconds[role] += time.process_time() - start
        arrays = yield request


def plain_sinkhorn(a, b, costs):
    """Its score, and its seconds on one thread and on all cores."""
    # Not at the top: the parties' processes import this module too, and POT loads PyTorch where it can.
    import ot

    cost = costs.feature_share * (1 - a.unit @ b.unit.T) + costs.labels[0][a.classes][:, b.classes]
    scores = []

    def solve(threads):
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            scores.append(float((ot.sinkhorn([], [], cost, 1e-3) * cost).sum()))

    seconds = np.array(median_seconds(partial(solve, 1), partial(solve, None), repeats=3))
    return scores[0], seconds


def in_memory(a, b, costs, pot_score):
    seconds, sizes, hops = dict.fromkeys(Role, 0.0), [], []

    def observe(message):
        sizes.append(message.size * (1 + message.sealed))
        hops.append(message.hops)

    timed = {role: clocked(party, seconds, role) for role, party in parties(a, b, costs).items()}
    with threadpool_limits(1):
        transports = in_process.run(timed, observe)[Role.COORDINATOR]
    return {
        "run": "in memory",
        "solves": len(costs.labels),
        "off_pot": abs(transports[0].cost - pot_score),
        **{f"cpu_{role.value}": spent for role, spent in seconds.items()},
        "seconds": sum(seconds.values()),
        "mb": round(sum(sizes) / 1e6),
        "round_trips": math.ceil(max(hops) / 2),
    }


def pair_seconds(sent):
    """The pair's first message is logged as it leaves, and its later ones when it has ended."""
    first = next(entry for entry in sent if entry["kind"] == "feature weight")
    last = next(entry for entry in reversed(sent) if entry["kind"] == "masked product")
    return (datetime.fromisoformat(last["time"]) - datetime.fromisoformat(first["time"])).total_seconds()


def in_service(solves, link):
    import psutil

    from tests.federation import Federation

    files = {name: DATA / "gusto" / f"{name}.csv" for name in PAIR}
    with (
        tempfile.TemporaryDirectory() as folder,
        Federation(folder, files, label="day30", policy={"modes": ["blind"]}, link=LINKS[link]) as federation,
    ):
        federation.start()
        processes = [psutil.Process(process.pid) for process in federation.processes.values()]
        idle = sum(sum(process.cpu_times()[:2]) for process in processes)
        start = time.perf_counter()
        # Without a weight on labels there is no label conflict, and so no second solve.
        study = federation.wait(
            federation.submit(mode="blind", sample="real", label_weight=solves - 1), timeout=900
        )
        study_seconds = time.perf_counter() - start
        if not federation.client.result(study.id).pairs:
            raise SystemExit(f"The blind study ended without a score: {study.state}")
        relayed = sum(relay.bytes for relay in federation.relays.values())
        return {
            "run": link,
            "solves": solves,
            "seconds": pair_seconds(federation.audit("coordinator", "sent")),
            "study_seconds": study_seconds,
            "cpu": sum(sum(process.cpu_times()[:2]) for process in processes) - idle,
            **({"mb": round(relayed / 1e6)} if relayed else {}),
            "largest_process_mb": max(peak_resident_mb(process.pid) for process in processes),
        }


def measure(service):
    settings = Settings(mode="open", rho=math.inf, sample="real")
    a, b = prepare([sites("gusto")[name] for name in PAIR], settings)
    costs = pair_costs(a.summary, b.summary, a.frame.layout, settings)
    pot = partial(plain_sinkhorn, a.sample, b.sample, costs)
    pot_score, before = pot()
    runs = [
        partial(in_memory, a.sample, b.sample, Costs(costs.feature_share, costs.labels[:solves]), pot_score)
        for solves in (1, 2)
    ]
    if service:
        runs += [partial(in_service, solves, "loopback") for solves in (1, 2) for _ in range(5)]
        runs += [partial(in_service, solves, "30 ms, 100 Mbit/s") for solves in (1, 2)]
    for run in runs:
        line, (_, after) = run(), pot()
        for way, seconds in zip(("one_thread", "all_cores"), (before + after) / 2, strict=True):
            line |= {f"pot_{way}": seconds, f"times_pot_{way}": line["seconds"] / seconds}
        yield line
        before = after


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--service", action="store_true", help="also run real processes (Linux, 6 minutes)")
    options = parser.parse_args()
    # The command sets this itself, but the parties are forked from a process that has NumPy loaded already.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if options.json:
        print(json.dumps(list(measure(options.service))))
        return
    for line in measure(options.service):
        words = (f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in line.items())
        print(", ".join(words), flush=True)


if __name__ == "__main__":
    main()
