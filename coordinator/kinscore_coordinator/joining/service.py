"""The calls by which members join and stay current. The coordinator only carries: it decides nothing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc

from kinscore.errors import ProtocolError, RefusedError
from kinscore_coordinator.calls.access import AccessControl, Context
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.studies.scheduler import describe
from kinscore_wire.pki.certificates import Holder, Role
from kinscore_wire.pki.trust import Trust
from kinscore_wire.program.audit import AuditLog
from kinscore_wire.v1 import enrolment_pb2 as pb


@dataclass
class EnrolmentService:
    trust: Trust
    mailbox: Mailbox
    access: AccessControl
    audit: AuditLog

    async def Enrol(self, application: pb.Application, context: Context) -> pb.EnrolReply:
        async with self._call(context, "Enrol", "enrolment") as invited:
            return pb.EnrolReply(credential=self.mailbox.apply(invited, application))

    async def Fetch(self, _: pb.FetchRequest, context: Context) -> None:
        async with self._call(context, "Fetch", "authority"):
            await context.write(pb.Fetched(roster=self.trust.signed_roster))
            for application in self.mailbox.waiting():
                await context.write(pb.Fetched(application=application))
            for certificate in self.mailbox.certificates():
                await context.write(pb.Fetched(certificate=certificate))

    async def Publish(self, publications: AsyncIterator[pb.Publication], context: Context) -> pb.Published:
        async with self._call(context, "Publish", "authority"):
            async for publication in publications:
                match publication.WhichOneof("body"):
                    case "roster":
                        self.trust.adopt(publication.roster)
                    case "schema":
                        self.mailbox.keep_schema(publication.schema)
                    case "credential":
                        self.mailbox.keep_credential(publication.credential)
                    case "answer":
                        self.mailbox.answer(publication.answer)
            self.audit.record("authority published", serial=self.trust.roster.serial)
            return pb.Published(roster=self.trust.signed_roster)

    async def Collect(self, _: pb.CollectRequest, context: Context) -> pb.Updates:
        async with self._call(context, "Collect", "site", "operator") as member:
            return self.mailbox.updates(member)

    @asynccontextmanager
    async def _call(self, context: Context, name: str, *roles: Role) -> AsyncIterator[Holder]:
        caller = await self.access.admit(context, name, *roles)
        try:
            yield caller
        except (RefusedError, ProtocolError) as error:
            await self.access.refuse(context, caller.name, name, str(error))
        except OSError as error:
            await context.abort(grpc.StatusCode.INTERNAL, describe(error))
