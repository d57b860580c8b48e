"""A Dask cluster that is fit to see cosines: its key, its scheduler and its workers.

Dask has no roles: whoever passes its TLS handshake may run code on every node, and the coordinator unpickles
what the nodes answer. So the cluster trusts exactly one certificate, which signs itself and has no tie to the
federation's authority. A certificate for each node would separate nothing.
"""

import asyncio
import logging
import re
import resource
import ssl
import time
import tomllib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from kinscore.errors import InputError, KinscoreError
from kinscore_coordinator.config import COORDINATOR_CONFIG, CoordinatorConfig
from kinscore_wire.link import tls
from kinscore_wire.pki import certificates
from kinscore_wire.program import files

CLUSTER_KEY = "cluster.pem"

_log = logging.getLogger(__name__)
_SUBJECT = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "kinscore cluster")])
_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(minutes=5)
_HANDSHAKE_SECONDS = 10
_HOW_TO_GET_A_KEY = "`kinscore cluster init` makes it in the coordinator's folder. Copy it to each node."
_DASK_SETTINGS = {
    "distributed.scheduler.no-workers-timeout": "120s",
    # Cosines travel inside their task on purpose: the scheduler can then replace a worker that dies.
    "distributed.admin.large-graph-warning-threshold": "1TB",
    # Otherwise the scheduler keeps its last thousand messages to each worker, with the cosines in them.
    "distributed.admin.low-level-log-length": 0,
    "distributed.worker.profile.enabled": False,
}


def init(folder: Path, scheduler: str) -> Path:
    """Point the coordinator in `folder` at a scheduler, and return the cluster's key, which is made once."""
    check_scheduler(scheduler)
    CoordinatorConfig.load(folder)
    config, key = folder / COORDINATOR_CONFIG, folder / CLUSTER_KEY
    # One line changes, so that the administrator's own comments stay.
    text, line = files.read(config).decode("utf-8-sig"), f'cluster = "{scheduler}"'
    old = re.search(r"(?m)^[ \t]*cluster[ \t]*=.*", text) or re.search(r"(?m)^# cluster =.*", text)
    after = text[: old.start()] + line + text[old.end() :] if old else f"{text.rstrip()}\n{line}\n"
    try:
        tomllib.loads(after)
    except tomllib.TOMLDecodeError:
        raise InputError(f"{config}: delete the setting `cluster`, and run this again.") from None
    if not key.exists():
        files.write_private(key, _new_key())
    _check_key(key)
    files.write_private(config, after.encode())
    return key


def check_scheduler(address: str) -> None:
    with suppress(ValueError):
        if address.startswith("tls://") and tls.check_address(address.removeprefix("tls://")):
            return
    raise InputError(
        f"The cluster's address {address!r} is not tls://host:port. Solves hold cosines, so they travel "
        "only over TLS."
    )


def security(folder: Path) -> Any:
    """Load Dask, and return the settings that put every link under the cluster's key in `folder`."""
    try:
        import dask
        from distributed import Security
    except ImportError:
        raise InputError("A cluster needs Dask. Install kinscore with its `cluster` extra.") from None
    key = folder.absolute() / CLUSTER_KEY
    _check_key(key)
    dask.config.set(_DASK_SETTINGS)
    # Dask brings a log handler of its own, and below this level it quotes messages that it cannot read.
    dask_log = logging.getLogger("distributed")
    dask_log.handlers, dask_log.propagate = [], True
    dask_log.setLevel(logging.WARNING)
    paths = {
        f"tls_{role}_{part}": str(key)
        for role in ("client", "scheduler", "worker")
        for part in ("cert", "key")
    }
    return Security(
        require_encryption=True, tls_min_version=ssl.TLSVersion.TLSv1_3, tls_ca_file=str(key), **paths
    )


