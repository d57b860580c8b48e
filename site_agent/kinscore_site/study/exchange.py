"""A site's end of one task's stream. What leaves is an entry of `disclosures`, and is logged first."""

from collections import deque

from kinscore.errors import ProtocolError, RefusedError
from kinscore.study.disclosures import SPENDING_MARK, Disclosure
from kinscore_site.policy.terms import Terms
from kinscore_site.site import Site
from kinscore_wire.link.channel import Channel, Message
from kinscore_wire.link.sealing import Handshake, Link
from kinscore_wire.pki.certificates import Holder, transcript
from kinscore_wire.program.audit import Outflow, Outgoing
from kinscore_wire.v1.site_pb2 import Header, SignedMark, Task

_MOST_SET_ASIDE = 16
"""Messages from one sender that may arrive while the site waits for the other."""


class Exchange:
    """What is `put` waits, and leaves in one batch before the site waits for anything."""

    def __init__(self, site: Site, terms: Terms, task: Task, channel: Channel) -> None:
        self._site, self._terms, self._task = site, terms, task
        self.channel = channel
        self._outflow = Outflow(site.audit, study=terms.study, operator=terms.operator.name)
        self._link: tuple[Holder, Link] | None = None
        self._marked = False
        self._unsent: list[Message] = []
        self._unlogged: list[Outgoing] = []
        self._early: dict[bool, deque[Message]] = {True: deque(), False: deque()}

    async def link(self, *purpose: str, answering: bool = False) -> None:
        """Open a sealed link to the task's peer. It opens only if both were told the same things.

        One of the two may be `answering`: it awaits the other's offer, and sends its own with what follows.
        """
        site, terms, task = self._site, self._terms, self._task
        if task.peer == site.name or task.peer not in terms.sites:
            raise RefusedError("The peer is not another site of this study.")
        settings = terms.settings.canonical()
        context = transcript(
            terms.study, task.exchange, terms.schema_digest, settings, task.frame_digest, *purpose
        )
        handshake = Handshake(site.identity.holder, site.identity.key, task.peer, context)
        offer = Message(Header(offer=handshake.offer))
        self._unsent += [] if answering else [offer]
        answer = await self._next(from_peer=True)
        self._unsent += [offer] if answering else []
        if answer.body != "offer":
            raise ProtocolError("The peer did not offer a link.")
        peer = site.peers.check(site.trust.identify(answer.header.offer.certificate), "site")
        if peer.name != task.peer:
            raise RefusedError(f"The link was offered by {peer.name}, not by {task.peer}.")
        self._link = peer, handshake.finish(peer, answer.header.offer)

    def note(self, entry: Disclosure, payload: bytes, **details: object) -> None:
        """Log what leaves inside a header or the task's last message."""
        reader = self._terms.operator.name if entry.sealed else "coordinator"
        self._unlogged.append(Outgoing(entry.messages[0], reader, payload, entry.sealed, details))

    def put(self, entry: Disclosure, payload: bytes, kind: str | None = None) -> None:
        """The entry decides who gets it. `kind` is needed where it has several kinds of message."""
        kind, to_peer = kind or entry.messages[0], entry.sealed
        if to_peer:
            payload = self._linked().seal(kind, payload)
        header = Header(sealed=kind) if to_peer else Header(plain=kind)
        if not self._marked:
            header.mark.CopyFrom(self._mark())
        self._unlogged.append(Outgoing(kind, self._task.peer if to_peer else "coordinator", payload, to_peer))
        self._unsent.append(Message(header, payload))

    def logged(self) -> list[Message]:
        """Log what waits, and hand it over to be sent."""
        described, messages, self._unlogged, self._unsent = self._unlogged, self._unsent, [], []
        self._outflow.note_each(described)
        return messages

    async def flush(self) -> None:
        if messages := self.logged():
            await self.channel.send(*messages)

    def close(self) -> None:
        """What still waits never leaves."""
        self._outflow.close()

    def _mark(self) -> SignedMark:
        """A task pays before it sends, so the mark on its first payload covers all of it."""
        mark, self._marked = self._site.ledger.mark(), True
        signed = mark.signed(self._site.identity)
        self.note(SPENDING_MARK, signed.SerializeToString(), **mark.logged())
        return signed

    async def receive(self, kind: str, *, from_peer: bool) -> bytes:
        message = await self._next(from_peer)
        if (message.header.sealed if from_peer else message.header.plain) != kind:
            raise ProtocolError(f'Another message came where "{kind}" was due.')
        return self._linked().open(kind, message.payload) if from_peer else message.payload

    def _linked(self) -> Link:
        assert self._link, "a task links before it talks to its peer"
        peer, link = self._link
        self._site.trust.check(peer)
        return link

    async def _next(self, from_peer: bool) -> Message:
        while not self._early[from_peer]:
            if not self.channel.has_unread:
                await self.flush()
            message = await self.channel.receive()
            waiting = self._early[message.body in ("offer", "sealed")]
            if len(waiting) >= _MOST_SET_ASIDE:
                raise ProtocolError("Too many messages came out of turn.")
            waiting.append(message)
        return self._early[from_peer].popleft()
