"""`site join`: from an invitation to a site that is ready to run."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kinscore_cli import options
from kinscore_cli.commands.schema import Url
from kinscore_cli.options import HERE, Folder

InvitationFile = Annotated[Path, Argument(metavar="INVITATION", help="The file that the authority sent you.")]


def join(
    invitation: InvitationFile,
    data: Annotated[Path | None, Option(exists=True, help="The file or folder to offer.")] = None,
    query: Annotated[str | None, Option(help="The SQL query to offer, in place of --data.")] = None,
    url: Url = None,
    mapping: Annotated[
        Path | None, Option(exists=True, help="This site's own names, codes and units. By default, drafted.")
    ] = None,
    automatic: Annotated[
        bool, Option("--automatic", help="Let the policy's limits approve studies.")
    ] = False,
    run: Annotated[bool, Option("--run", help="Go on as `site run`, if the data passes the check.")] = False,
    proxy: options.Proxy = None,
    by_folder: options.ByFolder = False,
    folder: Folder = HERE,
) -> None:
    """Make the site's key, ask for admission, draft the mapping and check the data. It can be run again."""
    from kinscore.errors import InputError
    from kinscore_cli.joining import offering
    from kinscore_cli.joining.source import offered_source
    from kinscore_cli.output import say
    from kinscore_wire.joining.invitation import Invitation

    if run and by_folder:
        raise InputError("A site that takes part by folder runs no agent. Leave out --run.")
    source = offered_source(data, url, query)
    offering.join_site(
        folder, Invitation.load(invitation, "site"), source, mapping, automatic, proxy, by_folder
    )
    if run:
        from kinscore_site import agent

        sys.stdout.flush()
        agent.run(folder)
    elif by_folder:
        say("`kinscore site exchange FOLDER` writes the request to join, for the operator to carry.")
    else:
        say("`kinscore site run` starts the agent, which waits until the authority has admitted it.")
