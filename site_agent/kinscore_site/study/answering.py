"""Answer one of the coordinator's letters, however it came.

Any step can be asked for again, and then gives what it gave before: releases come from the ledger, and masks
from the study key.
"""

from contextlib import closing, suppress
from dataclasses import dataclass

from kinscore.errors import InputError, KinscoreError, ProtocolError, RefusedError
from kinscore.result import Result
from kinscore.study.disclosures import SPENDING_MARK
from kinscore_site.policy.catalogue import Catalogue, QueryRunningError
from kinscore_site.policy.participation import agreed_terms, consider, count_results
from kinscore_site.site import Site
from kinscore_site.spending.marks import Mark
from kinscore_site.study import contributing, framing, profiles
from kinscore_site.study.correspondence import (
    COORDINATOR,
    AwaitedError,
    BadLetterError,
    Correspondence,
    Leaving,
)
from kinscore_site.study.failures import failure
from kinscore_site.study.releases import SUMMARY, Releases
from kinscore_wire.letters import letter as letters
from kinscore_wire.letters.keys import StudyKey, key_from_wire
from kinscore_wire.pki.certificates import fingerprint
from kinscore_wire.program.audit import Outflow, Outgoing
from kinscore_wire.v1.letters_pb2 import Letter, Reply, Request

_ON_THE_FRAME = {
    "release": framing.release,
    "pool": framing.pool,
    "hand_over": framing.hand_over,
    "contribute": contributing.contribute,
}
_WITHOUT_FRAME = {"brief": contributing.brief, "share": contributing.share}
_LAST_DELIVERY = "last delivery"


@dataclass(frozen=True)
class Answer:
    """`log` comes before `letter` leaves."""

    study: str
    step: str
    reply: Reply
    letter: Letter
    leaving: list[Leaving]
    is_last: bool
    """Whether it is the receipt of a study's final result, with which the site erases its key."""

    def log(self, site: Site) -> None:
        if self.is_last:
            site.ledger.keep(self.study, "result", _LAST_DELIVERY, self.letter.address.subject.encode())
            site.keys.erase(self.study)
        if not self.leaving:
            return
        operator, sent = site.terms(site.entry(self.study)).operator.name, []
        for each in self.leaving:
            marked = self.reply.mark.mark if each.entry is SPENDING_MARK else None
            details = Mark(marked.counter, marked.rho, marked.rows, marked.results).logged() if marked else {}
            sent.append(Outgoing(each.entry.messages[0], each.to, each.sent, each.entry.sealed, details))
        with closing(Outflow(site.audit, study=self.study, operator=operator)) as outflow:
            outflow.note_each(sent)


