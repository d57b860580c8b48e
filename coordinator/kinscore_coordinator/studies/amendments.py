"""Changes to a stored study that come from outside it. Each is one transaction, made while no runner runs."""

from collections.abc import Sequence

from cryptography import x509

from kinscore.errors import InputError
from kinscore_coordinator.storage.records import METHOD, Kept, Pair, Participant, Study
from kinscore_coordinator.storage.store import Store
from kinscore_coordinator.studies import submission
from kinscore_coordinator.studies.states import advance
from kinscore_wire.codec import settings_from_wire
from kinscore_wire.pki.certificates import Holder
from kinscore_wire.program.audit import AuditLog


def outdated(study: Study) -> str:
    """Why a study of an older release cannot go on, and the way out. Empty for any other."""
    return (
        f"It was begun by an older kinscore, whose statistics differ, so it cannot go on. What it has scored "
        f"stays. `kinscore study again {study.id}` asks for a new study on its terms, and shows its cost."
    ) * (study.method != METHOD)


async def cancel(store: Store, study: Study, reason: str) -> None:
    pending = await store.find(Pair, study=study.id, state="pending")
    await store.save(advance(study, "cancel", reason), *(advance(p, "give up", reason) for p in pending))


async def reopen(
    store: Store, audit: AuditLog, study: Study, operator: Holder, named: Sequence[str], effort: int
) -> None:
    """Invite everyone again, with the sites that are named, and reopen the pairs that have no result."""
    if reason := outdated(study):
        raise InputError(f"The study {study.id} cannot be resumed. {reason}")
    old = {member.site: member for member in await store.find(Participant, study=study.id)}
    joining = [name for name in named if name not in old]
    submission.check_size(len(old) + len(joining))
    terms = study.read_terms()
    terms.settings.effort = effort or terms.settings.effort
    settings_from_wire(terms.settings)
    # A newcomer accepts only a certificate that is in force. The others know the operator by its key.
    if Holder.of(x509.load_der_x509_certificate(terms.operator)).fingerprint == operator.fingerprint:
        terms.operator = operator.der
    study.terms = terms.SerializeToString()
    back = [
        advance(member, "rejoin" if member.state == "withdrawn" else "resume")
        for member in old.values()
        if member.state != "withdrawn" or member.site in named
    ]
    for member in back:
        member.waits_for, member.since = "", None
    new = [Participant(study.id, name, position) for position, name in enumerate(joining, len(old))]
    invited = [member.site for member in (*back, *new)]
    known = {(pair.a, pair.b): pair for pair in await store.find(Pair, study=study.id)}
    pairs = [known.get((pair.a, pair.b), pair) for pair in submission.pairs_of(study, invited)]
    reopened = [advance(pair, "resume") for pair in pairs if pair.state == "missing"]
    added = [pair for pair in pairs if (pair.a, pair.b) not in known]
    study.invited_at = None
    audit.record("study resumed", study=study.id, operator=study.operator, sites=invited)
    await store.save(advance(study, "resume"), *back, *reopened, new=[*new, *added])


async def withdraw(store: Store, study: Study, site: str) -> None:
    """Of the site, only its name and its place in the study stay."""
    reason = "It withdrew from the federation."
    (member,) = await store.find(Participant, study=study.id, site=site)
    emptied = Participant(study.id, site, member.position, member.state)
    pairs = [
        advance(Pair(study.id, pair.a, pair.b, pair.state, pair.reason), "withdraw", f"{site}: {reason}")
        for side in ("a", "b")
        for pair in await store.find(Pair, study=study.id, **{side: site})
    ]
    await store.save(
        advance(study, "withdraw", f"{site}: {reason}"),
        advance(emptied, "withdraw", reason),
        *pairs,
        gone=[Kept(study.id, *place) for place in await store.places(study.id) if place[1] == site],
    )


async def delete(store: Store, study: Study) -> None:
    """The study's terms stay, so that its request id cannot make the sites pay for it again."""
    members, pairs = await store.find(Participant, study=study.id), await store.find(Pair, study=study.id)
    kept = [Kept(study.id, *place) for place in await store.places(study.id)]
    reason = f"Its results were deleted, as its terms said, {study.keep_days:g} days after it ended."
    study.frame_digest = ""
    await store.save(advance(study, "delete", reason), gone=[*members, *pairs, *kept])
