"""The Compose simulation on a real engine, under a project name of its own."""

import json
import os
import re
import secrets
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PATIENCE = 1200
_FREEZE = """
import json, os, signal, sys, time
main = int(open("/proc/1/task/1/children").read().split()[0])
log, line, left = open("audit.jsonl"), "", int(sys.argv[1])
log.seek(0, os.SEEK_END)
print(flush=True)
while left:
    line += log.readline()
    if line.endswith("\\n"):
        left -= json.loads(line)["event"] == "sent"
        line = ""
    else:
        time.sleep(0.002)
os.kill(main, signal.SIGSTOP)
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {PATIENCE} s"
        time.sleep(0.5)
    return value


def documented_commands():
    """Each block and each table cell of the deployment page that runs Docker."""
    page = (ROOT / "docs" / "deploy.md").read_text()
    found = re.findall(r"(?s)```sh\n(.*?)\n```", page) + re.findall(r"(?m)\| `([^`]+)` \|$", page)
    return [text for text in found if re.search(r"docker |simulate\.py", text)]


class Project:
    def __init__(self, folder):
        self.folder, self.name = folder, f"kinscore-check-{secrets.token_hex(3)}"
        self.image = os.environ.get("KINSCORE_IMAGE", self.name)
        self.environment = os.environ | {
            "COMPOSE_PROJECT_NAME": self.name,
            "COMPOSE_FILE": str(DEPLOY / "compose.yaml"),
            "KINSCORE_IMAGE": self.image,
        }
        self.not_run = documented_commands()
        self._operator = None

    def run(self, *command, check=True, **options):
        done = subprocess.run(
            command,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
            **{"input": "", "cwd": self.folder} | options,
        )
        assert not (check and done.returncode), f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done

    def docker(self, *arguments, **options):
        return self.run("docker", *arguments, **options).stdout

    def documented(self, words):
        """The page's first command with these words."""
        command = next(text for text in documented_commands() if words in text)
        self.not_run = [text for text in self.not_run if text != command]
        return command

    def container(self, service, replica=1):
        return f"{self.name}-{service}-{replica}"

    def containers(self, *filters):
        label = f"label=com.docker.compose.project={self.name}"
        names = self.docker("ps", "--filter", label, *filters, "--format", "{{.Names}}").split()
        return [name for name in names if name != self._operator]

    def inspect(self, name):
        return json.loads(self.docker("inspect", name))[0]

    def python(self, service, program, *arguments):
        """Run a program in a service's container, and return the JSON that it prints."""
        return json.loads(self.docker("exec", self.container(service), "python", "-c", program, *arguments))

    def site(self, service, *arguments):
        return json.loads(
            self.docker("exec", self.container(service), "kinscore", "site", *arguments, "--json")
        )

    def study(self, *arguments):
        """A `kinscore study` command, in a container like that of the service `study`."""
        if self._operator is None:
            self._operator = f"{self.name}-operator"
            self.docker(
                "compose", "run", "-d", "--no-deps", "--name", self._operator, "study", "sleep infinity"
            )
        return json.loads(self.docker("exec", self._operator, "kinscore", "study", *arguments, "--json"))

    def submit(self):
        """Among the sites that are online, as nobody carries Dale's letters now."""
        sites = (f"--site={name}" for name in ("Ashby", "Brook", "Cedar"))
        return self.study("submit", "--schema", "/exchange/schema.toml", "--rows", "300", *sites)["id"]

    def end_operator(self):
        if self._operator:
            self.docker("rm", "--force", "--volumes", self._operator)
        self._operator = None

    @contextmanager
    def up(self, command):
        """Enter once the service `study` has succeeded. Leave with Ctrl-C."""

        def study_state():
            done = self.run(
                "docker", "inspect", "-f", "{{json .State}}", self.container("study"), check=False
            )
            return {} if done.returncode else json.loads(done.stdout)

        def study_ended():
            assert process.poll() is None, log.read_text()[-6000:]
            state = study_state()
            return state.get("Status") == "exited" and state["StartedAt"] != before and state

        log, before = self.folder / "up.log", study_state().get("StartedAt")
        with log.open("w") as output:
            process = subprocess.Popen(
                ["bash", "-ec", command],
                cwd=ROOT,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A job in the background inherits SIGINT as ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        try:
            assert until(study_ended)["ExitCode"] == 0, log.read_text()[-6000:]
            yield
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGINT)
            process.wait(PATIENCE)

    def study_frozen_at(self, service, messages):
        """Submit a study, and stop this party's process once it has logged so many messages of it.

        A whole study takes seconds, so a fault timed from outside could miss it.
        """
        command = ["docker", "exec", self.container(service), "python", "-c", _FREEZE, str(messages)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as watcher:
            try:
                watcher.stdout.readline()
                study = self.submit()
                assert watcher.wait(PATIENCE) == 0
            finally:
                watcher.kill()
        return study

    def thaw(self, service):
        self.docker("kill", "--signal", "CONT", self.container(service))

    def kill(self, container):
        self.docker("kill", container)
        assert self.docker("wait", container).strip() == "137"

    def remove(self):
        self.end_operator()
        self.docker(
            "compose", "--profile", "cluster", "down", "--volumes", "--remove-orphans", "--timeout", "1"
        )
        if "KINSCORE_IMAGE" not in os.environ:
            self.docker("rmi", self.image, check=False)

    def leftovers(self, project):
        label = f"label=com.docker.compose.project={project}"
        listings = (["ps", "--all"], ["network", "ls"], ["volume", "ls"])
        return [
            name for listing in listings for name in self.docker(*listing, "-q", "--filter", label).split()
        ]
