"""The calls that a site agent makes."""

import asyncio
import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

import grpc

from kinscore.errors import ProtocolError, RefusedError
from kinscore_coordinator.calls.access import Context, metadata
from kinscore_coordinator.calls.exchange import Dispatcher
from kinscore_coordinator.calls.presence import Session
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.storage.store import StoreError
from kinscore_coordinator.studies.carrying import Carrying
from kinscore_coordinator.studies.scheduler import Scheduler, describe
from kinscore_wire.link import tls
from kinscore_wire.link.channel import Channel
from kinscore_wire.pki.certificates import Holder, sign
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1.enrolment_pb2 import Updates
from kinscore_wire.v1.site_pb2 import (
    AttendRequest,
    DeclineReply,
    DeclineRequest,
    Notice,
    Standing,
    Welcome,
    WithdrawReply,
    WithdrawRequest,
)

_log = logging.getLogger(__name__)
_RECHECK_SECONDS = 1.0
"""How soon an idle connection notices a revocation or an expiry."""


@dataclass
class SiteService:
    mailbox: Mailbox
    dispatcher: Dispatcher
    scheduler: Scheduler
    carrying: Carrying

    @property
    def me(self) -> Identity:
        return self.mailbox.me

    async def Attend(self, request: AttendRequest, context: Context) -> None:
        access, trust = self.dispatcher.access, self.me.trust
        holder = await access.admit(context, "Attend", "site")
        try:
            # A newcomer's credential holds the roster that names it, so joining needs no other step here.
            trust.adopt(request.roster)
        except ProtocolError as error:
            await access.refuse(context, holder.name, "Attend", str(error))
        signature = sign(self.me.key, tls.welcome_claim(request.nonce, holder.name))
        roster = trust.signed_roster
        welcome = Welcome(certificate=self.me.holder.der, signature=signature, roster=roster)
        with ExitStack() as stack:
            try:
                session = stack.enter_context(
                    self.dispatcher.presence.attend(holder, partial(self._documents, holder))
                )
            except RefusedError as error:
                await access.refuse(
                    context, holder.name, "Attend", str(error), grpc.StatusCode.ALREADY_EXISTS
                )
            _log.info("site online", extra={"site": holder.name})
            stack.callback(_log.info, "site offline", extra={"site": holder.name})
            stack.callback(asyncio.create_task(self._welcome(holder.name)).cancel)
            await context.write(Notice(welcome=welcome))
            await self._notify(session, roster, context)

    async def _welcome(self, site: str) -> None:
        with suppress(StoreError):
            await self.scheduler.welcome(site)
            await self.carrying.note_online(site)

    def _documents(self, site: Holder) -> tuple[bytes, Updates]:
        return self.me.trust.signed_roster, self.mailbox.updates(site)

    async def _notify(self, session: Session, roster: bytes, context: Context) -> None:
        last_sent, updates = time.monotonic(), Updates()
        while True:
            notices = []
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    notices.append(await session.notices.get())
            await self.dispatcher.access.check(context, session.holder, "Attend")
            # A roster also tells the agent to collect its updates.
            current = self._documents(session.holder)
            if (roster, updates) != current:
                roster, updates = current
                notices.insert(0, Notice(roster=roster))
            if not notices and time.monotonic() - last_sent >= tls.HEARTBEAT_SECONDS:
                notices.append(Notice())
            for notice in notices:
                async with asyncio.timeout(self.dispatcher.deadline):
                    await context.write(notice)
                last_sent = time.monotonic()

    async def Work(self, _: object, context: Context) -> None:
        access = self.dispatcher.access
        holder = await access.caller(context)
        asked = self.dispatcher.presence.unanswered(holder, metadata(context, tls.TASK_KEY))
        if asked is None:
            # Only these count against the rate. The others were asked for, in an admitted session.
            await access.admit(context, "Work", "site")
            reason = "No such task waits for this site."
            await access.refuse(context, holder.name, "Work", reason, grpc.StatusCode.NOT_FOUND)
        session, request = asked
        check = partial(self.me.trust.check, holder, "site")
        await session.serve(request, Channel(context, check, self.dispatcher.deadline))

    async def AskStanding(self, _: object, context: Context) -> Standing:
        holder = await self.dispatcher.access.admit(context, "AskStanding", "site")
        try:
            return await self.scheduler.standing(holder)
        except StoreError as error:
            await context.abort(grpc.StatusCode.INTERNAL, str(error))

    async def Decline(self, request: DeclineRequest, context: Context) -> DeclineReply:
        holder = await self.dispatcher.access.admit(context, "Decline", "site")
        try:
            await asyncio.shield(self.scheduler.decline(holder.name, request.studies))
        except (StoreError, OSError) as error:
            await context.abort(grpc.StatusCode.INTERNAL, describe(error))
        return DeclineReply()

    async def Withdraw(self, request: WithdrawRequest, context: Context) -> WithdrawReply:
        holder = await self.dispatcher.access.admit(context, "Withdraw", "site")
        try:
            if request.rejoin:
                await asyncio.shield(self.scheduler.rejoin(holder.name))
                return WithdrawReply()
            return WithdrawReply(studies=await asyncio.shield(self.scheduler.withdraw(holder.name)))
        except (StoreError, OSError) as error:
            await context.abort(grpc.StatusCode.INTERNAL, describe(error))
