"""The agent: it dials the coordinator, stays connected, and answers each task on a stream of its own."""

import asyncio
import logging
import random
import secrets
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import grpc

from kinscore.errors import InputError, KinscoreError, ProtocolError
from kinscore_site.config import CONFIG, SiteConfig
from kinscore_site.joining import await_admission, collect_updates
from kinscore_site.site import Site, WithdrawnError
from kinscore_site.spending import recovery, standing
from kinscore_site.spending.ledger import OlderLedgerError
from kinscore_site.study.tasks import Tasks
from kinscore_wire.link import tls
from kinscore_wire.link.channel import Channel, InterruptionError
from kinscore_wire.pki.certificates import Holder, is_signed
from kinscore_wire.program.service import log_as_json, run_until_stopped, sole_user, warn_of_expiry
from kinscore_wire.v1.site_pb2 import AttendRequest, DeclineRequest, Notice, StandingRequest
from kinscore_wire.v1.site_pb2_grpc import SiteServiceStub

if TYPE_CHECKING:
    from kinscore_wire.v1.site_pb2_grpc import SiteServiceAsyncStub

_log = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
_MOST_TASKS = 64
_DAY = 86_400.0


class Agent:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.tasks = Tasks(site)
        self._pause = _FIRST_PAUSE
        self._warned = -_DAY

    async def run(self) -> None:
        """Until cancelled, or until the site withdraws."""
        site = self._site
        site.check_member()
        _log.info("starting", extra={"site": site.name, "coordinator": site.config.coordinator})
        checking = None
        try:
            with sole_user(site.folder):
                recovery.check_folder(site)
                site.check_approval()
                checking = asyncio.create_task(self._check_data())
                while not site.withdrawn:
                    await self._connect_once()
                    await asyncio.sleep(self._pause * random.uniform(0.5, 1.5))
                    self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        finally:
            if checking:
                checking.cancel()
            self.tasks.close()

    async def _check_data(self) -> None:
        """Neither fatal nor waited for: a database may come back, and a stored release needs no data."""
        for name, offer in self._site.config.datasets.items():
            try:
                await self.tasks.read(partial(self.tasks.catalogue.open, offer))
            except KinscoreError:
                _log.warning(
                    "unreadable data set", extra={"dataset": name, "cause": "see `kinscore site check`"}
                )

    async def _connect_once(self) -> None:
        site = self._site
        running: set[asyncio.Task[None]] = set()
        try:
            site.reload_identity()
            self._warn_daily()
            config = site.config
            keys = site.identity.tls_keys
            async with tls.dial(grpc.aio.secure_channel, config.coordinator, config.proxy, keys) as channel:
                await self._attend(channel, running)
        except grpc.aio.AioRpcError as error:
            _log.warning("disconnected", extra={"code": error.code().name, "cause": tls.cause(error)})
        except (OlderLedgerError, WithdrawnError):
            raise
        except (KinscoreError, OSError) as error:
            _log.warning("disconnected", extra={"cause": str(error) or "The coordinator fell silent."})
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _attend(self, channel: grpc.aio.Channel, running: set[asyncio.Task[None]]) -> None:
        site, nonce, stub = self._site, secrets.token_bytes(32), SiteServiceStub(channel)
        dialled_as = site.identity
        request = AttendRequest(nonce=nonce, roster=site.trust.signed_roster)
        call = stub.Attend(request, metadata=tls.METADATA)
        coordinator = None
        while not site.withdrawn:
            async with asyncio.timeout(3 * tls.HEARTBEAT_SECONDS):
                notice = await call.read()
            if not isinstance(notice, Notice):
                raise InterruptionError("The coordinator ended the connection.")
            if coordinator is None:
                coordinator = self._welcomed(notice, nonce)
                held = await stub.AskStanding(
                    StandingRequest(), metadata=tls.METADATA, timeout=standing.DEADLINE
                )
                recovery.check_standing(site, held, fresh=True)
                _log.info("connected", extra={"coordinator": coordinator.name})
                self._pause = _FIRST_PAUSE
            if notice.roster:
                self._adopt(notice.roster)
            site.peers.check(coordinator, "coordinator")
            if notice.roster:
                await collect_updates(site, channel)
            if site.identity is not dialled_as and not (self.tasks.running or notice.task):
                _log.info("reconnecting", extra={"cause": "The certificate was renewed."})
                return
            self._warn_daily()
            if notice.HasField("open_studies"):
                site.close_all_but(still_open := set(notice.open_studies.studies))
                # A person may have stopped one while the coordinator was out of reach.
                if stopped := still_open.intersection(site.stopped_studies()):
                    declining = DeclineRequest(studies=stopped)
                    await stub.Decline(declining, metadata=tls.METADATA, timeout=standing.DEADLINE)
            if notice.task:
                if len(running) >= _MOST_TASKS:
                    raise ProtocolError(f"The coordinator asks for more than {_MOST_TASKS} tasks at once.")
                task = asyncio.create_task(self._work(stub, notice.task, coordinator))
                running.add(task)
                task.add_done_callback(running.discard)

    def _welcomed(self, notice: Notice, nonce: bytes) -> Holder:
        welcome, site = notice.welcome, self._site
        self._adopt(welcome.roster)
        coordinator = site.trust.identify(welcome.certificate)
        if not is_signed(coordinator.key, welcome.signature, tls.welcome_claim(nonce, site.name)):
            raise ProtocolError("The coordinator did not prove that it holds its certificate's key.")
        return site.peers.check(coordinator, "coordinator")

    def _adopt(self, roster: bytes) -> None:
        if self._site.trust.adopt(roster):
            _log.info("new roster", extra={"advice": "review it with `kinscore site approve --roster`"})

    def _warn_daily(self) -> None:
        if time.monotonic() - self._warned >= _DAY:
            self._warned = time.monotonic()
            warn_of_expiry(self._site.identity.holder)

    async def _work(self, stub: "SiteServiceAsyncStub", task_id: str, coordinator: Holder) -> None:
        site = self._site
        call = stub.Work(metadata=(*tls.METADATA, (tls.TASK_KEY, task_id)))
        try:
            deadline = site.config.deadline_seconds
            check = partial(site.trust.check, coordinator)
            channel = Channel(call, check, deadline)
            while await self.tasks.answer(channel) and await channel.has_more():
                pass
            # Cancelling before the coordinator has closed the stream could drop the last message.
            with suppress(TimeoutError):
                async with asyncio.timeout(deadline):
                    await call.code()
        except KinscoreError as error:
            _log.info("task interrupted", extra={"cause": str(error)})
        finally:
            call.cancel()


async def serve(folder: Path) -> None:
    if SiteConfig.load(folder).by_folder:
        raise InputError(
            "This site takes part by folder, and runs no agent. Use `kinscore site exchange FOLDER`, "
            f"or set by_folder = false in {folder / CONFIG}."
        )
    await await_admission(folder)
    await Agent(Site(folder)).run()


def run(folder: Path) -> None:
    """The agent as a program, until SIGTERM or Ctrl-C."""
    log_as_json()
    run_until_stopped(serve(folder))
