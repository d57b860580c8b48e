"""Prometheus metrics. They hold counts and times, and no name."""

import asyncio
import functools
import ssl
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from kinscore.errors import InputError, RefusedError
from kinscore_wire.link import tls
from kinscore_wire.pki import identity
from kinscore_wire.pki.identity import Credential, Identity

_DEADLINE = 10.0


@functools.lru_cache(maxsize=2)
def _context(folder: Path, credential: Credential) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=credential.authority)
    context.verify_mode = ssl.CERT_REQUIRED
    with tempfile.NamedTemporaryFile("w") as certificate:
        certificate.write(credential.certificate)
        certificate.flush()
        context.load_cert_chain(certificate.name, folder / identity.KEY)
    return context


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.sites_online = Gauge("kinscore_sites_online", "Sites that are connected", registry=registry)
        self.studies_running = Gauge(
            "kinscore_studies_running", "Studies not yet finished", registry=registry
        )
        self.pairs = Counter("kinscore_pairs", "Pairs finished", ["outcome"], registry=registry)
        self.pair_seconds = Histogram("kinscore_pair_seconds", "Time to score a pair", registry=registry)
        self.payload = Counter("kinscore_payload_bytes", "Bytes of tasks", ["direction"], registry=registry)
        self.retries = Counter("kinscore_task_failures", "Tasks that did not finish", registry=registry)
        self.refusals = Counter("kinscore_refusals", "Calls and messages refused", registry=registry)
        self.expiry = Gauge(
            "kinscore_certificate_expiry_timestamp_seconds",
            "Of the coordinator's certificate",
            registry=registry,
        )

    async def serve(self, address: str, folder: Path, current: Callable[[], Identity]) -> asyncio.Server:
        """Prometheus's own server checks no revocation, and shakes hands on its accepting thread."""
        me = current()

        def choose_certificate(connection: ssl.SSLObject, *_: object) -> None:
            connection.context = _context(folder, current().credential)

        context = _context(folder, me.credential)
        context.sni_callback = choose_certificate

        async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                async with asyncio.timeout(_DEADLINE):
                    await reader.readuntil(b"\r\n\r\n")
                    try:
                        peer = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
                        me.trust.check(me.trust.identify(peer), "operator", "coordinator")
                        status, body = "200 OK", generate_latest(self.registry)
                    except RefusedError as error:
                        self.refusals.inc()
                        status, body = "403 Forbidden", str(error).encode()
                    head = f"HTTP/1.0 {status}\r\nContent-Type: {CONTENT_TYPE_LATEST}\r\n"
                    writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
                    await writer.drain()
            writer.close()

        port = int(address.rpartition(":")[2])
        try:
            return await asyncio.start_server(
                answer, tls.host_of(address), port, ssl=context, ssl_handshake_timeout=_DEADLINE
            )
        except OSError as error:
            raise InputError(f"Cannot serve metrics on {address}: {error.strerror}.") from None