async def reach(scheduler: str, secured: Any, seconds: float) -> str:
    """Wait for a scheduler that holds the same key, and return the address of this machine that faces it.

    Dask would retry without saying what is wrong.
    """
    host, port = tls.host_of(scheduler.removeprefix("tls://")), int(scheduler.rpartition(":")[2])
    context = secured.get_connection_args("client")["ssl_context"]
    deadline, told = time.monotonic() + seconds, False
    while True:
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                _, writer = await asyncio.open_connection(host, port, ssl=context)
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"The server at {scheduler} does not hold the key in {secured.tls_ca_file} "
                f"({error.verify_message}). Check the address, and give every node the same file."
            ) from None
        except OSError as error:
            cause = error.strerror or "no answer to TLS"
        else:
            near = str(writer.get_extra_info("sockname")[0])
            writer.close()
            return f"[{near}]" if ":" in near else near
        if time.monotonic() >= deadline:
            raise KinscoreError(
                f"Cannot reach the cluster's scheduler at {scheduler}: {cause}. Start `kinscore cluster "
                f"scheduler` there, or delete `cluster` from {COORDINATOR_CONFIG}."
            )
        if not told:
            _log.warning("waiting for the scheduler", extra={"scheduler": scheduler, "cause": cause})
            told = True
        await asyncio.sleep(0.5)


async def run_scheduler(folder: Path, listen: str) -> None:
    """Until cancelled."""
    place, secured = _place(listen), security(folder)
    from distributed import Scheduler

    with _scratch() as scratch:
        # The other extensions serve the dashboard and data frames, and some keep a record of every task.
        node = _without_http(Scheduler)(
            security=secured, local_directory=scratch, extensions={"stealing": _work_stealing()}, **place
        )
        await _serve(node, listen)


async def run_worker(folder: Path, scheduler: str, threads: int | None, listen: str | None) -> None:
    """Until cancelled. A Dask worker ends with its scheduler, so a new one waits for the next."""
    check_scheduler(scheduler)
    place, secured = _place(listen) if listen else {}, security(folder)
    from distributed import Worker

    with _scratch() as scratch:
        while True:
            near = await reach(scheduler, secured, float("inf"))
            # A plain dict in place of Dask's buffer, which spills to disk.
            node = _without_http(Worker)(
                scheduler,
                security=secured,
                nthreads=threads,
                data={},
                memory_limit=0,
                local_directory=scratch,
                extensions={},
                **place or _place(f"{near}:0"),
            )
            await _serve(node, listen or near)
            _log.warning("scheduler lost", extra={"scheduler": scheduler})


async def _serve(node: Any, place: str) -> None:
    try:
        try:
            await node
        except RuntimeError as error:
            raise InputError(f"Cannot listen on {place}: {error.__cause__ or error}.") from None
        _log.info("listening", extra={"address": node.listen_address})
        await node.finished()
    finally:
        await node.close()


def _without_http(kind: type) -> Any:
    """Even with no dashboard, Dask serves logs and task names over plain HTTP, and no setting stops it."""
    return type(kind.__name__, (kind,), {"start_http_server": lambda *_, **__: None})


def _work_stealing() -> type:
    """Dask's own keeps a dead worker's record, and through it the shares of the task that it was running."""
    from distributed.stealing import WorkStealing

    def remove_worker(self: Any, scheduler: Any, worker: str, **details: Any) -> None:
        WorkStealing.remove_worker(self, scheduler, worker, **details)
        for state in (*self.in_flight_tasks, *self.in_flight_occupancy):
            if state.address == worker:
                state.executing = {}

    return type("WorkStealing", (WorkStealing,), {"remove_worker": remove_worker})


def _scratch() -> TemporaryDirectory[str]:
    """Dask wants a folder for its lock files. A core dump is the other way for cosines to reach a disk."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return TemporaryDirectory(prefix="kinscore-cluster-")


def _place(listen: str) -> dict[str, object]:
    try:
        host, _, port = tls.check_address(listen).rpartition(":")
    except ValueError as error:
        raise InputError(f"--listen: {error}.") from None
    return {"protocol": "tls", "host": host, "port": int(port)}


def _new_key() -> bytes:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(_SUBJECT)
        .issuer_name(_SUBJECT)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    return certificates.key_pem(key) + certificate.public_bytes(serialization.Encoding.PEM)


def _check_key(path: Path) -> None:
    """Every certificate in the file is trusted, so the federation's must not be among them."""
    key = certificates.load_key(path, _HOW_TO_GET_A_KEY)
    try:
        found = x509.load_pem_x509_certificates(files.read(path))
    except ValueError:
        found = []
    if [(c.subject, c.issuer, c.public_key()) for c in found] != [(_SUBJECT, _SUBJECT, key.public_key())]:
        raise InputError(
            f"{path} must hold the cluster's own key and certificate, and nothing else. {_HOW_TO_GET_A_KEY}"
        )
    if found[0].not_valid_after_utc < datetime.now(UTC):
        raise InputError(f"{path} has expired. Delete it. {_HOW_TO_GET_A_KEY}")
