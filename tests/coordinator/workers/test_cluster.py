"""Solves on a real Dask scheduler and workers, one process each, on loopback."""

import asyncio
import gc
import json
import math
import os
import signal
import socket
import ssl
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import psutil
import pytest
from distributed import Client

from kinscore.errors import InputError, KinscoreError, SolverError
from kinscore.study import local
from kinscore.transport import solve as cost
from kinscore.transport.problem import Costs
from kinscore_cli.main import main
from kinscore_coordinator.config import CoordinatorConfig, create_coordinator
from kinscore_coordinator.workers import cluster, engine, executor
from kinscore_wire.pki.identity import Identity
from kinscore_wire.program import files
from tests.federation import COORDINATOR, PROCESSES, Federation, until
from tests.generated_sites import OPEN, site
from tests.parties import scored_by
from tests.postgres import free_port

EXACT = {"sample": "real", "rho": math.inf, "seed": 3, "rows": 100}
SIMULATION = {"simulation": True, "max_rho_per_study": math.inf, "max_rho_total": math.inf}
PATIENCE = 180


def _node(arguments, log, scratch, tamper):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    tempfile.tempdir = str(scratch)
    if tamper:
        tamper()
    sys.argv = ["kinscore", "cluster", *arguments]
    main()


def stall_in_the_solver(marker):
    def stall(*_):
        marker.touch()
        threading.Event().wait()

    cost._entropic = stall


def forbid_arithmetic():
    engine.solve = engine.assess = None


def stall_once(marker):
    if not marker.exists():
        marker.touch()
        time.sleep(1)
    return "solved"


def jobs_in_memory():
    gc.collect()
    return sum(type(thing) in (executor._Job, engine._Site) for thing in gc.get_objects())


class Nodes:
    """A scheduler and its workers. Their folder holds the key and nothing of a coordinator's."""

    def __init__(self, root):
        self.port, self.processes, self.root = free_port(), {}, root
        self.address = f"tls://127.0.0.1:{self.port}"
        self.config = CoordinatorConfig(format=1, listen="127.0.0.1:0", cluster=self.address)
        self.folder, self.scratch = root / "node", root / "scratch"
        self.folder.mkdir()
        self.scratch.mkdir()
        self.give_key(self.folder, cluster.init(new_coordinator(root / "first"), self.address))

    def give_key(self, folder, key=None):
        files.write_private(
            folder / cluster.CLUSTER_KEY, (key or self.folder / cluster.CLUSTER_KEY).read_bytes()
        )

    def spawn(self, name, tamper=None):
        arguments = ["worker", self.address, "--threads", "1"]
        if name == "scheduler":
            arguments = ["scheduler", "--listen", f"127.0.0.1:{self.port}"]
        arguments = ([*arguments, "--dir", str(self.folder)], self.root / f"{name}.log", self.scratch, tamper)
        self.processes[name] = PROCESSES.Process(target=_node, args=arguments)
        self.processes[name].start()

    def start(self, *names):
        """Also those that run already, so that a test can stand alone."""
        for name in set(names) - set(self.processes):
            (self.root / f"{name}.log").write_text("")
            self.spawn(name)
        until(lambda: all('"listening"' in self.log(name) for name in names), PATIENCE)

    def stop(self, name, number=signal.SIGKILL):
        process = self.processes.pop(name)
        if process.is_alive():
            os.kill(process.pid, number)
        process.join(PATIENCE)
        return process.exitcode

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def solvers(self):
        return executor.solvers(self.folder, self.config)

    @contextmanager
    def client(self):
        with Client(self.address, security=cluster.security(self.folder), set_as_default=False) as client:
            yield client


def new_coordinator(folder):
    create_coordinator(
        folder, "coordinator", ["localhost"], CoordinatorConfig(format=1, listen="127.0.0.1:0")
    )
    return folder


def start(folder, address):
    with executor.solvers(folder, CoordinatorConfig(format=1, listen="127.0.0.1:0", cluster=address)):
        pass


def listening(process):
    connections = psutil.Process(process.pid).net_connections("inet")
    return [tuple(c.laddr) for c in connections if c.status == psutil.CONN_LISTEN]


