"""A site's end of a blind pair's stream. What leaves is an entry of `disclosures`, and is logged first."""

from collections import deque

from kinscore.errors import ProtocolError, RefusedError
from kinscore.study.disclosures import SPENDING_MARK, Disclosure
from kinscore_site.policy.terms import Terms
from kinscore_site.site import Site
from kinscore_wire.link.channel import Channel, Message
from kinscore_wire.link.sealing import Handshake, Link
from kinscore_wire.pki.certificates import Holder, transcript
from kinscore_wire.program.audit import Outflow, Outgoing
from kinscore_wire.v1.site_pb2 import Header, Task

_MOST_SET_ASIDE = 16
"""Messages from one sender that may arrive while the site waits for the other."""


class Exchange:
    def __init__(self, site: Site, terms: Terms, task: Task, channel: Channel) -> None:
        self._site, self._terms, self._task = site, terms, task
        self.channel = channel
        self._outflow = Outflow(site.audit, study=terms.study, operator=terms.operator.name)
        self._link: tuple[Holder, Link] | None = None
        self._marked = False
        self._early: dict[bool, deque[Message]] = {True: deque(), False: deque()}

    async def link(self, *purpose: str) -> None:
        """Open a sealed link to the task's peer. It opens only if both were told the same things."""
        site, terms, task = self._site, self._terms, self._task
        if task.peer == site.name or task.peer not in terms.sites:
            raise RefusedError("The peer is not another site of this study.")
        settings = terms.settings.canonical()
        context = transcript(
            terms.study, task.exchange, terms.schema_digest, settings, task.frame_digest, *purpose
        )
        handshake = Handshake(site.identity.holder, site.identity.key, task.peer, context)
        await self.channel.send(Message(Header(offer=handshake.offer)))
        answer = await self._next(from_peer=True)
        if answer.body != "offer":
            raise ProtocolError("The peer did not offer a link.")
        peer = site.peers.check(site.trust.identify(answer.header.offer.certificate), "site")
        if peer.name != task.peer:
            raise RefusedError(f"The link was offered by {peer.name}, not by {task.peer}.")
        self._link = peer, handshake.finish(peer, answer.header.offer)

    async def send(self, entry: Disclosure, kind: str, payload: bytes) -> None:
        """The entry decides who gets it."""
        site, to_peer, logged = self._site, entry.sealed, []
        if to_peer:
            payload = self._linked().seal(kind, payload)
        header = Header(sealed=kind) if to_peer else Header(plain=kind)
        if not self._marked:
            # A pair is counted before it sends, so the mark on its first payload covers all of it.
            mark, self._marked = site.ledger.mark(), True
            header.mark.CopyFrom(mark.signed(site.identity))
            signed = header.mark.SerializeToString()
            logged.append(Outgoing(SPENDING_MARK.messages[0], "coordinator", signed, details=mark.logged()))
        logged.append(Outgoing(kind, self._task.peer if to_peer else "coordinator", payload, to_peer))
        self._outflow.note_each(logged)
        await self.channel.send(Message(header, payload))

    def close(self) -> None:
        self._outflow.close()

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
            message = await self.channel.receive()
            waiting = self._early[message.body in ("offer", "sealed")]
            if len(waiting) >= _MOST_SET_ASIDE:
                raise ProtocolError("Too many messages came out of turn.")
            waiting.append(message)
        return self._early[from_peer].popleft()
