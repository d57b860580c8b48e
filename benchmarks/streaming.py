"""Memory and time of a private study in which one site has millions of rows.

    python -m benchmarks.streaming

It runs `kinscore simulate` with no schema, so the large site's agent reads its file twice: once to
profile it and once to score it. The other site has 5,000 rows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

MOST_MEGABYTES = 1000
MOST_TIME_RATIO = 12
_PIECE = 50_000


def piece(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """30 columns: 20 measurements, of which one is often missing, 6 flags, 3 categories and a label."""
    risk = random.normal(size=rows)
    columns = {f"lab_{at}": (50 + 10 * (0.5 * risk + random.normal(size=rows))).round(2) for at in range(20)}
    columns["lab_0"][random.random(rows) < 0.1] = np.nan
    columns |= {f"flag_{at}": (random.random(rows) < 0.3).astype(np.int8) for at in range(6)}
    wards = pl.Series(["north", "south", "east", "west"])
    words = {f"ward_{at}": wards.gather(random.integers(0, 4, rows)) for at in range(3)}
    dead = (risk + random.normal(size=rows) > 1.5).astype(np.int8)
    return pl.DataFrame({**columns, **words, "dead": dead}).fill_nan(None)


def write(path: Path, rows: int, seed: int) -> Path:
    random = np.random.default_rng(seed)
    with path.open("wb") as file:
        for start in range(0, rows, _PIECE):
            piece(random, min(_PIECE, rows - start)).write_csv(file, include_header=start == 0)
    return path


def simulate(large: Path, small: Path, rows: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds of all processes, and the megabytes of the largest process at its peak."""
    command = [sys.executable, "-m", "kinscore_cli", "simulate", large, small, "--label", "dead", "--json"]
    start, seconds, peak = time.perf_counter(), {}, 0
    with tempfile.TemporaryFile() as output, psutil.Popen(command, stdout=output) as launcher:
        while launcher.poll() is None:
            with suppress(psutil.Error):
                for process in [launcher, *launcher.children(recursive=True)]:
                    seconds[process.pid] = sum(process.cpu_times()[:2])
                    peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        if launcher.returncode:
            raise subprocess.CalledProcessError(launcher.returncode, command)
        output.seek(0)
        scored = {site["name"]: site["rows"] for site in json.load(output)["sites"]}
    if abs(scored[large.stem] - rows) > 20:
        raise SystemExit(f"The study used {scored[large.stem]:,} of {rows:,} rows.")
    return time.perf_counter() - start, sum(seconds.values()), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=5_000_000, help="also runs a tenth of these")
    most = parser.parse_args().rows
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        small = write(Path(folder, "small.csv"), 5000, seed=1)
        print("| rows | file, MB | wall, s | CPU, s | largest process, MB |\n|---|---|---|---|---|")
        for rows in (most // 10, most):
            large = write(Path(folder, "large.csv"), rows, seed=0)
            runs.append(simulate(large, small, rows))
            figures = " | ".join(f"{figure:.0f}" for figure in (large.stat().st_size / 1e6, *runs[-1]))
            print(f"| {rows:,} | {figures} |", flush=True)
    wall, cpu, _ = np.divide(runs[1], runs[0])
    print(f"Ten times the rows: {wall:.1f} times the wall time, {cpu:.1f} times the CPU time.")
    if cpu > MOST_TIME_RATIO or runs[1][2] > MOST_MEGABYTES:
        raise SystemExit(f"Missed a target: {MOST_TIME_RATIO} times the time, {MOST_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
