import argparse
import os
import random
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import faults
from benchmarks.faults import KINDS, Fault, survive


def run(kinds, seed):
    generator, kind = random.Random(seed), kinds[seed % len(kinds)]
    while True:
        fault = Fault.draw(kind, KINDS[kind].at_coordinator, generator)
        with tempfile.TemporaryDirectory() as folder:
            try:
                if survive(Path(folder), fault):
                    print(f"seed {seed}, {fault}: recovered", file=sys.stderr, flush=True)
                    return kind, True
            except Exception:
                print(f"seed {seed}, {fault}:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
                return kind, False


def main():
    parser = argparse.ArgumentParser(description=faults.__doc__)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--kind", action="append", choices=KINDS, help="by default, each in turn")
    parser.add_argument("--jobs", type=int, default=4, help="runs at once; some mostly wait for a time-out")
    arguments = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    kinds, seeds = arguments.kind or list(KINDS), range(arguments.first, arguments.first + arguments.runs)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = Counter(pool.map(partial(run, kinds), seeds))
    for kind in kinds:
        print(f"{kind:20} {outcomes[kind, True]:4} recovered {outcomes[kind, False]:4} did not")
    sys.exit(any(not passed for _, passed in outcomes))


if __name__ == "__main__":
    main()
