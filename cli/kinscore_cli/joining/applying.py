"""What `site join` and `operator join` share."""

from pathlib import Path

from kinscore_cli.output import say
from kinscore_wire.joining import applying
from kinscore_wire.joining.invitation import Invitation
from kinscore_wire.pki import identity
from kinscore_wire.pki.certificates import Request, fingerprint


def send_request(folder: Path, invitation: Invitation, address: str | None, proxy: str | None) -> None:
    """Without an address, the request waits for a folder."""
    applying.prepare(folder, invitation)
    key = fingerprint(Request.load(folder / identity.REQUEST).key)
    say(f"The key {key[:16]} of {invitation.name} is in {folder.resolve()}. It stays there.")
    if address is None:
        return
    if applying.ask(folder, address, proxy):
        say(f"{invitation.name} is a member of {invitation.federation}.")
    else:
        say(f"Asked to join {invitation.federation} at {address}. Delete the invitation once admitted.")
