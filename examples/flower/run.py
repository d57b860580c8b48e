"""Run the app on this machine: one SuperLink, and one SuperNode for each export, on loopback alone.

python run.py result.json north.parquet south.parquet ...
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

HOST = "127.0.0.1"
START_SECONDS = 120


def free_port() -> str:
    with socket.create_server((HOST, 0)) as probe:
        return str(probe.getsockname()[1])


def wait_for(port: str, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, int(port))) == 0:
                return True
        time.sleep(0.3)
    return False


def run(result: Path, exports: list[Path], home: Path) -> None:
    """Flower's logs go to `home`, as does the table if the run succeeds."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "NO_PROXY": HOST,
        "no_proxy": HOST,
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
    }
    port = free_port()
    (home / "config.toml").write_text(f'[superlink.here]\naddress = "{HOST}:{port}"\ninsecure = true\n')
    (home / "run.toml").write_text(
        f"result = {quoted(result)}\ntable = {quoted(home / 'gains.md')}\n", "utf-8"
    )
    with ExitStack() as stack:
        log = stack.enter_context((home / "log").open("ab"))

        def start(*command: str | Path) -> subprocess.Popen[bytes]:
            process = stack.enter_context(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
            stack.callback(process.terminate)
            return process

        local = ("--insecure", "--host", HOST, "--port")
        if not wait_for(
            port, start("flower-superlink", *local, port, "--disable-runtime-dependency-installation")
        ):
            return
        for path in exports:
            link = ("--superlink", f"{HOST}:{port}")
            start("flower-supernode", *local, free_port(), *link, "--node-config", f"export={quoted(path)}")
        start(
            "flwr", "run", Path(__file__).absolute().parent, "here", "--stream", "-c", home / "run.toml"
        ).wait()


def quoted(path: Path) -> str:
    return json.dumps(str(path.absolute()), ensure_ascii=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path, help="from `kinscore study result --json`")
    parser.add_argument("exports", type=Path, nargs="+", help="from `kinscore site export`")
    arguments = parser.parse_args()
    for path in (arguments.result, *arguments.exports):
        if not path.is_file():
            parser.error(f"{path} is no file")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        run(arguments.result, arguments.exports, home)
        if not (home / "gains.md").exists():
            sys.exit((home / "log").read_text(errors="replace") + "\nThe run failed. Flower's log is above.")
        print((home / "gains.md").read_text(encoding="utf-8"), end="")


if __name__ == "__main__":
    main()
