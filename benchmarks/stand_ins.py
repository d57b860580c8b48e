"""The CPU time of the GUSTO study on stand-ins, over that on real rows: python -m benchmarks.stand_ins"""

import resource
import subprocess
import sys

from studies.real_sites import DATA

MOST_RATIO = 1.2
REPEATS = 2


def cpu_seconds(sample: str) -> float:
    """Of `kinscore simulate`, its coordinator and its 16 agents."""
    files = sorted((DATA / "gusto").glob("*.csv"))
    command = [sys.executable, "-m", "kinscore_cli", "simulate", *files, "--label", "day30", "--json"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*command, "--sample", sample], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    runs = [(cpu_seconds("stand-in"), cpu_seconds("real")) for _ in range(REPEATS)]
    stand_ins, real = map(min, zip(*runs, strict=True))
    print(f"CPU: {stand_ins:.1f} s on stand-ins, {real:.1f} s on real rows, {stand_ins / real:.2f} times")
    if stand_ins > MOST_RATIO * real:
        raise SystemExit(f"Missed the target of {MOST_RATIO} times.")


if __name__ == "__main__":
    main()
