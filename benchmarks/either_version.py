"""The CPU seconds of the solver and the two protocols, under whichever kinscore this Python has.

python -I benchmarks/either_version.py PAIR.npz
"""

import json
import sys
import time

import numpy as np

from kinscore.smpc import local, masked
from kinscore.smpc.party import Role
from kinscore.smpc.shape import PairShape

try:
    from kinscore.smpc.blind import protocol as blind
    from kinscore.transport.problem import Costs
    from kinscore.transport.solve import solve
except ImportError:
    from kinscore.metric.cost import solve
    from kinscore.metric.transport import Costs

    from kinscore.smpc import blind

BLIND_ROWS = 300


def least_seconds(work, repeats):
    """A busy machine only ever adds time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def measure(a, classes_a, b, classes_b, feature_share, labels):
    costs, cosines = Costs(float(feature_share), labels), (a @ b.T).astype(np.float32)

    def run(protocol, rows, of_sites=(), of_coordinator=()):
        shape = PairShape(rows, rows, a.shape[1], labels.shape[1])
        parties = {
            role: protocol.site(role, shape, unit[:rows], classes[:rows], *of_sites)
            for role, unit, classes in ((Role.A, a, classes_a), (Role.B, b, classes_b))
        }
        local.run(parties | {Role.COORDINATOR: protocol.coordinator(shape, *of_coordinator)})

    return {
        "the solver": least_seconds(lambda: solve(cosines, classes_a, classes_b, costs), 15),
        "the masked product": least_seconds(lambda: run(masked, len(a)), 15),
        "blind mode": least_seconds(lambda: run(blind, BLIND_ROWS, (len(labels), 1), (costs, 1)), 1),
    }


if __name__ == "__main__":
    print(json.dumps(measure(**np.load(sys.argv[1]))))
