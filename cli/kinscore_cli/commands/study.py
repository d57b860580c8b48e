"""What an operator does with studies."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from kinscore_cli import options
from kinscore_cli.options import HERE, Folder, Json, PrivateMode, Solver

if TYPE_CHECKING:
    from kinscore_coordinator import Client, StudyStatus

app = typer.Typer(help="Plan, submit and follow studies.")
Study = Annotated[str, Argument(help="The study's id.")]
Wait = Annotated[bool, Option("--wait", help="Show progress until the study ends.")]
_FIXED_BY_REPEAT = (
    "schema",
    "label",
    "drop",
    "dataset",
    "mode",
    "sample",
    "rho",
    "rows",
    "feature_weight",
    "label_weight",
    "regularisation",
    "solver",
    "effort",
)


def _connect(folder: Path) -> "Client":
    from kinscore_cli.output import remark
    from kinscore_coordinator import Client

    client = Client(folder)
    remark(client.expiry_warning)
    return client


def _repeat(
    client: "Client", study: str, ask: Callable[[bool], bool], new_frame: bool = False, **changes: Any
) -> "StudyStatus":
    """A new study on an earlier one's terms, whose cost is shown first. `ask` is told if all sites pay."""
    from kinscore_cli.study_views import show_cost

    earlier = client.status(study)
    pays_anew = new_frame or not earlier.has_frame
    if earlier.state != "deleted":
        show_cost(earlier, pays_anew)
        if ask(pays_anew):
            typer.confirm("Ask the sites?", abort=True, err=True)
    return client.repeat(study, new_frame=new_frame, **changes)


@app.command()
def plan(
    schema: Annotated[Path, Option(help="The schema that the federation agreed on.")],
    site: Annotated[list[str], Option(metavar="SITE=ROWS", help="A site and its row count. Repeatable.")],
    mix: Annotated[
        list[str] | None,
        Option(
            metavar="[SITE=]CLASS:SHARE,...",
            help="The assumed class mix, of all sites or of one. Repeatable.",
        ),
    ] = None,
    mode: options.Mode = PrivateMode.masked,
    sample: options.Sample = None,
    rho: options.Rho = 0.5,
    rows: options.Rows = 1000,
    effort: options.Effort = 1,
    json: Json = False,
) -> None:
    """Show what alike sites could gain, and how likely a study is to decide. It needs no data."""
    from kinscore.settings import Settings
    from kinscore_cli.planning import show_plan

    kind = (sample or options.SampleKind.stand_in).value
    settings = Settings.checked(sample=kind, mode=mode.value, rho=rho, rows=rows, effort=effort)
    show_plan(schema, site, mix or [], settings, json)


@app.command()
def submit(
    context: typer.Context,
    schema: Annotated[Path | None, Option(help="The schema that the federation agreed on.")] = None,
    label: Annotated[str | None, Option(help="Another of the schema's outcomes, as the label.")] = None,
    drop: Annotated[list[str] | None, Option(help="Leave this column out. Repeatable.")] = None,
    site: Annotated[list[str] | None, Option(help="A site to include. Repeatable; by default all.")] = None,
    focus: Annotated[
        str | None, Option(metavar="SITE", help="Score only this site against the rest.")
    ] = None,
    dataset: Annotated[
        str | None, Option(help="Needed where a site offers several under one schema.")
    ] = None,
    repeat: Annotated[
        str | None, Option(metavar="ID", help="Score current data on that study's frame.")
    ] = None,
    mode: options.Mode = PrivateMode.masked,
    sample: options.Sample = None,
    rho: options.Rho = 0.5,
    rows: options.Rows = 1000,
    feature_weight: options.FeatureWeight = 1.0,
    label_weight: options.LabelWeight = 1.0,
    regularisation: options.Regularisation = 1e-3,
    solver: options.SolverChoice = Solver.fast,
    effort: options.Effort = 1,
    purpose: Annotated[str, Option(help="Why the study is run. Each site is shown this.")] = "",
    keep_days: Annotated[
        float | None, Option(help="Have the coordinator delete the study this many days after it ends.")
    ] = None,
    patience: Annotated[
        float | None, Option(help="Give up a site that stays offline for so many seconds.")
    ] = None,
    request_id: Annotated[str | None, Option(help="Submitting twice with one id makes one study.")] = None,
    wait: Annotated[bool, Option("--wait", help="Show progress, and then the result.")] = False,
    json: Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
    folder: Folder = HERE,
) -> None:
    """Ask the sites for a study, and print its id."""
    from kinscore.errors import InputError
    from kinscore.settings import Settings
    from kinscore_cli import study_views
    from kinscore_cli.output import Destination, remark
    from kinscore_cli.waiting import show_result, wait_for

    destination = Destination(json, report, csv)
    if (report or csv) and not wait:
        raise InputError("--report and --csv need --wait. Or use `kinscore study result` later.")
    if patience == 0:
        # The protocol takes 0 for the coordinator's own setting.
        patience = sys.float_info.min
    with _connect(folder) as client:
        if repeat:
            sources = {name: context.get_parameter_source(name) for name in _FIXED_BY_REPEAT}
            for name in (name for name, source in sources.items() if source and source.name != "DEFAULT"):
                raise InputError(
                    f"--repeat takes --{name.replace('_', '-')} from the earlier study. Leave it out."
                )
            status = _repeat(
                client,
                repeat,
                # A script that follows the manual is not stopped by a question.
                ask=lambda new_frame: new_frame and sys.stdin.isatty(),
                sites=site or (),
                focus=focus,
                purpose=purpose,
                keep_days=keep_days,
                patience=patience,
                request_id=request_id,
            )
        elif schema:
            weights = {"feature_weight": feature_weight, "label_weight": label_weight}
            settings = Settings.checked(
                mode=mode.value,
                rho=rho,
                rows=rows,
                regularisation=regularisation,
                solver=solver.value,
                effort=effort,
                **weights,
            )
            status = client.submit(
                schema,
                label=label,
                drop=drop or (),
                purpose=purpose,
                keep_days=keep_days,
                patience=patience,
                request_id=request_id,
                sites=site or (),
                focus=focus,
                dataset=dataset,
                sample=sample.value if sample else None,
                **settings.model_dump(exclude={"sample", "forecast"}),
            )
        else:
            raise InputError("Give --schema, or --repeat with an earlier study's id.")
        remark(status.traffic)
        if wait:
            remark(f"Submitted {status.id}. It goes on if you stop waiting.")
            show_result(client, wait_for(client, status.id), destination)
        else:
            study_views.show_id(status, json)


