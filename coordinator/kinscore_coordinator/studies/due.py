"""What each site is to be asked for now. It follows from what is stored, so there is no queue to lose.

invite      the terms. A site that accepts sends its card, the key that its letters are sealed to
brief       the hub writes a site the group key and its masked basis
release     a site writes the hub its moments, in each round of the frame
pool        the hub writes each site the next frame
hand over   a site that holds the frame writes it to one that came later
contribute  a site sends its summary, its profile, and its half of the Du rounds
share       the hub sends the other half
deliver     a site gets its view of the result
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from kinscore_coordinator.storage.records import Participant
from kinscore_coordinator.studies import hub as hubs
from kinscore_coordinator.studies.study_run import StudyRun

Step = Literal["invite", "brief", "release", "pool", "hand over", "contribute", "share", "card", "deliver"]
AWAITED: dict[Step, str] = {
    "invite": "its answer to the terms",
    "brief": "its letters to the other sites, as the hub",
    "release": "its moments for the frame",
    "pool": "the frame, as the hub",
    "hand over": "the frame for a later site",
    "contribute": "its summary",
    "share": "its shares, as the hub",
    "card": "a key for its result",
    "deliver": "its receipt of the result",
}


class Due(NamedTuple):
    site: str
    step: Step
    subject: str
    """Holds all that the reply depends on, so that a late reply fits only a request that is still due."""
    about: str = ""
    """The other site, where the step has one."""


def work(run: StudyRun) -> list[Due]:
    if not run.pending:
        return []
    study, hub, wanted, again = run.study, hubs.current(run), run.wanted(), run.to_confirm()
    unsure = (m for m in run.live() if m.state != "accepted" or not m.card or m.site in again)
    found = [Due(member.site, "invite", f"invite {study.invited_at}") for member in unsure]
    if hub and hub.state == "accepted":
        found += _of_the_hub(run, hub, wanted)
    if hub:
        found += _contributions(run, wanted) if run.has_frame else _round(run, hub, wanted)
    return found


def deliveries(run: StudyRun) -> list[Due]:
    return [
        Due(m.site, "deliver", f"deliver {revision(run)}") if m.card else Due(m.site, "card", "card")
        for m in run.members.values()
        if not m.delivered
    ]


def still_fits(run: StudyRun, due: Due) -> bool:
    """Whether a step that was due at the last pass has outlasted the replies that were taken since."""
    if due.step in ("card", "deliver"):
        return True
    if any(run.members[site].is_out for site in (due.site, due.about) if site):
        return False
    if due.step == "invite":
        return True
    has_its_part = due.step != "share" or run.has("site's share", due.about)
    return has_its_part and hubs.current(run) is not None and due == _due(run, due.site, due.step, due.about)


def revision(run: StudyRun) -> str:
    """Changes whenever the result does."""
    return f"{run.counts['done']} {run.counts['missing']} {run.study.invited_at}"


def _due(run: StudyRun, site: str, step: Step, about: str = "") -> Due:
    study = run.study
    frame = "" if step in ("brief", "share") else f"{study.frame_rounds} {study.frame_digest[:16]}"
    return Due(site, step, f"{step} {study.tenure} {frame} {run.card_name(about or site)}", about)


def _of_the_hub(run: StudyRun, hub: Participant, wanted: list[Participant]) -> Iterator[Due]:
    is_masked = run.study.settings.mode == "masked"
    for site in (member.site for member in wanted):
        if run.has("masked rows", site):
            yield _due(run, hub.site, "share", site)
        elif not run.has("group key", site, run.study.tenure) or (
            is_masked and not (run.has("masked basis", site) or run.has("product", site))
        ):
            yield _due(run, hub.site, "brief", site)


def _round(run: StudyRun, hub: Participant, wanted: list[Participant]) -> Iterator[Due]:
    awaited = {member.site for member in hubs.framers(run)} - {hub.site}
    for member in wanted:
        is_asked = member.site in awaited or not (run.by_folder(member) or member is hub)
        if is_asked and member.rounds == run.study.frame_rounds and not run.has("moments", member.site):
            yield from _on_the_frame(run, member, "release")
    if hub.state == "accepted" and all(run.has("moments", site) for site in awaited):
        yield from _on_the_frame(run, hub, "pool")


def _contributions(run: StudyRun, wanted: list[Participant]) -> Iterator[Due]:
    is_masked = run.study.settings.mode == "masked"
    for member in wanted:
        site = member.site
        if run.has("product", site) or run.has("masked rows", site):
            continue
        is_briefed = run.has("group key", site, run.study.tenure) and (
            run.has("masked basis", site) or not is_masked
        )
        if is_briefed or not run.can_read_frame(member):
            yield from _on_the_frame(run, member, "contribute")


def _on_the_frame(run: StudyRun, member: Participant, step: Step) -> Iterator[Due]:
    """The step, or first the frame that it needs."""
    if run.can_read_frame(member):
        yield _due(run, member.site, step)
    elif holders := [other for other in run.ready() if run.can_read_frame(other)]:
        giver = min(holders, key=lambda m: (not run.is_online(m), run.by_folder(m), m.site != run.study.hub))
        yield _due(run, giver.site, "hand over", member.site)
