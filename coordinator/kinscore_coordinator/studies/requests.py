"""Write the letter for a step that is due."""

from kinscore.smpc import reference
from kinscore.study.steps import FRAME_ROUNDS
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.storage.records import KeptKind, Participant
from kinscore_coordinator.studies.due import Due
from kinscore_coordinator.studies.results import Deliveries
from kinscore_coordinator.studies.study_run import Place, StudyRun, card_key
from kinscore_wire.letters import letter as letters
from kinscore_wire.letters.keys import key_to_wire
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.program.audit import Outflow
from kinscore_wire.v1.letters_pb2 import Letter, Request

ON_THE_FRAME = ("release", "pool", "hand over", "contribute")


def enclosures(run: StudyRun, due: Due) -> list[Place]:
    """The other sites' letters that go with a request, where they are kept."""
    site, places = due.site, [Place("frame", due.site)] * (due.step in ON_THE_FRAME)
    if due.step == "pool":
        places += (Place("moments", other) for other in run.members)
    elif due.step == "contribute":
        places += (Place("group key", site, run.study.tenure), Place("masked basis", site))
    elif due.step == "share":
        places.append(Place("masked rows", due.about))
    return [place for place in places if place in run.kept]


def carded(run: StudyRun, due: Due) -> set[str]:
    """The other sites whose cards may go with a request."""
    if due.step in ("invite", "card", "deliver"):
        return set()
    readers = (member.site for member in run.wanted()) if due.step == "pool" else (due.about,)
    return {run.study.hub, *readers} & run.members.keys()


async def write(run: StudyRun, deliveries: Deliveries, mailbox: Mailbox, due: Due, reader: Holder) -> Letter:
    """`reader` is the site's certificate, to which a request for its card is sealed."""
    study, member, me = run.study, run.members[due.site], mailbox.me
    request, relayed = Request(summarised=bool(member.summary)), set()
    if run.key:
        request.reply_key = key_to_wire(run.key.public)
    if due.step == "invite":
        await _invite(run, mailbox, member, request.invite)
    elif due.step == "card":
        request.card.SetInParent()
    elif due.step == "deliver":
        # Its reply may come after the study's end, and holds nothing that is not sealed already.
        request.reply_key = b""
        await deliveries.fill(member.site, request.deliver)
    else:
        enclosed = [
            (place.kind, Letter.FromString(await run.content(place))) for place in enclosures(run, due)
        ]
        relayed = {letter.address.sender for _, letter in enclosed}
        _work(run, due, enclosed, request)
    seal_to = card_key(member.card)[0] if member.card and due.step != "invite" else reader.key
    address = {"study": study.id, "subject": due.subject, "reader": due.site}
    letter = letters.write(
        me.holder, me.key, "request", request.SerializeToString(), **address, seal_to=seal_to
    )
    if due.step not in ("invite", "card"):
        kind = "result" if due.step == "deliver" else due.step
        outflow = Outflow(run.dispatcher.audit, study=study.id)
        outflow.note(kind, due.site, letter.content, sealed=True, relayed_from=sorted(relayed))
    return letter


async def _invite(run: StudyRun, mailbox: Mailbox, member: Participant, invite: Request.Invite) -> None:
    invite.terms.CopyFrom(terms := run.study.read_terms())
    invite.terms.sites.extend(run.circle())
    invite.schema = mailbox.schema_of(terms)
    invite.others.extend(await run.store.open_to(member.site, running=True))


def _work(run: StudyRun, due: Due, enclosed: list[tuple[KeptKind, Letter]], request: Request) -> None:
    study, given = run.study, dict(enclosed)

    def card(site: str) -> Letter:
        return Letter.FromString(run.members[site].card or b"")

    request.tenure = study.tenure
    request.circle.extend(run.circle() if due.step in ("brief", "contribute", "share") else ())
    request.hub.CopyFrom(card(study.hub))
    if due.step in ON_THE_FRAME:
        request.frame_rounds, request.frame_digest = study.frame_rounds, study.frame_digest
    if "frame" in given:
        request.frame.CopyFrom(given["frame"])
    site_seed, hub_seed = reference.deal(run.deal_secret(due.about or due.site))
    match due.step:
        case "brief":
            request.brief.CopyFrom(Request.Brief(card=card(due.about), seed=hub_seed))
        case "release":
            request.release.SetInParent()
        case "pool":
            # The frames before the last are only for those who go on to the next round.
            is_last = study.frame_rounds + 1 == FRAME_ROUNDS
            readers = (
                m.site for m in run.wanted() if m.site != due.site and (is_last or run.has("moments", m.site))
            )
            moments = (letter for kind, letter in enclosed if kind == "moments")
            request.pool.CopyFrom(Request.Pool(moments=moments, cards=map(card, readers)))
        case "hand over":
            request.hand_over.card.CopyFrom(card(due.about))
        case "contribute":
            step = Request.Contribute(
                group_key=given["group key"], masked_basis=given.get("masked basis"), seed=site_seed
            )
            step.hub_seed = hub_seed if due.site == study.hub else b""
            request.contribute.CopyFrom(step)
        case "share":
            request.share.CopyFrom(Request.Share(masked_rows=given["masked rows"], seed=hub_seed))
