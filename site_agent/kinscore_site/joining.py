"""How the agent gets its first credential, and later its renewals and new schemas."""

import asyncio
import logging
from pathlib import Path

import grpc

from kinscore.errors import InputError, KinscoreError, RefusedError
from kinscore_site.config import SiteConfig
from kinscore_site.site import Site
from kinscore_wire.joining import applying
from kinscore_wire.link import tls
from kinscore_wire.pki import identity
from kinscore_wire.v1.enrolment_pb2 import CollectRequest, Updates
from kinscore_wire.v1.enrolment_pb2_grpc import EnrolmentServiceStub

_log = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0


async def await_admission(folder: Path) -> None:
    """Until the site has a credential. A refusal or an expired invitation ends the wait with its cause."""
    pause, said = _FIRST_PAUSE, ""
    while applying.is_waiting(folder):
        config = SiteConfig.load(folder)
        try:
            if await asyncio.to_thread(applying.ask, folder, config.coordinator, config.proxy):
                _log.info("admitted")
                return
            cause = "The authority has not run `kinscore federation admit` yet."
        except (InputError, RefusedError):
            raise
        except KinscoreError as error:
            cause = str(error)
        if cause != said:
            _log.info("waiting for admission", extra={"cause": cause})
        await asyncio.sleep(pause)
        pause, said = min(1.2 * pause, _LONGEST_PAUSE), cause


def take_updates(site: Site, updates: Updates) -> None:
    if updates.credential:
        identity.install_signed(site.folder, "site", updates.credential, site.trust.key)
        if identity.Identity.load(site.folder).credential != site.identity.credential:
            site.reload_identity()
            site.audit.record("certificate renewed", until=f"{site.identity.holder.expires:%Y-%m-%d}")
    if updates.schema and site.schemas.receive(updates.schema) and site.schemas.waiting(site.config):
        _log.info("new schema", extra={"advice": "review it with `kinscore site approve --schema`"})


async def collect_updates(site: Site, channel: grpc.aio.Channel) -> None:
    """A failure is logged and ends nothing: the site can go on with what it holds."""
    try:
        stub = EnrolmentServiceStub(channel)
        updates = await stub.Collect(CollectRequest(), metadata=tls.METADATA, timeout=tls.HEARTBEAT_SECONDS)
        take_updates(site, updates)
    except grpc.aio.AioRpcError as error:
        _log.warning("updates not collected", extra={"cause": error.details()})
    except (KinscoreError, OSError) as error:
        _log.warning("updates not collected", extra={"cause": str(error)})