def greeting(address, key=None):
    """What a node says first to a client with this key. It greets only those whom it accepts."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key:
        context.load_cert_chain(key)
    with socket.create_connection(address, PATIENCE) as plain, context.wrap_socket(plain) as secured:
        try:
            return secured.recv(1)
        except (ssl.SSLError, ConnectionError):
            return b""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    nodes = Nodes(tmp_path_factory.mktemp("cluster"))
    yield nodes
    for name in list(nodes.processes):
        nodes.stop(name)


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("federation"), policy=SIMULATION) as federation:
        yield federation


def test_a_study_scores_as_on_the_local_pool_though_a_worker_is_killed_in_a_solve(
    nodes, federation, tmp_path
):
    def scores(study):
        assert (study.state, study.pairs_done) == ("done", 3), study.reason
        return {(p.a, p.b): (p.score, p.excess) for p in federation.client.result(study.id).pairs}

    def samples_sent():
        return sum(e["kind"] == "site's share" for site in "abc" for e in federation.audit(site, "sent"))

    if "worker" in nodes.processes:
        nodes.stop("worker")
    nodes.spawn("doomed", partial(stall_in_the_solver, tmp_path / "solving"))
    nodes.start("scheduler")
    here = scores(federation.start().run(**EXACT))
    assert samples_sent() == 3

    federation.kill(COORDINATOR, signal.SIGTERM)
    nodes.give_key(federation.folders[COORDINATOR])
    cluster.init(federation.folders[COORDINATOR], nodes.address)
    study = federation.start(COORDINATOR, tamper={COORDINATOR: forbid_arithmetic}).submit(**EXACT)
    until((tmp_path / "solving").exists, PATIENCE)
    nodes.start("worker")
    assert federation.client.status(study).state == "running"
    assert nodes.stop("doomed") == -signal.SIGKILL

    clustered = scores(federation.wait(study))
    # Each run shuffles the rows afresh, so the solver stops at another point within its tolerance.
    assert clustered == {pair: pytest.approx(values, abs=2e-5) for pair, values in here.items()}
    assert samples_sent() == 6, "no site had to send its sample again"
    assert listening(federation.processes[COORDINATOR]) in (
        [("127.0.0.1", federation.port)],
        [("::ffff:127.0.0.1", federation.port)],
    )
    with nodes.client() as client:
        until(lambda: not client.run_on_scheduler(jobs_in_memory))
        until(lambda: list(client.run(jobs_in_memory).values()) == [0])
    assert federation.kill(COORDINATOR, signal.SIGTERM) == 0
    assert federation.log(COORDINATOR)[-1]["event"] == "stopped"


def test_each_site_goes_to_the_cluster_once_and_is_forgotten(nodes, monkeypatch):
    nodes.start("scheduler", "worker")
    sites = dict(zip("abcdef", local.prepare([site(i, 60, shift=i) for i in range(6)], OPEN), strict=True))
    sent, submit = [], Client.submit

    def counted(client, task, *arguments, **options):
        sent.append(type(task))
        return submit(client, task, *arguments, **options)

    monkeypatch.setattr(Client, "submit", counted)
    with nodes.solvers() as pool, nodes.client() as client:
        for scored in asyncio.run(scored_by(pool, sites, OPEN)):
            expected = local.score_pair(sites[scored.a], sites[scored.b], OPEN).score
            assert json.loads(scored.result)["score"] == pytest.approx(expected, abs=1e-4)
        assert sent.count(executor._Parcel) == 6 < sent.count(executor._Job)
        until(lambda: not client.run_on_scheduler(jobs_in_memory))
        until(lambda: set(client.run(jobs_in_memory).values()) == {0})


def test_a_node_has_one_port_and_it_accepts_only_the_clusters_key(nodes, federation, tmp_path):
    nodes.start("scheduler", "worker")
    folder = federation.folders["a"]
    (tmp_path / "site.pem").write_text(
        (folder / "key.pem").read_text() + Identity.load(folder, "site").credential.certificate
    )
    other = cluster.init(new_coordinator(tmp_path / "other"), nodes.address)
    for name in ("scheduler", "worker"):
        (address,) = listening(nodes.processes[name])
        assert address[0] == "127.0.0.1"
        assert greeting(address, nodes.folder / cluster.CLUSTER_KEY)
        assert [greeting(address, key) for key in (None, tmp_path / "site.pem", other)] == [b""] * 3


def test_a_large_solve_is_the_same_to_the_last_bit_and_touches_no_disk(nodes):
    nodes.start("scheduler", "worker")
    random = np.random.default_rng(0)
    classes = random.integers(2, size=1700)
    cosines = random.uniform(-1, 1, (1700, 1700)).astype(np.float32)
    job = partial(cost.solve, cosines, classes, classes, Costs(0.25, np.array([[[0, 0.5], [0.5, 0]]])))
    with nodes.solvers() as pool, nodes.client() as client:
        assert pool.submit(job).result(PATIENCE) == job()
        assert set(client.run(lambda dask_worker: type(dask_worker.data)).values()) == {dict}
    assert [path for path in nodes.scratch.rglob("*") if path.is_file() and path.stat().st_size] == []
    assert [path.name for path in nodes.folder.iterdir()] == [cluster.CLUSTER_KEY]


def test_a_failed_solve_raises_its_own_error_and_logs_no_cosine(nodes):
    nodes.start("scheduler", "worker")
    classes = np.zeros(2, int)
    job = partial(cost.solve, np.full((2, 2), 0.71828), classes, classes, Costs(0.5, np.zeros((1, 1, 1))))
    with nodes.solvers() as pool, pytest.raises(InputError, match='not "slow"'):
        pool.submit(job, solver="slow").result(PATIENCE)
    assert "Compute Failed" in nodes.log("worker")
    assert "0.71828" not in nodes.log("worker") + nodes.log("scheduler")
    assert all("event" in json.loads(line) for line in nodes.log("worker").splitlines())


def test_a_worker_of_another_version_solves_nothing(nodes, monkeypatch):
    nodes.start("scheduler", "worker")
    monkeypatch.setattr(executor, "_release", lambda: "0.0.1")
    with nodes.solvers() as pool, pytest.raises(SolverError, match=r"the coordinator 0\.0\.1"):
        pool.submit(abs, -1).result(PATIENCE)


def test_a_scheduler_with_another_key_is_refused_at_once(nodes, tmp_path):
    nodes.start("scheduler")
    cluster.init(new_coordinator(tmp_path), nodes.address)
    with pytest.raises(InputError, match="does not hold the key"):
        start(tmp_path, nodes.address)


def test_a_solve_that_kills_its_workers_fails_alone(nodes):
    nodes.start("scheduler", "worker")
    with nodes.solvers() as pool, nodes.client() as client:
        client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
        with pytest.raises(SolverError, match="workers died"):
            pool.submit(os._exit, 1).result(PATIENCE)
        nodes.stop("worker")
        waiting = pool.submit(abs, -1)
        nodes.start("worker")
        assert waiting.result(PATIENCE) == 1


def test_a_cancelled_solve_leaves_the_scheduler(nodes, tmp_path):
    nodes.start("scheduler", "worker")
    with nodes.client() as client:

        def tasks():
            return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

        with nodes.solvers() as pool:
            until(lambda: tasks() == 0)
            first, second = (pool.submit(until, (tmp_path / "over").exists, PATIENCE) for _ in range(2))
            until(lambda: tasks() == 2)
            assert second.cancel()
            until(lambda: tasks() == 1)
        assert first.cancelled()
        until(lambda: tasks() == 0)
    (tmp_path / "over").touch()


def test_a_solve_outlives_its_scheduler_and_a_long_outage_is_named(nodes, tmp_path, monkeypatch):
    nodes.start("scheduler", "worker")
    with nodes.solvers() as pool:
        future = pool.submit(stall_once, tmp_path / "solving")
        until((tmp_path / "solving").exists, PATIENCE)
        nodes.stop("scheduler")
        nodes.start("scheduler")
        assert future.result(PATIENCE) == "solved"

        assert nodes.stop("worker", signal.SIGTERM) == 0
        with nodes.client() as client:
            client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "no_workers_timeout", 0.1))
        with pytest.raises(SolverError, match="has no worker"):
            pool.submit(abs, -1).result(PATIENCE)

        assert nodes.stop("scheduler", signal.SIGTERM) == 0
        monkeypatch.setattr(executor, "_OUTAGE_SECONDS", 0)
        with pytest.raises(SolverError, match="scheduler cannot be reached"):
            pool.submit(abs, -1).result(PATIENCE)


@pytest.mark.parametrize("address", ["tcp://{}", "ws://{}", "{}", "tls://127.0.0.1", ""])
def test_an_address_without_tls_is_refused(tmp_path, address):
    address = address.format(f"127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match="only over TLS"):
        cluster.init(new_coordinator(tmp_path), address)
    with pytest.raises(InputError, match="only over TLS"):
        start(tmp_path, address)


def test_a_scheduler_that_cannot_be_reached_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "_FIRST_CONTACT_SECONDS", 0)
    address = f"tls://127.0.0.1:{free_port()}"
    cluster.init(new_coordinator(tmp_path), address)
    with pytest.raises(KinscoreError, match=f"Cannot reach the cluster's scheduler at {address}"):
        start(tmp_path, address)


def test_without_dask_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="`cluster` extra"):
        start(tmp_path, f"tls://127.0.0.1:{free_port()}")


def test_a_key_file_must_be_the_clusters_own_and_private(federation, tmp_path):
    with pytest.raises(InputError, match="`kinscore cluster init` makes it"):
        cluster.security(tmp_path)
    key = cluster.init(new_coordinator(tmp_path), "tls://scheduler:8786")
    own, folder = key.read_text(), federation.folders[COORDINATOR]
    credential = Identity.load(folder, "coordinator").credential
    for content in (own + credential.authority, (folder / "key.pem").read_text() + credential.certificate):
        key.write_text(content)
        with pytest.raises(InputError, match="and nothing else"):
            cluster.security(tmp_path)
    key.write_text(own)
    key.chmod(0o644)
    with pytest.raises(InputError, match="open to other users"):
        cluster.security(tmp_path)


@pytest.mark.parametrize("text", [None, 'format = 1\nlisten = "127.0.0.1:7443"'])
def test_init_keeps_the_key_and_the_rest_of_the_config(tmp_path, text):
    config = new_coordinator(tmp_path) / "coordinator.toml"
    config.write_text("# Ask Ana first.\n" + (text or config.read_text()))
    before = CoordinatorConfig.load(tmp_path)
    key = cluster.init(tmp_path, "tls://first:8786").read_bytes()
    assert cluster.init(tmp_path, "tls://second:8786").read_bytes() == key
    assert CoordinatorConfig.load(tmp_path) == before.model_copy(update={"cluster": "tls://second:8786"})
    assert config.read_text().startswith("# Ask Ana first.\n")
