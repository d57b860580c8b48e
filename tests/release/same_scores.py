"""Show that `kinscore compare` gives the release's JSON, to 1e-9, on each folder of the real data.

python -m tests.release.same_scores [--every-field] [FOLDER...]
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.release.differences import ADVICE, PROSE, differences
from tests.release.environment import ROOT, released_python

DATA = Path(os.environ.get("KINSCORE_DATA", ROOT.parent / "shared" / "data"))
SCHEMAS = Path(__file__).parent / "recorded" / "2" / "schemas"
LABELS = {
    "heart": "14",
    "gusto": "day30",
    "lending": "Class",
    "weather": "avg_temp",
    "brca": "E",
    "survival": "event",
}


def cases(folders):
    """Each folder under a drafted schema, and under the release's example if it had one."""
    for folder in folders:
        files = sorted(path for path in (DATA / folder).iterdir() if path.suffix != ".md")
        yield f"{folder}, drafted", [*files, "--label", LABELS.get(folder, "y")]
        if (schema := SCHEMAS / f"{folder}.toml").exists():
            yield f"{folder}, given a schema", [*files, "--schema", schema]


def compare(python, arguments):
    command = [*python, "-m", "kinscore_cli", "compare", *arguments, "--json"]
    return subprocess.run(command, capture_output=True, text=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every-field", action="store_true", help="Also compare the advice and the prose.")
    parser.add_argument("folders", nargs="*", help="By default, all.")
    options = parser.parse_args()
    leaves = {str(path.parent.relative_to(DATA)) for path in DATA.rglob("*.*") if path.suffix != ".md"}
    ignored = frozenset() if options.every_field else ADVICE | PROSE
    passed = failed = 0
    for name, arguments in cases(options.folders or sorted(leaves)):
        # -I, or a PYTHONPATH could hand the release today's code.
        released = compare([released_python(), "-I"], arguments)
        if released.returncode:
            print(f"{name}: the release cannot read it. {released.stderr.strip()}", flush=True)
            continue
        result, today = json.loads(released.stdout), compare([sys.executable], arguments)
        found = [today.stderr] if today.returncode else differences(result, json.loads(today.stdout), ignored)
        print(
            f"{name}: {len(result['pairs'])} pairs, {len(found)} differences",
            *found[:5],
            sep="\n  ",
            flush=True,
        )
        passed, failed = passed + (not found), failed + bool(found)
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
