"""Take a site's reply to a step that is due. Each step checks all of its reply before it keeps any."""

import asyncio
import time
from dataclasses import replace

from kinscore.errors import ProtocolError, RefusedError
from kinscore.smpc import reference
from kinscore_coordinator.calls.exchange import TaskError, printable
from kinscore_coordinator.storage.records import Participant
from kinscore_coordinator.studies import requests
from kinscore_coordinator.studies.due import Due
from kinscore_coordinator.studies.results import read_summary
from kinscore_coordinator.studies.states import advance
from kinscore_coordinator.studies.study_run import Place, StudyRun, card_key
from kinscore_wire.codec import pack, unpack
from kinscore_wire.letters import letter as letters
from kinscore_wire.letters.letter import Kind
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1.letters_pb2 import Letter, Reply

_LARGEST_VIEW = 1 << 16


async def opened(run: StudyRun, me: Identity, due: Due, letter: Letter) -> Reply:
    sender = me.trust.check(letters.sender_of(letter, me.trust), "site")
    letters.check_address(letter, "reply", study=run.study.id, subject=due.subject, sender=due.site)
    key = run.key.private if run.key and letter.address.key == run.key.fingerprint else me.key
    reply = letters.parse(Reply, letters.unseal(letter, key))
    if reply.HasField("mark"):
        # On disk before anyone reads what the site paid for.
        await run.store.raise_mark(sender.fingerprint, reply.mark)
    return reply


async def take(run: StudyRun, me: Identity, due: Due, letter: Letter) -> bool:
    """Says whether the study has moved on. Raises `TaskError` for a failure or a bad reply."""
    try:
        reply = await opened(run, me, due, letter)
        for enclosed in reply.letters:
            if letters.sender_of(enclosed, me.trust).name != due.site:
                raise ProtocolError("The site sent another site's letter as its own.")
        return await _Taking(run, due, reply).take()
    except (ProtocolError, RefusedError) as error:
        run.dispatcher.access.note_refusal(due.site, "Work", str(error))
        raise TaskError(
            due.site, str(error), "refused" if isinstance(error, RefusedError) else "failed"
        ) from None


