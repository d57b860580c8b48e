"""`kinscore compare` on two tables of 3,000 columns, beside the release: python -m benchmarks.wide"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tests.release.environment import released_python

ROWS, COLUMNS = 1000, 3000
TARGET = 1 / 3
TURNS = 3
"""Load on the machine only adds CPU time, so each version's least counts."""


def write_site(path: Path, seed: int) -> Path:
    """Four fifths of the columns are measurements, and the rest counts."""
    random = np.random.default_rng(seed)
    columns = {
        f"gene_{at}": random.normal(seed / 5, 1, ROWS).round(3) if at % 5 else random.poisson(2, ROWS)
        for at in range(COLUMNS)
    }
    pl.DataFrame(columns | {"y": random.integers(0, 2, ROWS)}).write_csv(path)
    return path


def compare(python: str | Path, files: list[Path]) -> tuple[float, float]:
    """The CPU seconds from start to exit, and the score."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [python, "-m", "kinscore_cli", "compare", *files, "--label", "y", "--json"]
    output = subprocess.run(command, check=True, capture_output=True, cwd=files[0].parent).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, json.loads(output)["pairs"][0]["score"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = [write_site(Path(folder, f"site-{seed}.csv"), seed) for seed in (0, 1)]
        pythons = (released_python(), sys.executable)
        turns = [[compare(python, files) for python in pythons] for _ in range(TURNS)]
    (old, old_score), (new, score) = map(min, zip(*turns, strict=True))
    print(f"release: {old:.1f} CPU-seconds, score {old_score:.9f}")
    print(f"now:     {new:.1f} CPU-seconds, score {score:.9f}")
    print(f"ratio:   {new / old:.2f} (target: at most {TARGET:.2f})")


if __name__ == "__main__":
    main()
