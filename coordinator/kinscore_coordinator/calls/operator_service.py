"""The calls that an operator makes. Changes are shielded, so a caller that hangs up leaves none half made."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import grpc
from google.protobuf.message import Message
from pydantic import TypeAdapter

from kinscore.errors import InputError, ProtocolError, RefusedError
from kinscore.result import Result
from kinscore.study.modes import expected_traffic
from kinscore_coordinator.calls.access import Context
from kinscore_coordinator.calls.exchange import Dispatcher
from kinscore_coordinator.storage.records import Pair, Participant, Study
from kinscore_coordinator.storage.store import Store, StoreError
from kinscore_coordinator.studies.carrying import Carrying
from kinscore_coordinator.studies.scheduler import Scheduler, describe
from kinscore_wire.letters.letter import MAX_LETTER, parse
from kinscore_wire.link.channel import pieces
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.pki.trust import Trust
from kinscore_wire.program.audit import Outflow
from kinscore_wire.v1 import operator_pb2 as pb
from kinscore_wire.v1.letters_pb2 import Letter

_LONGEST_HOLD = 5.0

_AS_BYTES = TypeAdapter(Result).dump_json
"""`Result.to_json` would hold a large result as text too."""


def _moment(seconds: float | None) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else ""


@dataclass
class OperatorService:
    trust: Trust
    store: Store
    dispatcher: Dispatcher
    scheduler: Scheduler
    carrying: Carrying

    async def Submit(self, request: pb.SubmitRequest, context: Context) -> pb.StudyStatus:
        async with self._call(context, "Submit") as operator:
            study = await asyncio.shield(self.scheduler.submit(request, operator))
            return await self._status(study)

    async def Status(self, request: pb.StudyRequest, context: Context) -> pb.StudyStatus:
        async with self._call(context, "Status") as operator:
            study = await self.scheduler.own_study(request.study, operator)
            if request.hold_seconds > 0:
                await self.scheduler.run_out(study.id, min(request.hold_seconds, _LONGEST_HOLD))
                study = await self.scheduler.study(study.id)
            return await self._status(study)

    async def Cancel(self, request: pb.StudyRequest, context: Context) -> pb.StudyStatus:
        async with self._call(context, "Cancel") as operator:
            return await self._status(await asyncio.shield(self.scheduler.cancel(request.study, operator)))

    async def Resume(self, request: pb.ResumeRequest, context: Context) -> pb.StudyStatus:
        async with self._call(context, "Resume") as operator:
            return await self._status(await asyncio.shield(self.scheduler.resume(request, operator)))

    async def Result(self, request: pb.StudyRequest, context: Context) -> None:
        async with self._call(context, "Result") as operator:
            study = await self.scheduler.kept_study(request.study, operator)
            content = _AS_BYTES(await self.scheduler.results.assemble(study), exclude_none=True)
            Outflow(self.dispatcher.audit, study=request.study).note("result", operator.name, content)
            for piece in pieces(content):
                await self._write(context, operator, pb.ResultPart(json=piece))
            for member in await self.store.find(Participant, study=study.id):
                for pair in await self.store.find(Pair, study=study.id, a=member.site):
                    if pair.sealed_columns:
                        columns = pb.ResultPart.Columns(a=pair.a, b=pair.b, sealed=pair.sealed_columns)
                        await self._write(context, operator, pb.ResultPart(columns=columns))

    async def ListStudies(self, _: pb.ListRequest, context: Context) -> None:
        async with self._call(context, "ListStudies") as operator:
            for study in await self.scheduler.studies(operator=operator.name):
                await self._write(context, operator, await self._status(study))

    async def ListSites(self, _: pb.ListRequest, context: Context) -> None:
        async with self._call(context, "ListSites") as operator:
            withdrawn = await self.scheduler.withdrawn()
            for name in self.trust.roster.names("site"):
                session = self.dispatcher.presence.online.get(name)
                expires = session.holder.expires.date().isoformat() if session else ""
                status = pb.SiteStatus(
                    name=name,
                    online=bool(session),
                    expires=expires,
                    withdrawn=name in withdrawn,
                    by_folder=name in self.dispatcher.presence.by_folder,
                )
                await self._write(context, operator, status)

    async def PublishRoster(self, request: pb.PublishRequest, context: Context) -> pb.PublishReply:
        async with self._call(context, "PublishRoster") as operator:
            if self.trust.adopt(request.roster):
                self.dispatcher.audit.record(
                    "roster published", operator=operator.name, serial=self.trust.roster.serial
                )
            return pb.PublishReply(serial=self.trust.roster.serial)

    async def CarryIn(self, pieces: AsyncIterator[pb.Piece], context: Context) -> pb.CarriedIn:
        async with self._call(context, "CarryIn") as operator:
            content = bytearray()
            async for piece in pieces:
                content += piece.data
                if len(content) > MAX_LETTER:
                    raise ProtocolError(f"A letter has at most {MAX_LETTER:,} bytes.")
            letter = parse(Letter, bytes(content))
            return pb.CarriedIn(remarks=await asyncio.shield(self.carrying.carry_in(letter, operator)))

    async def CarryOut(self, request: pb.CarryRequest, context: Context) -> None:
        async with self._call(context, "CarryOut") as operator:
            sites = await self.carrying.readers(list(request.sites))
            await self.scheduler.settle(sites)
            for site in sites:
                letter, remark = await asyncio.shield(self.carrying.carry_out(site, operator))
                content = letter.SerializeToString() if letter else b""
                for piece in pieces(content):
                    await self._write(context, operator, pb.Piece(data=piece))
                await self._write(context, operator, pb.Piece(site=site, remark=remark))

    @asynccontextmanager
    async def _call(self, context: Context, name: str) -> AsyncIterator[Holder]:
        access = self.dispatcher.access
        operator = await access.admit(context, name, "operator")
        try:
            yield operator
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error)[:2000])
        except (RefusedError, ProtocolError) as error:
            await access.refuse(context, operator.name, name, str(error))
        except (StoreError, OSError) as error:
            await context.abort(grpc.StatusCode.INTERNAL, describe(error))

    async def _write(self, context: Context, operator: Holder, message: Message) -> None:
        self.trust.check(operator)
        async with asyncio.timeout(self.dispatcher.deadline):
            await context.write(message)

    async def _status(self, study: Study) -> pb.StudyStatus:
        counts, presence = await self.store.pair_counts(study.id), self.dispatcher.presence
        is_running = study.state == "running"
        return pb.StudyStatus(
            study=study.id,
            state=study.state,
            reason=study.reason,
            operator=study.operator,
            submitted=study.submitted,
            mode=study.settings.mode,
            sample=study.settings.sample,
            rho=study.settings.rho,
            has_frame=study.has_usable_frame,
            members=[
                pb.StudyStatus.Member(
                    name=m.site,
                    state=m.state,
                    reason=m.reason,
                    online=m.site in presence.online,
                    by_folder=m.site in presence.by_folder,
                    waits_for=m.waits_for if is_running else "",
                    since=_moment(m.since if is_running else None),
                )
                for m in await self.store.find(Participant, study=study.id)
            ],
            pairs=counts.total(),
            pairs_done=counts["done"],
            pairs_missing=counts["missing"],
            traffic=expected_traffic(study.layout, study.settings, counts["pending"]),
            purpose=study.read_terms().purpose,
            keep_days=study.keep_days,
            delete_at=_moment(study.delete_at),
        )