class Answering:
    """For one thread at a time, so that no two steps make the same release."""

    def __init__(self, site: Site, catalogue: Catalogue, *, by_folder: bool) -> None:
        self._site, self._catalogue, self._by_folder = site, catalogue, by_folder

    def answer(self, letter: Letter) -> Answer:
        """Raises only for a letter that is not the coordinator's own, to this site."""
        site, address = self._site, letter.address
        coordinator = site.peers.check(letters.sender_of(letter, site.trust), "coordinator")
        letters.check_address(letter, "request", reader=site.name)
        key, request = site.keys.find(address.study), None
        if address.key == fingerprint(site.identity.key.public_key()):
            request = letters.parse(Request, letters.unseal(letter, site.identity.key))
        elif key and address.key == key.fingerprint:
            request = letters.parse(Request, letters.unseal(letter, key.private))
        step, leaving = (request and request.WhichOneof("step")) or "", list[Leaving]()
        try:
            reply, leaving = self._step(address.study, address.subject, step, request, key)
        except QueryRunningError:
            raise
        except AwaitedError:
            reply = Reply(awaits_approval=True)
        except Exception as error:
            reply = Reply(failure=failure(site, address.study, step, error))
            reply.blamed = error.sender if isinstance(error, BadLetterError) else ""
            reply.lost_frame = isinstance(error, framing.LostFrameError)
            # A step that fails can have paid, and a restored ledger must not get that try back.
            if step in _ON_THE_FRAME and site.ledger.steps(address.study):
                reply, leaving = self._marked(reply, [])
        me, seal_to = (
            site.identity,
            key_from_wire(request.reply_key) if request and request.reply_key else None,
        )
        written = letters.write(
            me.holder,
            me.key,
            "reply",
            reply.SerializeToString(),
            study=address.study,
            subject=address.subject,
            reader=coordinator.name,
            seal_to=seal_to or coordinator.key,
        )
        is_last = bool(request and request.deliver.is_last) and not (
            reply.HasField("failure") or reply.lost_key
        )
        return Answer(address.study, step, reply, written, leaving, is_last)

    def _step(
        self, study: str, subject: str, step: str, request: Request | None, key: StudyKey | None
    ) -> tuple[Reply, list[Leaving]]:
        site = self._site
        if request and step == "invite":
            return self._invite(study, request)
        if site.ledger.kept(study, "result", _LAST_DELIVERY) == subject.encode() and key is None:
            # The reply that erased the key may have been lost, or is being written over.
            return self._receipt(study)
        if request is None or key is None or step == "card":
            entry = site.ledger.entry(study)
            cards = [self._correspondence(study).card()] if entry and entry.state == "approved" else []
            return Reply(lost_key=True, letters=cards), []
        if step == "deliver":
            self._keep_result(self._correspondence(study), request.deliver)
            return self._receipt(study)
        terms = agreed_terms(site, study)
        post, releases = Correspondence(site, terms, key), Releases(site, self._catalogue, terms)
        if step in _ON_THE_FRAME:
            framing.take_frame(releases, post, request)
            return self._marked(_ON_THE_FRAME[step](releases, post, request), post.leaving)
        if step in _WITHOUT_FRAME:
            return _WITHOUT_FRAME[step](releases, post, request), post.leaving
        raise RefusedError("This agent does not know the step. It may need an upgrade.")

    def _invite(self, study: str, request: Request) -> tuple[Reply, list[Leaving]]:
        site, invite = self._site, request.invite
        if invite.terms.study != study:
            raise ProtocolError("The terms are those of another study.")
        if self._by_folder and invite.terms.settings.mode == "blind":
            raise RefusedError("This site takes part by folder, and a blind pair needs both sites online.")
        if consider(site, self._catalogue, invite, summarised=request.summarised) == "pending":
            return Reply(awaits_approval=True), []
        post = self._correspondence(study)
        reply = Reply(letters=[post.card()])
        # The coordinator may still hold this site's product, and can now score it against a newcomer's.
        lacking = site.ledger.results_needed(study, post.terms.peers(site.name), post.terms.settings.effort)
        if SUMMARY in site.ledger.steps(study) and lacking and count_results(site, post.terms):
            return self._marked(reply, [])
        return reply, []

    def _keep_result(self, post: Correspondence, step: Request.Deliver) -> None:
        site = self._site
        try:
            result = Result.model_validate_json(step.result)
        except ValueError:
            raise ProtocolError("The result is malformed.") from None
        pairs = {
            b if a == site.name else a: (a, b)
            for a, b in ((p.a, p.b) for p in result.pairs)
            if site.name in (a, b)
        }
        # The result is kept even where the site has lost its releases, or no longer offers the schema.
        with suppress(RefusedError, InputError):
            profiles.keep(Releases(site, self._catalogue, post.terms), post, step, pairs)
        site.keep_result(post.terms.study, result)

    def _receipt(self, study: str) -> tuple[Reply, list[Leaving]]:
        try:
            terms = agreed_terms(self._site, study)
        except KinscoreError:
            # Nothing more leaves for a study that the site has stopped.
            return Reply(), []
        views = profiles.for_operator(self._site, terms)
        return Reply(views={peer: view.sent for peer, view in views.items()}), list(views.values())

    def _correspondence(self, study: str) -> Correspondence:
        site = self._site
        if (entry := site.ledger.entry(study)) is None:
            raise RefusedError("This site has not agreed to the study.")
        return Correspondence(site, site.terms(entry), site.keys.find_or_make(study))

    def _marked(self, reply: Reply, leaving: list[Leaving]) -> tuple[Reply, list[Leaving]]:
        """A step pays before it answers, so this mark covers all that the reply holds."""
        reply.mark.CopyFrom(self._site.ledger.mark().signed(self._site.identity))
        signed = reply.mark.SerializeToString()
        return reply, [*leaving, Leaving(SPENDING_MARK, COORDINATOR, signed, signed)]
