"""Follow a study until it ends."""

from kinscore.errors import KinscoreError
from kinscore.text import listing
from kinscore_cli.output import Destination, progress_bar, remark
from kinscore_coordinator import Client, StudyStatus


def stage(status: StudyStatus) -> str:
    awaited = [member for member in status.members if member.waits_for]
    if status.state == "running":
        if away := [member.name for member in awaited if not (member.online or member.by_folder)]:
            return f"Waiting for {listing(away, 3)} to connect"
        if pending := [member.name for member in awaited if member.state == "pending"]:
            return f"Waiting for approval at {listing(pending, 3)}"
        if carried := [member.name for member in awaited if member.by_folder]:
            return f"Waiting for a folder from {listing(carried, 3)}"
        if not status.pairs_done:
            return "Building the frame"
    return "Scoring pairs"


def wait_for(client: Client, study: str) -> StudyStatus:
    told = set()
    with progress_bar() as advance:

        def watch(status: StudyStatus) -> None:
            doing = stage(status)
            # A log that is no terminal would otherwise stay silent for as long as an approval takes.
            if doing.startswith("Waiting") and doing not in told:
                told.add(doing)
                remark(f"{doing}.")
            advance(doing, status.pairs_done + status.pairs_missing, status.pairs)

        return client.wait(study, progress=watch)


def show_result(
    client: Client, status: StudyStatus, destination: Destination, member: str | None = None
) -> None:
    """Whatever was scored is shown. The exit status is 0 only if that is every pair."""
    from kinscore.study.views import view_for

    result = client.result(status.id)
    if result.pairs:
        destination.send(view_for(result, member) if member else result)
    check_done(status)


def check_done(status: StudyStatus) -> None:
    if status.state == "running":
        raise KinscoreError(
            f"The study {status.id} has scored {status.pairs_done} of {status.pairs} pairs. Add --wait."
        )
    if status.state != "done":
        raise KinscoreError(f"The study {status.id} ended as {status.state}. {status.reason}")
