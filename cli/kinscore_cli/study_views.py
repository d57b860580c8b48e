"""What the study commands print."""

import math
from collections.abc import Sequence
from dataclasses import asdict

from kinscore_cli.output import remark, say, show_json, show_table
from kinscore_coordinator import MemberStatus, SiteStatus, StudyStatus


def _presence(site: MemberStatus | SiteStatus) -> str:
    return "online" if site.online else "by folder" if site.by_folder else "offline"


def show_id(status: StudyStatus, as_json: bool) -> None:
    if as_json:
        show_json(**asdict(status))
    else:
        say(status.id)


def show_cost(earlier: StudyStatus, new_frame: bool) -> None:
    """No site is asked: whether its data has changed is not for the operator to learn before it agrees."""
    rho = f"rho {earlier.rho or math.inf:g}"
    if new_frame:
        why = "" if earlier.has_frame else f"{earlier.id} has no frame that a new study can use. "
        remark(f"{why}With a new frame, every site pays {rho}, on top of what it has paid.")
    else:
        remark(f"A site that has since changed its data or mapping, or that released nothing, pays {rho}.")
        remark("The others reuse their releases, and pay no rho.")
    if earlier.sample == "real":
        remark(
            "Each pair also counts as one more result, and changed data exposes a new sample of real rows."
        )
    remark("A site that approves by hand sees its exact cost first.")


def show_status(status: StudyStatus, as_json: bool) -> None:
    if as_json:
        show_json(**asdict(status))
        return
    missing = f", {status.pairs_missing} missing" if status.pairs_missing else ""
    say(
        f"{status.id}: {status.state}, {status.pairs_done} of {status.pairs} pairs scored{missing}. "
        f"{status.reason}"
    )
    if status.purpose:
        say(f"Purpose: {status.purpose}")
    if status.keep_days and status.state != "deleted":
        when = f"at {status.delete_at}" if status.delete_at else f"{status.keep_days:g} days after it ends"
        say(f"The coordinator deletes it {when}.")
    rows = ((m.name, _presence(m), m.state, m.reason) for m in status.members)
    show_table(("site", "connection", "answer", "reason"), rows)
    for member in status.members:
        if member.waits_for and member.since:
            since = member.since[:16].replace("T", " ")
            say(f"Waits for {member.name} since {since} UTC: {member.waits_for}.")


def show_studies(studies: Sequence[StudyStatus], as_json: bool) -> None:
    if as_json:
        show_json(studies=[asdict(status) for status in studies])
        return
    rows = (
        (s.id, s.submitted[:16].replace("T", " "), s.operator, s.mode, s.state, f"{s.pairs_done}/{s.pairs}")
        for s in studies
    )
    show_table(("study", "submitted (UTC)", "operator", "mode", "state", "pairs"), rows)


def show_sites(sites: Sequence[SiteStatus], as_json: bool) -> None:
    if as_json:
        show_json(sites=[asdict(site) for site in sites])
        return
    rows = (
        (site.name, "withdrawn" if site.withdrawn else _presence(site), site.expires or "") for site in sites
    )
    show_table(("site", "connection", "certified until"), rows)