@app.command()
def status(study: Study, wait: Wait = False, json: Json = False, folder: Folder = HERE) -> None:
    """Show a study's progress, and each site's answer."""
    from kinscore_cli.study_views import show_status
    from kinscore_cli.waiting import wait_for

    with _connect(folder) as client:
        show_status(wait_for(client, study) if wait else client.status(study), json)


@app.command()
def result(
    study: Study,
    member: Annotated[
        str | None, Option("--for", metavar="SITE", help="Only what this site may see.")
    ] = None,
    wait: Wait = False,
    json: Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
    folder: Folder = HERE,
) -> None:
    """Show a study's result. The exit status is 1 if any pair is missing."""
    from kinscore_cli.output import Destination
    from kinscore_cli.waiting import show_result, wait_for

    destination = Destination(json, report, csv)
    with _connect(folder) as client:
        show_result(client, wait_for(client, study) if wait else client.status(study), destination, member)


@app.command()
def resume(
    study: Study,
    add: Annotated[
        list[str] | None, Option(metavar="SITE", help="Score a later site on the saved frame.")
    ] = None,
    effort: Annotated[
        int | None, Option(help="A longer blind schedule, for pairs that did not converge.")
    ] = None,
    wait: Wait = False,
    json: Json = False,
    folder: Folder = HERE,
) -> None:
    """Try a study's missing pairs again, or add sites to it. No site pays its rho twice."""
    from kinscore_cli.output import remark
    from kinscore_cli.study_views import show_status
    from kinscore_cli.waiting import check_done, wait_for

    with _connect(folder) as client:
        resumed = client.resume(study, add=add or (), effort=effort)
        remark(resumed.traffic)
        status = wait_for(client, study) if wait else resumed
        show_status(status, json)
        if wait:
            check_done(status)


@app.command()
def again(
    study: Study,
    new_frame: Annotated[
        bool, Option("--new-frame", help="Build the frame anew too, for which every site pays.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    wait: Annotated[bool, Option("--wait", help="Show progress, and then the result.")] = False,
    json: Json = False,
    folder: Folder = HERE,
) -> None:
    """Show what it costs to ask for a study again, as after a corrected mapping, and submit it."""
    from kinscore_cli import study_views
    from kinscore_cli.output import Destination, remark
    from kinscore_cli.waiting import show_result, wait_for

    with _connect(folder) as client:
        status = _repeat(client, study, ask=lambda _: not yes, new_frame=new_frame)
        remark(status.traffic)
        if wait:
            remark(f"Submitted {status.id}. It goes on if you stop waiting.")
            show_result(client, wait_for(client, status.id), Destination(json, None, None))
        else:
            study_views.show_id(status, json)


@app.command()
def cancel(study: Study, json: Json = False, folder: Folder = HERE) -> None:
    """Stop a study. Finished pairs are kept."""
    from kinscore_cli.study_views import show_status

    with _connect(folder) as client:
        show_status(client.cancel(study), json)


@app.command("list")
def list_studies(json: Json = False, folder: Folder = HERE) -> None:
    """List your studies, oldest first."""
    from kinscore_cli.study_views import show_studies

    with _connect(folder) as client:
        show_studies(client.studies(), json)


@app.command()
def sites(json: Json = False, folder: Folder = HERE) -> None:
    """List the roster's sites, and whether they are online."""
    from kinscore_cli.study_views import show_sites

    with _connect(folder) as client:
        show_sites(client.sites(), json)
