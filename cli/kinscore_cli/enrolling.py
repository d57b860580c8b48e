"""What `site join` and `operator join` share."""

from pathlib import Path

from kinscore_cli.output import say
from kinscore_wire import enrolment, identity
from kinscore_wire.certificates import Request, fingerprint
from kinscore_wire.invitation import Invitation


def send_request(folder: Path, invitation: Invitation, address: str, proxy: str | None) -> None:
    enrolment.prepare(folder, invitation)
    key = fingerprint(Request.load(folder / identity.REQUEST).key)
    say(f"The key {key[:16]} of {invitation.name} is in {folder.resolve()}. It stays there.")
    if enrolment.ask(folder, address, proxy):
        say(f"{invitation.name} is a member of {invitation.federation}.")
    else:
        say(f"Asked to join {invitation.federation} at {address}. Delete the invitation once admitted.")
