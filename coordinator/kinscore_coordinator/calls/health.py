"""gRPC's health check: the coordinator's answer, and the probe that asks with its own certificate."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc
from cryptography import x509
from grpc_health.v1 import health_pb2, health_pb2_grpc

from kinscore.errors import KinscoreError
from kinscore_coordinator.config import CoordinatorConfig
from kinscore_wire.link import tls
from kinscore_wire.pki.identity import Identity
from kinscore_wire.program.service import check_disk

if TYPE_CHECKING:
    from kinscore_coordinator.calls.access import AccessControl, Context
    from kinscore_coordinator.storage.store import Store

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_CAUSE_KEY = "kinscore-cause-bin"


@dataclass
class Health:
    """For any member in good standing: serving while both the folder and the database take a write."""

    access: "AccessControl"
    store: "Store"
    folder: Path

    async def Check(self, _: object, context: "Context") -> Any:
        await self.access.admit(context, "Check", versioned=False)
        try:
            await asyncio.to_thread(check_disk, self.folder)
            await self.store.check_writable()
        except OSError as error:
            cause = f"The coordinator cannot use its disk: {error.strerror}."
        except KinscoreError as error:
            cause = str(error)
        else:
            return health_pb2.HealthCheckResponse(status="SERVING")
        context.set_trailing_metadata([(_CAUSE_KEY, cause.encode())])
        return health_pb2.HealthCheckResponse(status="NOT_SERVING")

    async def Watch(self, _: object, context: "Context") -> None:
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Use Check.")

    List = Watch


def probe(folder: Path) -> None:
    """Raise unless it is serving."""
    host, _, port = CoordinatorConfig.load(folder).listen.rpartition(":")
    me, address = Identity.load(folder, "coordinator"), f"{_LOOPBACK.get(host, host)}:{port}"
    # The certificate is checked against its public name, which need not resolve from this machine.
    name = (
        me.holder.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value[0].value
    )
    options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", str(name))]
    with grpc.secure_channel(address, tls.client_credentials(me), options) as channel:
        try:
            check = health_pb2_grpc.HealthStub(channel).Check
            answer, call = check.with_call(health_pb2.HealthCheckRequest(), timeout=10)
        except grpc.RpcError as error:
            raise KinscoreError(f"The coordinator at {address} does not answer: {error.details()}") from None
    if answer.status != health_pb2.HealthCheckResponse.SERVING:
        cause = dict(call.trailing_metadata()).get(_CAUSE_KEY, b"It cannot use its database.").decode()
        raise KinscoreError(f"Not serving. {cause}")
