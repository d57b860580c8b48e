"""Two sites' Du rounds and their cosine matrix, beside one float64 BLAS product and MPyC. Computation only.

    python -m benchmarks.product [--json] [--large]

Times are CPU seconds on one thread, and count every party. MPyC runs as three local processes that
compute the same fixed-point product and open it to one of them; its start-up is left out.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import tracemalloc
from importlib.util import find_spec
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

from kinscore.transport.problem import Costs
from kinscore.transport.solve import solve
from tests.parties import du_rounds
from tests.postgres import free_port

MPYC_ROWS, MPYC_FEATURES = 200, 30

# An integer product, because truncating in fixed point would cost MPyC far more than it costs us.
_MPYC_PARTY = f"""
import asyncio, functools, time
import numpy as np
from mpyc.runtime import mpc

# MPyC would listen on every interface.
loop = asyncio.BaseEventLoop
loop.create_server = functools.partialmethod(loop.create_server, host="127.0.0.1")

async def main():
    x = np.random.default_rng(0).normal(size=(2, {MPYC_ROWS}, {MPYC_FEATURES}))
    x = np.rint(x / np.linalg.norm(x, axis=2, keepdims=True) * 46_000).astype(int)
    secint = mpc.SecInt(32)
    await mpc.start()
    start = time.process_time()
    a, b = (mpc.input(secint.array(x[owner] * (mpc.pid == owner)), senders=owner) for owner in (0, 1))
    product = await mpc.output(a @ b.T, receivers=2)
    await mpc.shutdown()
    print(time.process_time() - start)
    assert mpc.pid != 2 or np.array_equal(product, x[0] @ x[1].T)

mpc.run(main())
"""


def unit_rows(rows, features):
    x = np.random.default_rng(0).normal(size=(2, rows, features))
    return x / np.linalg.norm(x, axis=2, keepdims=True)


def cosines(a, b):
    """With the bytes that pass through the coordinator, where a sealed message counts twice."""
    basis = os.urandom(32)
    made = [du_rounds(basis, rows, np.zeros(len(rows), int)) for rows in (a, b)]
    hops = {"masked_basis": 2, "masked_rows": 2, "site_share": 1, "reference_share": 1}
    size = sum(
        n * array.nbytes
        for each in made
        for name, n in hops.items()
        for array in getattr(each, name).values()
    )
    return made[0].product.cosines(made[1].product), size


def seconds(work, repeats=9):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return median(times)


def beside_blas(rows, features):
    a, b = unit_rows(rows, features)
    ours, blas = seconds(lambda: cosines(a, b)), seconds(lambda: a @ b.T)
    return {
        "rows": rows,
        "features": features,
        "seconds": ours,
        "times_blas": ours / blas,
        "bytes": cosines(a, b)[1],
    }


def beside_mpyc():
    if find_spec("mpyc") is None:
        return {"skipped": "pip install mpyc gmpy2"}
    addresses = [word for _ in range(3) for word in ("-P", f"127.0.0.1:{free_port()}")]
    command = [sys.executable, "-c", _MPYC_PARTY, "--no-log", *addresses, "-I"]
    processes = [subprocess.Popen([*command, str(i)], stdout=subprocess.PIPE, text=True) for i in (2, 1, 0)]
    try:
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    if any(process.returncode for process in processes):
        raise SystemExit("MPyC failed, or gave a wrong product.")
    theirs = sum(float(output) for output in outputs)
    a, b = unit_rows(MPYC_ROWS, MPYC_FEATURES)
    ours = seconds(lambda: cosines(a, b))
    return {
        "rows": MPYC_ROWS,
        "features": MPYC_FEATURES,
        "mpyc_seconds": theirs,
        "times_faster": theirs / ours,
    }


def beside_open(features):
    """How far a transport on two sites' products lies from the one on their rows."""
    rng, basis = np.random.default_rng(0), os.urandom(32)
    x = rng.normal(size=(2, 300, features)) + rng.normal(size=(2, 1, features)) * 0.5
    x /= np.linalg.norm(x, axis=2, keepdims=True)
    y, costs = rng.integers(2, size=(2, 300)), Costs(0.25, np.array([[[0, 0.5], [0.5, 0]]]))
    a, b = (du_rounds(basis, *site).product for site in zip(x, y, strict=True))
    masked, plain = solve(a.cosines(b), a.classes, b.classes, costs), solve(x[0] @ x[1].T, *y, costs)
    return {"rows": 300, "features": features, "score_error": abs(masked[0].cost - plain[0].cost)}


def at_the_limit(features):
    """One site's rounds, with every party in this process."""
    rows = unit_rows(10_000, features)[0]
    tracemalloc.start()
    du_rounds(os.urandom(32), rows, np.zeros(len(rows), int))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"rows": 10_000, "features": features, "peak_mb": peak / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--large", action="store_true", help="add the memory of a site's rounds at 10,000 rows"
    )
    options = parser.parse_args()
    with threadpool_limits(1):
        lines = [
            beside_blas(1000, 30),
            beside_blas(1000, 512),
            beside_mpyc(),
            beside_open(30),
            beside_open(4096),
        ]
        if options.large:
            lines += [at_the_limit(30), at_the_limit(512)]
    if options.json:
        print(json.dumps(lines))
        return
    for line in lines:
        print(", ".join(f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in line.items()))


if __name__ == "__main__":
    main()
