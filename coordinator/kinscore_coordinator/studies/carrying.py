"""The letters of a site that is not online, as an operator carries them in and out in a folder."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from kinscore.errors import InputError, ProtocolError
from kinscore_coordinator.calls.exchange import Dispatcher
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.storage.records import Folder
from kinscore_coordinator.studies.scheduler import Scheduler
from kinscore_wire.letters import folder as folders
from kinscore_wire.letters import letter as letters
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.v1.letters_pb2 import FromSite, Letter, ToSite
from kinscore_wire.v1.site_pb2 import OpenStudies

_LATEST_STAMP, _LONGEST_NONCE = 2**63 - 1, 64


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


@dataclass
class Carrying:
    mailbox: Mailbox
    dispatcher: Dispatcher
    scheduler: Scheduler

    def __post_init__(self) -> None:
        self._store, self._presence = self.dispatcher.store, self.dispatcher.presence
        self._turn = asyncio.Lock()

    async def start(self) -> None:
        self._presence.by_folder |= {each.site for each in await self._store.find(Folder, is_in_use=True)}

    async def note_online(self, site: str) -> None:
        """What it has carried is remembered, or its old letters could be carried again."""
        async with self._turn:
            for record in await self._store.find(Folder, site=site, is_in_use=True):
                await self._store.save(replace(record, is_in_use=False))

    async def carry_in(self, letter: Letter, operator: Holder) -> list[str]:
        """Says what came of it. The carrier is trusted with nothing: the site's signature counts."""
        me = self.mailbox.me
        sender = letters.sender_of(letter, me.trust)
        letters.check_address(letter, "folder", subject="from-site")
        came = letters.parse(
            FromSite, letters.unseal(letter, me.key) if letter.address.key else letter.content
        )
        if came.written > _LATEST_STAMP or len(came.nonce) > _LONGEST_NONCE:
            raise ProtocolError("A letter is malformed.")
        if came.roster:
            me.trust.adopt(came.roster)
        name = me.trust.check(sender, "site", "enrolment").name
        async with self._turn:
            record = await self._record(name)
            if sender.role == "enrolment":
                if self.mailbox.apply(sender, came.application):
                    return ["It is admitted."]
                await self._save(replace(record, is_in_use=True))
                return ["Its request to join waits for `kinscore federation admit`."]
            if came.HasField("mark"):
                await self._store.raise_mark(sender.fingerprint, came.mark)
            if came.written <= record.read:
                what = (
                    "were delivered before"
                    if came.written == record.read
                    else "are older than some that came"
                )
                return [f"These letters {what}, and were not used. Nothing is paid twice."]
            self.mailbox.note(sender)
            self.dispatcher.audit.record("folder carried in", site=name, operator=operator.name)
            await self._save(replace(record, is_in_use=True))
            remarks = await self._take(sender, came)
            await self._save(replace(record, is_in_use=True, read=came.written, nonce=came.nonce))
            return remarks

    async def readers(self, named: list[str]) -> list[str]:
        """Those named, or else each site that takes part by folder or that is offline with letters due."""
        known = self.mailbox.me.trust.roster.names("site")
        for name in set(named) - set(known) - self._presence.by_folder:
            raise InputError(f"{name[:255]} is not a site of the coordinator's roster.")
        offline = (name for name in known if name not in self._presence.online)
        return named or [n for n in offline if n in self._presence.by_folder or await self._store.open_to(n)]

    async def carry_out(self, name: str, operator: Holder) -> tuple[Letter | None, str]:
        """The site's letter, and what it holds. Whatever is still due is in each one again."""
        me, reader = self.mailbox.me, self.mailbox.certificate_of(name)
        if reader is None:
            return (
                None,
                "Its key is not known here yet. Carry in what its `kinscore site exchange` writes first.",
            )
        requests = await self.scheduler.letters_for(reader, folders.FULL)
        async with self._turn:
            record = await self._record(name)
            record.written = folders.stamp(record.written)
            await self._save(record)
            content = ToSite(
                written=record.written,
                nonce=record.nonce,
                read=record.read,
                roster=me.trust.signed_roster,
                updates=self.mailbox.updates(reader),
                standing=await self.scheduler.standing(reader),
                open_studies=OpenStudies(studies=await self._store.open_to(name)),
                requests=requests,
            )
        address = {"study": "", "subject": "to-site", "reader": name}
        letter = letters.write(
            me.holder, me.key, "folder", content.SerializeToString(), **address, seal_to=reader.key
        )
        self.dispatcher.audit.record(
            "folder carried out", site=name, operator=operator.name, letters=len(requests)
        )
        return (
            letter,
            f"{_count(len(requests), 'letter', 'letters')} to answer." if requests else "Nothing is due.",
        )

    async def _take(self, sender: Holder, came: FromSite) -> list[str]:
        name, by_study, outcomes = sender.name, defaultdict(list), Counter[str]()
        if came.withdraws:
            studies = await self.scheduler.withdraw(name)
            return [f"It has withdrawn. Studies from which its data was deleted: {studies}."]
        if came.rejoins:
            await self.scheduler.rejoin(name)
            return ["It has rejoined."]
        await self.scheduler.decline(name, came.declined)
        for reply in came.replies:
            letters.check_address(reply, "reply", sender=name)
            by_study[reply.address.study].append(reply)
        for study, replies in by_study.items():
            outcomes.update(await self.scheduler.take_carried(study, replies))
        used, late = outcomes.pop("used", 0), outcomes.pop("late", 0)
        remarks = [f"Delivered {_count(used, 'reply', 'replies')}."]
        remarks += [f"{_count(late, 'was', 'were')} no longer due."] * bool(late)
        return [" ".join(remarks), *(f"A step failed. {reason}" for reason in outcomes)]

    async def _record(self, site: str) -> Folder:
        return next(iter(await self._store.find(Folder, site=site)), Folder(site))

    async def _save(self, record: Folder) -> None:
        await self._store.save(gone=[record], new=[record])
        if record.is_in_use and record.site not in self._presence.online:
            self._presence.by_folder.add(record.site)
