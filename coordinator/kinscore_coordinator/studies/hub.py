"""Which sites make the frame, and which one is the hub: it pools each round, and is the Du rounds' reference.

A hub that is lost costs no rho. Its successor has a new basis, and the sites send again from their ledgers.
"""

import time

from kinscore_coordinator.storage.records import Participant
from kinscore_coordinator.studies.study_run import UNDER_A_HUB, StudyRun

_RECENT_SECONDS = 2.0


def current(run: StudyRun) -> Participant | None:
    """None once it is out, the sites or their keys have changed, or it or the coordinator has a new key."""
    hub = run.members.get(run.study.hub)
    return hub if hub and not hub.is_out and run.study.tenure == _tenure(run, hub) else None


def framers(run: StudyRun) -> list[Participant]:
    """Those whose moments the next round waits for. Any other joins on the finished frame.

    A round costs a site by folder a trip, so such sites are left out if the others are at least half.
    """
    study = run.study
    members = [m for m in run.live() if m.rounds == study.frame_rounds and run.partners[m.site]]
    prompt = [m for m in members if run.by_folder(m) or m.site == study.hub or not run.is_silent(m)]
    members = prompt if len(prompt) >= 2 else members
    connected = [m for m in members if not run.by_folder(m)]
    return connected if len(connected) >= max(2, len(members) / 2) else members


def arrange(run: StudyRun) -> None:
    """Appoint a hub where one is needed and there is none, or none that answers."""
    study, wanted, hub = run.study, run.wanted(), current(run)
    if study.tenure and not study.tenure.startswith(run.secret.fingerprint[:16]):
        _appoint(run, None)
    _recover_frame(run, wanted)
    if run.has_frame:
        if all(run.has("product", m.site) for m in wanted) or has_scorable(run):
            return
        candidates = wanted
    else:
        awaited = {m.site for m in framers(run)}
        candidates = [m for m in wanted if m.site in awaited]
        if not awaited:
            run.settle(list(run.pending.values()), "Every site that began the frame has dropped out.")
        if not study.tenure and (len(candidates) < len(awaited) or not _are_confirmed(run, candidates)):
            return
    if candidates and (hub is None or _is_replaceable(run, hub, candidates)):
        _appoint(run, min(candidates, key=lambda m: (run.by_folder(m), not run.is_online(m), m.position)))


def with_products(run: StudyRun) -> set[str]:
    """The sites whose pairs can be scored now. A blind pair also needs them online."""
    is_live = run.study.settings.mode == "blind"
    return {m.site for m in run.ready() if run.has("product", m.site) and (run.is_online(m) or not is_live)}


def has_scorable(run: StudyRun) -> bool:
    sites = with_products(run)
    return any(not run.partners[site].isdisjoint(sites) for site in sites)


def _tenure(run: StudyRun, hub: Participant) -> str:
    """It covers all that the hub's basis derives from, so that no two products of one tenure differ in it."""
    return run.secret.fingerprint[:16] + run.card_name(hub.site) + run.roster.digest_of(run.circle())[:16]


def _appoint(run: StudyRun, hub: Participant | None) -> None:
    study = run.study
    study.hub, study.tenure = (hub.site, _tenure(run, hub)) if hub else ("", "")
    run.changed(study)
    run.discard_all(*UNDER_A_HUB)
    if hub:
        run.dispatcher.audit.record("hub appointed", study=study.id, site=hub.site)


def _is_replaceable(run: StudyRun, hub: Participant, candidates: list[Participant]) -> bool:
    """Only by sites that can go on at once. Those never online together would take turns for ever."""
    if not run.is_silent(hub):
        return False
    online = {m.site for m in candidates if run.is_online(m)}
    can_go_on = (
        any(not run.partners[site].isdisjoint(online) for site in online)
        if run.has_frame
        else len(online) > 1
    )
    return can_go_on or (hub.state != "accepted" and not run.by_folder(hub))


def _are_confirmed(run: StudyRun, candidates: list[Participant]) -> bool:
    """Days may have passed since some agreed. Those that are online are asked again before any pays."""
    if candidates and not run.is_confirming:
        last, run.is_confirming = max(run.accepted_at.get(m.site, time.monotonic()) for m in candidates), True
        run.ask_again((member.site for member in candidates), last - _RECENT_SECONDS)
    return not run.to_confirm()


def _recover_frame(run: StudyRun, wanted: list[Participant]) -> None:
    """If the frame has gone with the sites that held it, pool its last round again, or else give up."""
    study, live = run.study, run.live()
    if any(map(run.can_read_frame, live)):
        return
    before = [member for member in live if member.rounds == study.frame_rounds]
    if study.frame_rounds and before and not run.counts["done"] and not any(m.summary for m in live):
        for member in run.members.values():
            member.summary, member.delivered = None, True
        study.frame_rounds -= 1
        study.frame_digest = max(member.frame_digest for member in before)
        for member in before:
            member.rounds -= 1
        run.changed(*run.members.values())
        _appoint(run, None)
        return
    for member in wanted:
        run.drop(member, "fail", "No site that holds the study's frame is left to hand it over.")
