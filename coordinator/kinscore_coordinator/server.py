"""The coordinator as a program: one TLS port for sites, operators and health checks."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, cast

import grpc
from grpc_health.v1 import health_pb2_grpc

from kinscore.errors import InputError
from kinscore_coordinator.calls.access import AccessControl
from kinscore_coordinator.calls.exchange import Dispatcher
from kinscore_coordinator.calls.health import Health
from kinscore_coordinator.calls.operator_service import OperatorService
from kinscore_coordinator.calls.presence import Presence
from kinscore_coordinator.calls.site_service import SiteService
from kinscore_coordinator.config import CoordinatorConfig, check_apart_from_authority
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.joining.service import EnrolmentService
from kinscore_coordinator.metrics import Metrics
from kinscore_coordinator.storage.store import Store
from kinscore_coordinator.studies.carrying import Carrying
from kinscore_coordinator.studies.pair import BlindPairs
from kinscore_coordinator.studies.scheduler import Scheduler
from kinscore_coordinator.studies.scoring import Scoring
from kinscore_coordinator.workers.engine import Engine
from kinscore_coordinator.workers.executor import solvers
from kinscore_wire.letters.keys import KeyRing
from kinscore_wire.link import tls
from kinscore_wire.pki.identity import Identity
from kinscore_wire.program.audit import AuditLog
from kinscore_wire.program.service import sole_user, warn_of_expiry
from kinscore_wire.v1.enrolment_pb2_grpc import add_EnrolmentServiceServicer_to_server
from kinscore_wire.v1.operator_pb2_grpc import add_OperatorServiceServicer_to_server
from kinscore_wire.v1.site_pb2_grpc import add_SiteServiceServicer_to_server

_log = logging.getLogger(__name__)


async def serve(
    folder: Path, on_listening: Callable[[int], object] = lambda port: None, *, new_database: bool = False
) -> None:
    """Until cancelled. Running studies then stop where they are, and go on at the next start."""
    config = CoordinatorConfig.load(folder)
    check_apart_from_authority(folder)
    me = Identity.load(folder, "coordinator")
    me.trust.check(me.holder)
    async with AsyncExitStack() as stack:
        stack.enter_context(sole_user(folder))
        store = Store(folder, config.database, anew=new_database)
        stack.callback(store.close)
        # The sites sync their own entries. Waiting for our disk too would hold up every stream.
        audit, metrics, presence = AuditLog(folder, unsynced=["sent"]), Metrics(), Presence()
        metrics.sites_online.set_function(lambda: len(presence.online))
        mailbox = Mailbox(folder, me)
        metrics.expiry.set_function(lambda: mailbox.me.holder.expires.timestamp())
        access = AccessControl(mailbox, audit, metrics)
        deadline = config.deadline_seconds
        dispatcher = Dispatcher(presence, access, audit, metrics, deadline, store, KeyRing(folder))
        engine = Engine(stack.enter_context(solvers(folder, config)), metrics, deadline)
        scheduler = Scheduler(
            dispatcher, Scoring(engine, BlindPairs(dispatcher, config.parallel_pairs)), mailbox, config
        )
        carrying = Carrying(mailbox, dispatcher, scheduler)
        await carrying.start()

        server = grpc.aio.server(options=tls.SERVER_OPTIONS)
        # The stubs' types know only handlers that yield. Ours write to the context, which gRPC allows too.
        add_SiteServiceServicer_to_server(
            cast(Any, SiteService(mailbox, dispatcher, scheduler, carrying)), server
        )
        add_EnrolmentServiceServicer_to_server(
            cast(Any, EnrolmentService(me.trust, mailbox, access, audit)), server
        )
        add_OperatorServiceServicer_to_server(
            cast(Any, OperatorService(me.trust, store, dispatcher, scheduler, carrying)), server
        )
        health_pb2_grpc.add_HealthServicer_to_server(Health(access, store, folder), server)
        try:
            port = server.add_secure_port(config.listen, tls.server_credentials(lambda: mailbox.me))
        except RuntimeError:
            raise InputError(
                f"Cannot listen on {config.listen}. Is another program using that port?"
            ) from None
        if config.metrics:
            stack.callback((await metrics.serve(config.metrics, folder, lambda: mailbox.me)).close)
        await server.start()
        stack.push_async_callback(server.stop, 0)
        stack.push_async_callback(scheduler.stop)
        await scheduler.start()
        _log.info("listening", extra={"host": tls.host_of(config.listen), "port": port})
        on_listening(port)
        while True:
            warn_of_expiry(mailbox.me.holder)
            await asyncio.sleep(86_400)
