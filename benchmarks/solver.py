"""The solver beside POT, OTT-JAX and GeomLoss, on real costs and at equal marginal error.

    python -m benchmarks.solver [--json]

A peer's time is that of about the fewest iterations that reach a marginal error of 1e-5. A peer that has not
got there within the cap is credited with the time that it used, so the ratio is then a lower bound.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from statistics import geometric_mean, median

import numpy as np

from benchmarks.solver_cases import DATA, DATA_SETS, Case, cases
from benchmarks.solver_peers import PEERS, Peer, reduced
from kinscore.limits import MAX_SAMPLE_ROWS
from kinscore.transport import solver, solver_native
from kinscore.transport.kernel import TOLERANCE, Problem
from kinscore.transport.problem import Costs
from kinscore.transport.solve import solve

EPSILON = 1e-3
Clock = Callable[[], float]


def timed(clock: Clock, work: Callable, repeats: int = 1) -> tuple[float, object]:
    times = []
    for _ in range(repeats):
        start = clock()
        outcome = work()
        times.append(clock() - start)
    return median(times), outcome


def marginal_error(plan: np.ndarray) -> float:
    n, m = plan.shape
    return float(np.abs(plan.sum(axis=1) - 1 / n).sum() + np.abs(plan.sum(axis=0) - 1 / m).sum())


def race(peer: Peer, cost: np.ndarray, cap: float, clock: Clock) -> dict:
    """Grow the iteration count until the peer converges or passes the cap, then bisect it."""
    given = reduced(cost)

    def attempt(iterations: int) -> dict:
        seconds, get_plan = timed(clock, peer.prepare(given, EPSILON, iterations))
        with np.errstate(all="ignore"):
            plan = get_plan()
            error, score = marginal_error(plan), float(np.vdot(plan, cost))
        if not np.isfinite(error):
            return {"iterations": iterations, "seconds": seconds, "status": "diverged"}
        status = "reached" if error <= TOLERANCE else "capped"
        return {
            "iterations": iterations,
            "seconds": seconds,
            "status": status,
            "error": error,
            "score": score,
        }

    too_few, run = 0, attempt(4)
    while run["status"] == "capped" and run["seconds"] < 0.7 * cap:
        too_few = run["iterations"]
        run = attempt(int(too_few * np.clip(cap / max(run["seconds"], 1e-6), 1.5, 16)))
        if run["iterations"] > 10**7:
            return run | {"status": "stalled"}
    while run["status"] == "reached" and run["iterations"] > 1.15 * too_few + 1:
        middle = attempt((too_few + run["iterations"]) // 2)
        if middle["status"] == "reached":
            run = middle
        else:
            too_few = middle["iterations"]
    return run


def ours(case: Case, costs: Costs) -> Callable:
    return lambda: solve(case.cosines, case.classes_a, case.classes_b, costs, regularisation=EPSILON)


def measure(case: Case, cap: float, clock: Clock) -> dict:
    import ot

    seconds, (transport,) = timed(clock, ours(case, case.score_only), 5)
    second_alone = Costs(case.costs.feature_share, case.costs.labels[1:])
    problem = Problem(
        case.cosines, case.classes_a, case.classes_b, case.costs.feature_share, case.costs.labels[0]
    )
    cost = case.matrix()
    row = {
        "data": case.name,
        "rows": len(cost),
        "seconds": seconds,
        "score": transport.cost,
        "error": transport.marginal_error,
        "pair_seconds": timed(clock, ours(case, case.costs), 5)[0],
        "cold_pair_seconds": seconds + timed(clock, ours(case, second_alone), 5)[0],
        "numpy_seconds": timed(clock, lambda: solver.solve(problem, EPSILON))[0],
        "emd_seconds": timed(clock, lambda: ot.emd([], [], cost, numItermax=10**9))[0],
        "peers": {},
    }
    budget = max(cap * seconds, 1.0)
    for peer in PEERS:
        run = race(peer, cost, budget, clock) if find_spec(peer.module) else {"status": "absent"}
        row["peers"][peer.name] = run
        if run["status"] == "reached":
            if abs(run["score"] - transport.cost) > 2e-5:
                raise SystemExit(f"{peer.name} scores {run['score']}, and kinscore {transport.cost}.")
            # Only the fastest counts, so no later peer needs longer than this one.
            budget = min(budget, 1.5 * run["seconds"])
    return row


def fastest(row: dict, prefix: str = "") -> tuple[str, dict]:
    """The peer that converged soonest, or one that was stopped even sooner and so might have beaten it."""
    runs = [item for item in row["peers"].items() if item[1]["status"] in ("reached", "capped")]
    return min((item for item in runs if item[0].startswith(prefix)), key=lambda item: item[1]["seconds"])


def speed_up(rows: list[dict], prefix: str = "") -> dict | None:
    runs = [fastest(row, prefix)[1] for row in rows]
    if not runs:
        return None
    return {
        "ratio": geometric_mean(run["seconds"] / row["seconds"] for run, row in zip(runs, rows, strict=True)),
        "lower_bound": any(run["status"] != "reached" for run in runs),
    }


def largest(clock: Clock) -> dict:
    """Both solves at the row limit. Run first, since the peak counts all that the process has done."""
    (case,) = cases("gusto-halves", [MAX_SAMPLE_ROWS])
    seconds, _ = timed(clock, ours(case, case.costs))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"rows": MAX_SAMPLE_ROWS, "pair_seconds": seconds, "peak_gigabytes": peak / 1e9}


def summarise(rows: list[dict]) -> dict:
    against_emd = [row["emd_seconds"] / row["seconds"] for row in rows if row["rows"] >= 1000]
    return {
        "fastest peer (target 20)": speed_up(rows),
        "POT's fastest at 1,000 rows (target 5)": speed_up(
            [row for row in rows if row["rows"] == 1000], "POT"
        ),
        "POT's emd from 1,000 rows, worst case (target 2)": {"ratio": min(against_emd)}
        if against_emd
        else None,
        "the NumPy solver": {"ratio": geometric_mean(row["numpy_seconds"] / row["seconds"] for row in rows)},
        "a pair without warm starts": {
            "ratio": geometric_mean(row["cold_pair_seconds"] / row["pair_seconds"] for row in rows)
        },
    }


def show(result: dict) -> None:
    print(f"{result['clock']} time; {'compiled' if result['compiled'] else 'NumPy'} solver")
    print("data      rows  ours ms  pair ms  NumPy ms  emd ms  peer ms  fastest peer")
    for row in result["cases"]:
        name, run = fastest(row)
        peer = f"{'' if run['status'] == 'reached' else '>'}{1e3 * run['seconds']:.0f}"
        print(
            f"{row['data']:8}{row['rows']:6}{1e3 * row['seconds']:9.1f}{1e3 * row['pair_seconds']:9.1f}"
            f"{1e3 * row['numpy_seconds']:10.0f}{1e3 * row['emd_seconds']:8.0f}{peer:>9}  "
            f"{name if run['status'] == 'reached' else 'none within the cap'}"
        )
    for name, figure in result["speed_up"].items():
        if figure:
            print(
                f"Speed-up over {name}: {'at least ' * figure.get('lower_bound', False)}{figure['ratio']:.1f}"
            )
    if large := result["largest"]:
        print(
            "A pair of {rows} rows: {pair_seconds:.1f} s, {peak_gigabytes:.2f} GB at peak".format_map(large)
        )
    if result["absent"]:
        print(
            f"Absent: {'; '.join(result['absent'])}. To add them: pip install ott-jax 'geomloss>=0.3' torch"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300, 1000, 3000], help="rows a side")
    parser.add_argument(
        "--cap", type=float, default=80, help="stop a peer near this multiple of our time (1 s at least)"
    )
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine")
    parser.add_argument("--no-largest", action="store_true", help=f"skip the solve of {MAX_SAMPLE_ROWS} rows")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not DATA.is_dir():
        parser.error("the real data is absent: set KINSCORE_DATA to its folder")
    clock = time.perf_counter if options.clock == "wall" else time.process_time

    large = None if options.no_largest else largest(clock)
    rows = []
    for data_set in DATA_SETS:
        for case in cases(data_set, options.sizes):
            print(f"{case.name}, {len(case.cosines)} rows", file=sys.stderr)
            rows.append(measure(case, options.cap, clock))
    if not rows:
        parser.error("no pair of sites has that many rows")
    result = {
        "format": 1,
        "clock": options.clock,
        "compiled": solver_native.BUILT,
        "absent": [peer.name for peer in PEERS if not find_spec(peer.module)],
        "cases": rows,
        "largest": large,
        "speed_up": summarise(rows),
    }
    if options.json:
        print(json.dumps(result, indent=2))
    else:
        show(result)


if __name__ == "__main__":
    main()
