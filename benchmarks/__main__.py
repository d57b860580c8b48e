"""Run every benchmark in turn, or those named: python -m benchmarks [solver product ...]"""

import subprocess
import sys

ALL = {
    "solver": [],
    "product": ["--large"],
    "study": [],
    "stand_ins": [],
    "blind": ["--service"],
    "sources": [],
    "streaming": [],
    "scale": [],
    "release": [],
    "faults": [],
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ALL):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(ALL)}.")
    failed = []
    for name in sys.argv[1:] or ALL:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *ALL[name]], check=False).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
