"""demo, compare and simulate."""

import enum
import gc
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kinscore_cli import options
from kinscore_cli.options import PrivateMode, Solver

if TYPE_CHECKING:
    from kinscore_cli.output import Destination
    from kinscore_cli.simulation.study import Simulation


class Method(enum.StrEnum):
    ot = "ot"
    otdd = "otdd"
    aad = "aad"
    wasserstein = "wasserstein"
    kl = "kl"


Files = Annotated[
    list[Path], Argument(metavar="FILE FILE...", help="One file or image folder for each site.")
]
Label = Annotated[str | None, Option("--label", metavar="COL", help="The column to predict.")]
NoLabel = Annotated[bool, Option("--no-label", help="Score the features alone.")]
SchemaFile = Annotated[Path | None, Option("--schema", help="Without it, one is drafted from the files.")]
Drop = Annotated[list[str] | None, Option("--drop", metavar="COL", help="Leave a column out. Repeatable.")]
Mappings = Annotated[
    list[str] | None, Option("--mapping", metavar="SITE=FILE", help="A site's own names, codes and units.")
]
Seed = Annotated[int, Option("--seed", help="Picks the samples. It never reaches masks, keys or noise.")]
Verbose = Annotated[bool, Option("--verbose", help="Show the coordinator's and the agents' logs.")]


def demo(
    mode: options.Mode = PrivateMode.masked,
    save: Annotated[
        Path | None, Option(metavar="FOLDER", help="Only write the hospitals' files, into a new folder.")
    ] = None,
    json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
) -> None:
    """Run a private study of four synthetic hospitals."""
    import tempfile

    from kinscore.errors import InputError
    from kinscore.settings import Settings
    from kinscore_cli import demo_data
    from kinscore_cli.inputs import name_sites
    from kinscore_cli.output import Destination, remark
    from kinscore_cli.simulation.study import Simulation

    destination = Destination(json, report, csv)
    remark(demo_data.STORY)
    if save:
        if save.exists():
            raise InputError(f"{save} exists, and is never overwritten. Choose a new folder.")
        remark(f"Wrote {len(demo_data.write_hospitals(save))} files to {save}.")
        return
    with tempfile.TemporaryDirectory(prefix="kinscore-demo-") as folder:
        sites = name_sites(demo_data.write_hospitals(Path(folder)))
        settings = Settings.for_study(mode=mode.value, seed=0)
        _simulate(Simulation(sites, settings, label=demo_data.LABEL), destination, synthetic=True)


def compare(
    files: Files,
    label: Label = None,
    no_label: NoLabel = False,
    time: options.Time = None,
    horizon: options.Horizon = None,
    schema: SchemaFile = None,
    drop: Drop = None,
    mapping: Mappings = None,
    as_given: Annotated[
        bool, Option("--as-given", help="The paper's formula to the letter: no frame.")
    ] = False,
    method: Annotated[Method, Option(help="Another distance than the score.")] = Method.ot,
    rows: options.Rows = 1000,
    seed: Seed = 0,
    feature_weight: options.FeatureWeight = 1.0,
    label_weight: options.LabelWeight = 1.0,
    regularisation: options.Regularisation = 1e-3,
    solver: options.SolverChoice = Solver.fast,
    json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
) -> None:
    """Score files that you hold yourself, with no privacy."""
    # A wide table makes many objects and no cycles. At the default of 700, looking for some takes a tenth.
    gc.set_threshold(50_000)
    import kinscore
    from kinscore_cli.inputs import by_site, name_sites
    from kinscore_cli.output import Destination, progress_bar
    from kinscore_wire.program.heap import keep_freed_memory

    keep_freed_memory()
    sites = name_sites(files)
    mappings = by_site("--mapping", mapping or (), sites)
    destination = Destination(json, report, csv, _inputs(files, schema, mappings.values()))
    with progress_bar() as advance:
        result = kinscore.compare(
            sites,
            label,
            schema=schema,
            mappings=mappings,
            drop=drop or (),
            no_label=no_label,
            time=time,
            horizon=horizon,
            rows=rows,
            seed=seed,
            as_given=as_given,
            method=method.value,
            feature_weight=feature_weight,
            label_weight=label_weight,
            regularisation=regularisation,
            solver=solver.value,
            progress=lambda done, total: advance("Scoring", done, total),
        )
    destination.send(result)


def simulate(
    files: Files,
    label: Label = None,
    no_label: NoLabel = False,
    time: options.Time = None,
    horizon: options.Horizon = None,
    schema: SchemaFile = None,
    drop: Drop = None,
    mapping: Mappings = None,
    mode: options.Mode = PrivateMode.masked,
    sample: options.Sample = None,
    rho: options.Rho = 0.5,
    rows: options.Rows = 1000,
    seed: Seed = 0,
    feature_weight: options.FeatureWeight = 1.0,
    label_weight: options.LabelWeight = 1.0,
    regularisation: options.Regularisation = 1e-3,
    solver: options.SolverChoice = Solver.fast,
    effort: options.Effort = 1,
    json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
    verbose: Verbose = False,
) -> None:
    """Run a private study on this machine.

    The coordinator and one agent for each file talk over gRPC with mutual TLS. Up to four agents, or one
    for each core, have a process each. More share those. `--rho inf` turns off the noise.
    """
    from kinscore.settings import Settings
    from kinscore_cli.inputs import by_site, name_sites
    from kinscore_cli.output import Destination

    settings = Settings.for_study(
        sample and sample.value,
        mode=mode.value,
        rho=rho,
        rows=rows,
        seed=seed,
        feature_weight=feature_weight,
        label_weight=label_weight,
        regularisation=regularisation,
        solver=solver.value,
        effort=effort,
    )
    sites = name_sites(files)
    mappings = {site: Path(path) for site, path in by_site("--mapping", mapping or (), sites).items()}
    destination = Destination(json, report, csv, _inputs(files, schema, mappings.values()))

    # The libraries leave next to no garbage as they load, so looking for it only takes time.
    gc.disable()
    from kinscore_cli.simulation.study import Simulation

    gc.freeze()
    gc.enable()
    _simulate(
        Simulation(
            sites, settings, label, no_label, schema, tuple(drop or ()), mappings, verbose, time, horizon
        ),
        destination,
    )


def _inputs(files: list[Path], schema: Path | None, mappings: Iterable[str | Path]) -> list[Path]:
    return [Path(path) for path in (*files, schema, *mappings) if path]


def _simulate(simulation: "Simulation", destination: "Destination", synthetic: bool | None = None) -> None:
    from kinscore.errors import KinscoreError
    from kinscore_cli.output import progress_bar

    with progress_bar() as advance:
        result, status = simulation.run(advance)
    if result.pairs:
        destination.send(result.replace(synthetic=synthetic))
    if status.state != "done":
        raise KinscoreError(status.reason)
