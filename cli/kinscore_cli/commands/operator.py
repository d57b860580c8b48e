"""An operator's own set-up."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kinscore_cli.commands.join import InvitationFile
from kinscore_cli.options import HERE, CoordinatorAddress, Folder, Proxy

app = typer.Typer(help="Set up an operator, who submits studies.")


@app.command()
def join(invitation: InvitationFile, proxy: Proxy = None, folder: Folder = HERE) -> None:
    """Make an operator's key, and ask for admission. The first `study` command collects the answer."""
    from kinscore_cli.joining.applying import send_request
    from kinscore_cli.output import from_options
    from kinscore_coordinator.config import OperatorConfig, create_operator
    from kinscore_wire.joining import applying
    from kinscore_wire.joining.invitation import Invitation
    from kinscore_wire.pki import identity

    invited = Invitation.load(invitation, "operator")
    applying.check_open(folder, invited)
    if not (folder / identity.KEY).exists():
        config = from_options(OperatorConfig, format=1, coordinator=invited.coordinator, proxy=proxy)
        create_operator(folder, invited.name, config)
    config = OperatorConfig.load(folder)
    send_request(folder, invited, config.coordinator, config.proxy)


@app.command()
def init(
    name: Annotated[str, Argument(help="The operator's name, which sites see.")],
    coordinator: CoordinatorAddress,
    proxy: Proxy = None,
    folder: Folder = HERE,
) -> None:
    """Make an operator's key and signing request, to join by files."""
    from kinscore_cli.output import from_options, say_request
    from kinscore_coordinator.config import OperatorConfig, create_operator

    config = from_options(OperatorConfig, format=1, coordinator=coordinator, proxy=proxy)
    say_request(create_operator(folder, name, config))


@app.command()
def carry(
    letters: Annotated[Path, Argument(metavar="FOLDER", file_okay=False, help="The folder that travels.")],
    site: Annotated[list[str] | None, Option(help="Fetch only this site's letters. Repeatable.")] = None,
    folder: Folder = HERE,
) -> None:
    """Deliver the letters that sites with no network wrote into a folder, and fetch those for them."""
    from kinscore.errors import KinscoreError
    from kinscore_cli.output import say
    from kinscore_coordinator import Client

    with Client(folder) as client:
        carried = client.carry(letters, sites=site or ())
    for each in carried:
        if not each.failed:
            say(f"{each.site}: {each.remark}")
    if not carried:
        say("No letter came, and none is due. A site begins with `kinscore site exchange FOLDER`.")
    if failed := [f"{each.site} was not delivered. {each.remark}" for each in carried if each.failed]:
        raise KinscoreError("\n".join(failed))


@app.command()
def publish(
    roster: Annotated[Path, Argument(help="The authority's roster.json.")], folder: Folder = HERE
) -> None:
    """Hand the coordinator a new roster, which it passes on to the sites."""
    from kinscore_cli.output import say
    from kinscore_coordinator import Client

    with Client(folder) as client:
        say(f"Roster {client.publish_roster(roster)} is in force.")