class _Taking:
    def __init__(self, run: StudyRun, due: Due, reply: Reply) -> None:
        self._run, self._due, self._reply, self._study = run, due, reply, run.study
        self._member = run.members[due.site]

    async def take(self) -> bool:
        run, due, reply, member = self._run, self._due, self._reply, self._member
        if reply.HasField("failure"):
            raise await self._failure()
        if due.step == "invite" or (reply.awaits_approval and not member.is_out):
            return self._invite()
        if reply.lost_key:
            self._new_card()
        elif due.step == "deliver":
            await self._deliver()
        elif due.step == "brief":
            self._brief()
        elif due.step == "share":
            locked = await run.content(Place("site's share", due.about))
            await self._combine(run.members[due.about], run.secret.unlock(locked))
        elif due.step in requests.ON_THE_FRAME:
            await self._on_the_frame()
        else:
            raise ProtocolError("The site sent no card.")
        run.changed(member)
        return True

    async def _on_the_frame(self) -> None:
        run, due, member, digest = self._run, self._due, self._member, self._study.frame_digest
        if due.step == "pool":
            self._pool()
            return
        if due.step == "release":
            run.keep(Place("moments", due.site), self._letter("noised moments", self._study.hub))
        elif due.step == "hand over":
            run.keep(Place("frame", due.about), self._letter("frame", due.about))
        else:
            await self._contribute()
        member.frame_digest = digest
        run.discard([Place("frame", due.site)])

    async def _failure(self) -> TaskError:
        """Another site's letter that was not accepted is asked for again, and counts against that site."""
        run, reply, member = self._run, self._reply, self._member
        reason, blamed = printable(reply.failure.reason), reply.blamed
        if reply.lost_frame:
            member.frame_digest = ""
            run.changed(member)
        written = [
            place
            for place in requests.enclosures(run, self._due)
            if Letter.FromString(await run.content(place)).address.sender == blamed
        ]
        if reply.failure.refused or not (written or blamed in requests.carded(run, self._due)):
            return TaskError(member.site, reason, "refused" if reply.failure.refused else "failed")
        run.discard(written)
        return TaskError(blamed, reason, "failed")

    def _invite(self) -> bool:
        run, member, before = self._run, self._member, self._member.state
        if self._reply.awaits_approval:
            advance(member, "await approval")
        else:
            self._take_card(self._letter("card"))
            advance(member, "accept")
            run.accepted_at[member.site] = time.monotonic()
        run.unconfirmed.discard(member.site)
        if moved := member.state != before or member.state == "accepted":
            run.changed(member)
        return moved

    def _new_card(self) -> None:
        """A site that sends none has forgotten the study. It is invited again, or gets no result."""
        self._take_card(self._letter("card") if self._reply.letters else None)
        if not self._member.card and not self._run.partners[self._member.site]:
            self._member.delivered = True

    def _take_card(self, card: bytes | None) -> None:
        run, member = self._run, self._member
        if (card and card_key(card)[1]) != (member.card and card_key(member.card)[1]):
            run.discard_all(
                "frame", "group key", "masked basis", "masked rows", "site's share", site=member.site
            )
        member.card = card

    def _brief(self) -> None:
        run, about = self._run, self._due.about
        letters = {Place("group key", about, self._study.tenure): self._letter("group key", about)}
        if self._study.settings.mode == "masked" and not run.has("product", about):
            letters[Place("masked basis", about)] = self._letter("masked basis", about)
        for place, content in letters.items():
            run.keep(place, content)

    def _pool(self) -> None:
        run, study, reply, hub = self._run, self._study, self._reply, self._member
        if len(reply.frame_digest) != 64 or not reply.frame_digest.isalnum():
            raise ProtocolError("The frame's digest is malformed.")
        pooled = set(reply.pooled)
        for member in run.members.values():
            if member is hub or (member.site in pooled and run.has("moments", member.site)):
                member.rounds = study.frame_rounds + 1
                run.changed(member)
        study.frame_rounds += 1
        study.frame_digest = hub.frame_digest = reply.frame_digest
        run.changed(study)
        run.discard_all("moments", "frame")
        for letter in reply.letters:
            reader = run.members.get(letter.address.reader)
            if reader and reader.card and letter.address.key == card_key(reader.card)[1]:
                run.keep(Place("frame", reader.site), letter.SerializeToString())

    async def _contribute(self) -> None:
        run, study, reply, member = self._run, self._study, self._reply, self._member
        site, profile = member.site, self._letter("profile")
        read_summary(study, reply.summary)
        if member.summary not in (None, reply.summary):
            raise RefusedError("It sent another summary than the one that its scored pairs rest on.")
        if study.settings.mode == "blind":
            run.keep(Place("product", site), b"")
        elif site == study.hub:
            await self._combine(replace(member, summary=reply.summary), reply.site_share)
        else:
            run.keep(Place("masked rows", site), self._letter("masked rows", study.hub))
            run.keep(Place("site's share", site), run.secret.lock(reply.site_share))
        run.keep(Place("profile", site, study.tenure), profile)
        run.discard([Place("masked basis", site)])
        member.summary, member.shows_class_mix = reply.summary, reply.shows_class_mix
        member.shows_columns = reply.shows_columns
        member.snapshot = "".join(letter for letter in reply.snapshot[:10] if letter in "0123456789-")

    async def _combine(self, of: Participant, site_share: bytes) -> None:
        run, layout, secret = self._run, self._study.layout, self._run.deal_secret(of.site)
        sizes = (
            read_summary(self._study, of.summary or b"").sample_rows,
            len(layout.features),
            len(layout.classes),
        )

        def product() -> bytes:
            shares = unpack(site_share), unpack(self._reply.hub_share)
            return run.secret.lock(pack(reference.combine(secret, *shares, *sizes)))

        run.discard_all("masked rows", "site's share", site=of.site)
        try:
            run.keep(Place("product", of.site), await asyncio.to_thread(product))
        except ProtocolError as error:
            # Either share may be at fault. Giving up the site costs the study less than giving up its hub.
            run.dispatcher.access.note_refusal(of.site, "Work", str(error))
            raise TaskError(of.site, str(error), "failed") from None

    async def _deliver(self) -> None:
        run, site, views = self._run, self._member.site, self._reply.views
        if any(len(view) > _LARGEST_VIEW for view in views.values()):
            raise ProtocolError("A column view is too large.")
        if views:
            await run.store.add_views(self._study.id, site, dict(views))
        self._member.delivered = True

    def _letter(self, kind: Kind, reader: str | None = None) -> bytes:
        """The reply's letter of this kind, which must be sealed to the card of `reader` if one is named."""
        for letter in self._reply.letters:
            if letter.address.kind == kind:
                card = reader and self._run.members[reader].card
                due = {"reader": reader, "key": card_key(card)[1]} if reader and card else {}
                letters.check_address(letter, kind, study=self._study.id, **due)
                return letter.SerializeToString()
        raise ProtocolError(f'The reply lacks its letter "{kind}".')
