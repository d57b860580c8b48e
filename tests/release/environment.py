"""The last release, installed in an environment of its own. Run as a module, it prints that Python."""

import fcntl
import os
import subprocess
import tempfile
import venv
from pathlib import Path

COMMIT = "e95136a"
ROOT = Path(__file__).parents[2]


def released_python() -> Path:
    """The Python that runs the release, installed on first use. KINSCORE_RELEASE_PYTHON names another."""
    if given := os.environ.get("KINSCORE_RELEASE_PYTHON"):
        return Path(given).absolute()
    home = ROOT / ".venv" / f"release-{COMMIT}"
    python, installed = home / "bin" / "python", home / "installed"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            _install(home)
            installed.touch()
    return python


def _install(home: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "release.tar.gz"
        if subprocess.run(
            ["git", "-C", ROOT, "archive", "--prefix=kinscore/", "-o", source, COMMIT]
        ).returncode:
            raise RuntimeError(f"This clone lacks the commit {COMMIT}. Run `git fetch --unshallow`.")
        venv.create(home, with_pip=True, symlinks=True)
        subprocess.run([home / "bin" / "python", "-I", "-m", "pip", "install", "-q", source], check=True)


if __name__ == "__main__":
    print(released_python())
