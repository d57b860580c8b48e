"""What the coordinator's host does."""

from typing import Annotated

import typer
from typer import Argument, Option

from kinscore_cli.options import HERE, Credential, Folder, Json

app = typer.Typer(help="Set up and run the coordinator.")


@app.command()
def init(
    host: Annotated[list[str], Option(help="A name or address under which sites reach it. Repeatable.")],
    name: Annotated[str, Argument(help="Its name on the roster.")] = "coordinator",
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where to listen.")] = "0.0.0.0:7443",
    database: Annotated[str | None, Option(metavar="URL", help="PostgreSQL, instead of SQLite.")] = None,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where to serve Prometheus metrics.")
    ] = None,
    folder: Folder = HERE,
) -> None:
    """Make the coordinator's key, signing request and config."""
    from kinscore_cli.output import from_options, say_request
    from kinscore_coordinator.config import CoordinatorConfig, create_coordinator

    config = from_options(CoordinatorConfig, format=1, listen=listen, database=database, metrics=metrics)
    say_request(create_coordinator(folder, name, host, config))


@app.command()
def run(
    credential: Credential = None,
    new_database: Annotated[
        bool, Option("--new-database", help="Start on an empty database, where the old one is lost.")
    ] = False,
    folder: Folder = HERE,
) -> None:
    """Serve until SIGTERM or Ctrl-C. Running studies go on at the next start."""
    from kinscore_coordinator.server import serve
    from kinscore_wire.pki import identity
    from kinscore_wire.program import service

    if credential:
        identity.install(folder, "coordinator", credential)
    service.log_as_json()
    service.run_until_stopped(serve(folder, new_database=new_database))


@app.command()
def health(folder: Folder = HERE) -> None:
    """Exit with 0 if the coordinator of this folder is serving, for a container's health check."""
    from kinscore_cli.output import say
    from kinscore_coordinator.calls.health import probe

    probe(folder)
    say("Serving.")


@app.command()
def audit(json: Json = False, folder: Folder = HERE) -> None:
    """Print the audit log, and verify its chain."""
    from kinscore_cli.audit import show_audit
    from kinscore_coordinator.config import CoordinatorConfig
    from kinscore_coordinator.storage.database import gaps_in_log

    show_audit(folder, json, gaps_in_log(folder, CoordinatorConfig.load(folder).database))
