"""A real federation on loopback, one process a party, for tests and benchmarks."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.relay import Relay
from kinscore.data.draft.drafting import draft, profile
from kinscore.errors import KinscoreError
from kinscore_cli.exchanging import exchange_letters
from kinscore_cli.simulation.provision import Provisioner
from kinscore_cli.simulation.study import _LOADED_LATE
from kinscore_coordinator import Client
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_site.config import Offer, Policy, SiteConfig
from kinscore_site.site import Site
from kinscore_wire.pki.authority import Authority
from kinscore_wire.program.audit import AuditLog
from tests.postgres import free_port

# Forked from a server that has loaded the libraries, so that a party starts in milliseconds.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "kinscore_cli.main",
        "kinscore_cli.simulation.study",
        *_LOADED_LATE,
        "opendp.prelude",
        "scipy.special",
        "sqlalchemy.dialects.sqlite",
        "pytest",
    ]
)
COORDINATOR = "coordinator"
GENEROUS = {
    "samples": ("stand-in", "real"),
    "approval": "automatic",
    "max_rho_total": 1000.0,
    "max_results": 100_000,
    "max_rows_exposed": 100_000,
}


def kinscore(*arguments, **options):
    """Run the command as a user would."""
    command = [sys.executable, "-m", "kinscore_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def write_site(path, seed, rows=150, shift=0.0):
    generator = np.random.default_rng(seed)
    sick = generator.random(rows) < 0.4
    age, pulse = generator.normal(55 + 8 * sick + shift, 8), generator.normal(75 + 10 * sick + shift, 9)
    ward = generator.choice(["north", "south", "east"], rows)
    lines = (
        f"{a:.1f},{p:.1f},{w},{'yes' if s else 'no'}"
        for a, p, w, s in zip(age, pulse, ward, sick, strict=True)
    )
    path.write_text("\n".join(["age,pulse,ward,sick", *lines, ""]))
    return path


def _party(arguments, log, tamper):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    if tamper:
        tamper()
    from kinscore_cli.main import main

    sys.argv = ["kinscore", *arguments]
    main()


class Federation:
    """`sites` is a list of names, for generated data, or a mapping of names to files.

    `policy` and `coordinator` override config values. With `link`, the arguments of a `Relay`, each site
    reaches the coordinator through a relay of its own. `timed` are the `time` and `horizon` of an event.
    The sites `by_folder` have no agent.
    """

    def __init__(
        self,
        folder,
        sites=("a", "b", "c"),
        *,
        label="sick",
        policy=None,
        coordinator=None,
        link=None,
        by_folder=(),
        **timed,
    ):
        self.folder, self.port = Path(folder), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.stick = self.folder / "stick"
        self._stack, self.processes, self.relays = ExitStack(), {}, {}
        self._policy, self._link = Policy(**GENEROUS | (policy or {})), link
        if not isinstance(sites, dict):
            sites = {name: write_site(self.folder / f"{name}.csv", seed) for seed, name in enumerate(sites)}
        self.files, self.by_folder = {}, by_folder
        self.schema, _ = draft([profile(name, path, label=label, **timed) for name, path in sites.items()])
        self.schema_path = self.folder / "schema.toml"
        self.schema_path.write_text(self.schema.to_toml())
        self._provisioner = Provisioner(self.folder)
        config = CoordinatorConfig(format=1, listen=self.address, **coordinator or {})
        self.folders = {COORDINATOR: self._provisioner.coordinator(config)}
        self.operator = self._provisioner.operator(self.address)
        self.authority = Authority(self.folder / "authority")
        self.add(sites)
        self.client = self._stack.enter_context(Client(self.operator))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)
        self._stack.close()

    def add(self, files):
        """Sign more sites. Their agents are not started."""
        configs = {}
        for name, path in files.items():
            route = {"coordinator": self.address, "by_folder": name in self.by_folder}
            if self._link is not None:
                relay = self.relays[name] = self._stack.enter_context(Relay(self.port, **self._link))
                near = f"127.0.0.1:{relay.port}"
                route |= {"proxy": f"http://{near}"} if self._link.get("proxy") else {"coordinator": near}
            offer = Offer(schema=self.schema_path, path=Path(path).absolute())
            configs[name] = SiteConfig(format=1, policy=self._policy, datasets={"data": offer}, **route)
        self.files |= files
        self.folders |= self._provisioner.sites(configs)
        (self.folders[COORDINATOR] / "roster.json").write_bytes(self.authority.roster_path.read_bytes())

    def start(self, *names, tamper=None):
        """Start these parties (by default all), and wait until they are online.

        `tamper` maps a party to a picklable function that runs in its process first.
        """
        names = names or tuple(name for name in self.folders if name not in self.by_folder)
        for name in sorted(names, key=lambda name: name != COORDINATOR):
            self.spawn(name, (tamper or {}).get(name))
            if name == COORDINATOR:
                until(lambda: self.online() is not None)
        until(lambda: set(names) - {COORDINATOR} <= (self.online() or set()))
        return self

    def spawn(self, name, tamper=None):
        arguments = [COORDINATOR if name == COORDINATOR else "site", "run", "--dir", str(self.folders[name])]
        self.processes[name] = PROCESSES.Process(target=_party, args=(arguments, self._log(name), tamper))
        self.processes[name].start()

    def kill(self, name, number=signal.SIGKILL):
        process = self.processes.pop(name)
        if process.is_alive():
            os.kill(process.pid, number)
        process.join(60)
        return process.exitcode

    def online(self):
        try:
            return {site.name for site in self.client.sites() if site.online}
        except KinscoreError:
            return None

    def submit(self, **options):
        return self.client.submit(self.schema, **options).id

    def run(self, **options):
        return self.wait(self.submit(**options))

    def wait(self, study, timeout=180):
        return self.client.wait(study, timeout=timeout)

    def exchange(self, name, folder=None):
        """What `site exchange --yes` does, in this process."""
        exchange_letters(self.folders[name], folder or self.stick, False, lambda _: True)

    def carry(self, folder=None):
        return [each.remark for each in self.client.carry(folder or self.stick)]

    def trip(self, *names):
        """From the coordinator to these sites, and back."""
        self.carry()
        for name in names:
            self.exchange(name)
        return self.carry()

    def site(self, name):
        site = Site(self.folders[name])
        self._stack.callback(site.ledger.close)
        return site

    def set_policy(self, name, **values):
        config = SiteConfig.load(self.folders[name])
        changed = config.model_copy(update={"policy": Policy(**config.policy.model_dump() | values)})
        (self.folders[name] / "site.toml").write_text(changed.commented())

    def audit(self, name, event=None):
        return [entry for entry in AuditLog(self.folders[name]).entries() if event in (None, entry["event"])]

    def log(self, name):
        return [json.loads(line) for line in self._log(name).read_text().splitlines()]

    def _log(self, name):
        return self.folders[name] / "stderr.log"
