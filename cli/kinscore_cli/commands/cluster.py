"""Spread the coordinator's solves over more machines."""

from typing import Annotated

import typer
from typer import Argument, Option

from kinscore_cli.options import HERE, Folder

app = typer.Typer(help="Run the coordinator's solves on more machines.")
Scheduler = Annotated[str, Argument(metavar="tls://HOST:PORT", help="Where the scheduler is.")]


@app.command()
def init(scheduler: Scheduler, folder: Folder = HERE) -> None:
    """In the coordinator's folder: make the cluster's key, and name the scheduler in the config."""
    from kinscore_cli.output import say
    from kinscore_coordinator.workers import cluster

    key = cluster.init(folder, scheduler)
    say(f"From its next start, the coordinator sends its solves to {scheduler}.")
    say(f"Copy {key} to the scheduler and the workers only. Its holder can run code on the coordinator.")


@app.command()
def scheduler(
    listen: Annotated[str, Option(metavar="HOST:PORT", help="An address on the cluster's network.")],
    folder: Folder = HERE,
) -> None:
    """Hand out solves until SIGTERM or Ctrl-C. The folder holds cluster.pem."""
    from kinscore_coordinator.workers import cluster
    from kinscore_wire.program import service

    service.log_as_json()
    service.run_until_stopped(cluster.run_scheduler(folder, listen))


@app.command()
def worker(
    scheduler: Scheduler,
    threads: Annotated[int | None, Option(min=1, help="Solves at once; by default one a core.")] = None,
    listen: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Where the scheduler fetches results; by default any port."),
    ] = None,
    folder: Folder = HERE,
) -> None:
    """Solve until SIGTERM or Ctrl-C. The folder holds cluster.pem."""
    from kinscore_coordinator.workers import cluster
    from kinscore_wire.program import service

    service.log_as_json()
    service.run_until_stopped(cluster.run_worker(folder, scheduler, threads, listen))
