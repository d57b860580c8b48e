"""What a site's administrator and privacy officer do."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kinscore_cli import options
from kinscore_cli.commands.join import join
from kinscore_cli.commands.schema import Url
from kinscore_cli.options import HERE, Folder

app = typer.Typer(help="Set up and run a site's agent.")
Yes = Annotated[bool, Option("--yes", help="Do not ask.")]
_TELL = "run `kinscore site exchange FOLDER`, and have the folder carried."
app.command()(join)


@app.command()
def init(
    name: Annotated[str, Argument(help="The site's name in the federation.")],
    coordinator: options.CoordinatorAddress,
    data: Annotated[Path | None, Option(exists=True, help="The file or folder to offer.")] = None,
    query: Annotated[str | None, Option(help="The SQL query to offer, in place of --data.")] = None,
    url: Url = None,
    schema: Annotated[Path | None, Option(help="The schema that the federation agreed on.")] = None,
    mapping: Annotated[
        Path | None, Option(exists=True, help="This site's own names, codes and units.")
    ] = None,
    dataset: Annotated[str, Option(help="The name under which the data is offered.")] = "default",
    automatic: Annotated[
        bool, Option("--automatic", help="Let the policy's limits approve studies.")
    ] = False,
    proxy: options.Proxy = None,
    by_folder: options.ByFolder = False,
    folder: Folder = HERE,
) -> None:
    """Make the site's key, signing request, ledger and commented config, to join by files."""
    from kinscore.data.schema import Schema
    from kinscore.errors import InputError
    from kinscore_cli.joining.completing import complete_new, settle_all
    from kinscore_cli.joining.source import offered_source
    from kinscore_cli.output import from_options, say, say_request
    from kinscore_site import site
    from kinscore_site.config import CONFIG, Policy, SiteConfig

    offers = {}
    source = offered_source(data, url, query)
    if source and schema:
        Schema.load(schema)
        offers[dataset] = {"schema": schema.absolute(), **source, "mapping": mapping and mapping.absolute()}
    elif source or schema or mapping:
        raise InputError(
            f"Give both --data and --schema, or neither and add the data set to {CONFIG} later. "
            "--url and --query can stand for --data."
        )
    policy = Policy(approval="automatic" if automatic else "manual")
    config = from_options(
        SiteConfig,
        format=1,
        coordinator=coordinator,
        proxy=proxy,
        by_folder=by_folder,
        policy=policy,
        datasets=offers,
    )
    say_request(site.create(folder, name, config))
    complete_new(folder)
    settle_all(folder)
    say(f"The policy is in {folder / CONFIG}. `kinscore site review` prints it for your privacy officer.")


@app.command()
def review(
    roster: Annotated[
        Path | None, Option(help="The authority's roster.json, if you have not joined yet.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write it as a page to print.")
    ] = None,
    folder: Folder = HERE,
) -> None:
    """Print the page that a privacy officer signs. It counts the data, and sends nothing."""
    from kinscore.errors import InputError
    from kinscore_cli.output import remark, show_page
    from kinscore_site.review import joining_page, to_html
    from kinscore_wire.program.files import write_private

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{report} would hold HTML. Give it a name that ends in .html.")
    page = joining_page(folder, roster)
    show_page(page)
    if report:
        write_private(report, to_html(page).encode())
        remark(f"Wrote {report}.")


@app.command()
def check(folder: Folder = HERE) -> None:
    """Read each data set on offer, and say what is wrong with it. Nothing is spent or sent."""
    from kinscore_cli.site_views import check_data

    check_data(folder)


@app.command()
def complete(folder: Folder = HERE) -> None:
    """Add to each mapping what it lacks about how the data is written. Nothing is spent or sent."""
    from kinscore_cli.joining.completing import complete_site
    from kinscore_cli.site_views import check_data

    complete_site(folder)
    check_data(folder)


@app.command()
def run(credential: options.Credential = None, folder: Folder = HERE) -> None:
    """Run the agent until SIGTERM or Ctrl-C."""
    from kinscore_site import agent
    from kinscore_wire.pki import identity

    if credential:
        identity.install(folder, "site", credential)
    agent.run(folder)


@app.command()
def exchange(
    letters: Annotated[Path, Argument(metavar="FOLDER", file_okay=False, help="The folder that travels.")],
    numbers: Annotated[
        bool, Option("--numbers", help="Also show the noised numbers that would leave.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Do not ask: approve what waits, and write the replies.")
    ] = False,
    credential: options.Credential = None,
    folder: Folder = HERE,
) -> None:
    """With no network: read the letters that came in a folder, do what is due, and write the replies."""
    import logging

    from kinscore_cli.exchanging import exchange_letters
    from kinscore_wire.pki import identity

    # It says in words what an agent would log.
    logging.disable()
    if credential:
        identity.install(folder, "site", credential)
    exchange_letters(folder, letters, numbers, lambda question: yes or typer.confirm(question))


@app.command()
def status(json: options.Json = False, folder: Folder = HERE) -> None:
    """Show what is spent and left, and what waits for approval."""
    from kinscore_cli.site_views import show_status
    from kinscore_site.site import Site

    show_status(Site(folder), json)


@app.command()
def approve(
    study: Annotated[str | None, Argument(help="By default, each study that waits.")] = None,
    roster: Annotated[bool, Option("--roster", help="Approve the changes to the roster instead.")] = False,
    policy: Annotated[
        bool, Option("--policy", help="Record an officer's approval of the policy and the cohorts instead.")
    ] = False,
    officer: Annotated[str | None, Option(help="With --policy: who approves.")] = None,
    schema: Annotated[bool, Option("--schema", help="Approve the authority's new schema instead.")] = False,
    dataset: Annotated[
        str | None, Option(help="With --schema: the data set to offer under it. By default, the last.")
    ] = None,
    decline: Annotated[bool, Option("--decline", help="Refuse the study, or stop one that runs.")] = False,
    yes: Yes = False,
    folder: Folder = HERE,
) -> None:
    """Show what a study would send and cost, and agree to it."""
    from kinscore.errors import InputError
    from kinscore_cli.site_views import approve_policy, approve_roster, decide_studies
    from kinscore_site.site import Site

    def confirm(question: str) -> bool:
        return yes or typer.confirm(question)

    if (schema and (study or roster or policy)) or (dataset and not schema):
        raise InputError("--schema takes no study, --roster or --policy, and --dataset needs --schema.")
    if roster and (study or decline):
        raise InputError("--roster goes alone. To decline a roster, leave it unapproved.")
    if policy or officer is not None:
        if not policy or officer is None or roster or study or decline:
            raise InputError("--policy and --officer NAME go together, and with nothing else.")
        approve_policy(Site(folder), officer, confirm)
    elif roster:
        approve_roster(Site(folder), confirm)
    elif schema:
        from kinscore_cli.joining.offering import decide_schema

        decide_schema(Site(folder), dataset, decline, confirm)
    else:
        decide_studies(Site(folder), study, decline, confirm)


@app.command()
def grant(
    officer: Annotated[str, Option(help="Who grants it.")],
    reason: Annotated[str, Option(help="Why. It goes into the audit log.")],
    rho: Annotated[float, Option(help="More rho.")] = 0.0,
    rows: Annotated[int, Option(help="More rows that may be exposed.")] = 0,
    results: Annotated[int, Option(help="More results that may be opened.")] = 0,
    folder: Folder = HERE,
) -> None:
    """Add to the site's lifetime budget."""
    from kinscore_cli.site_views import show_status
    from kinscore_site.site import Site
    from kinscore_site.spending.ledger import Amounts

    site = Site(folder)
    site.grant(Amounts(rho, rows, results), officer, reason)
    show_status(site, as_json=False)


@app.command()
def result(
    study: Annotated[str | None, Argument(help="By default, the latest.")] = None,
    json: options.Json = False,
    report: options.Report = None,
    csv: options.Csv = None,
    folder: Folder = HERE,
) -> None:
    """Show this site's own view of a study: its forecast, its pairs, and which columns differ."""
    from kinscore_cli.output import Destination, site_inputs
    from kinscore_site.site import Site
    from kinscore_site.study.own_view import own_result

    Destination(json, report, csv, site_inputs(folder)).send(own_result(Site(folder), study))


@app.command()
def export(
    out: Annotated[Path, Option("--out", "-o", metavar="FILE.parquet", help="Where to write the rows.")],
    study: Annotated[str | None, Argument(help="By default, the latest.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    folder: Folder = HERE,
) -> None:
    """Write this site's rows for training, under a study's schema and in its scale. Nothing is sent."""
    from kinscore.data.sources.formats import PARQUET
    from kinscore.errors import InputError
    from kinscore_cli.commands.schema import refuse_to_replace
    from kinscore_cli.output import remark
    from kinscore_site.site import Site
    from kinscore_site.study.export import export_rows

    if out.suffix.lower() not in PARQUET.extensions:
        raise InputError(f"{out} would hold Parquet. Give it a name that ends in .parquet.")
    refuse_to_replace([out], force)
    for line in export_rows(Site(folder), study, out):
        remark(line)


@app.command()
def audit(json: options.Json = False, folder: Folder = HERE) -> None:
    """Print what left this site, to whom and who asked, and verify the log's chain."""
    from kinscore_cli.audit import show_audit
    from kinscore_site.config import SiteConfig
    from kinscore_site.spending.recovery import gaps_in_log

    SiteConfig.load(folder)
    show_audit(folder, json, gaps_in_log(folder))


@app.command()
def backup(
    target: Annotated[Path, Argument(help="A new folder. It will hold the site's key.")],
    folder: Folder = HERE,
) -> None:
    """Copy the site's folder, without its data. The agent can go on running."""
    from kinscore_cli.output import say
    from kinscore_site.site import Site
    from kinscore_site.spending.backup import back_up

    back_up(Site(folder), target)
    say(f"Wrote {target}. It holds the site's key and ledger, so guard it like the data.")
    say("After restoring it, run `kinscore site reconcile`.")


@app.command()
def reconcile(
    spent: Annotated[
        float | None,
        Option(metavar="RHO", help="The lifetime total, where the coordinator's mark cannot confirm it."),
    ] = None,
    rows: Annotated[int, Option(help="With --spent: the real rows ever exposed.")] = 0,
    results: Annotated[int, Option(help="With --spent: the results ever opened on real rows.")] = 0,
    folder: Folder = HERE,
) -> None:
    """After a restore, raise the ledger to what the site has really spent. It never lowers a total."""
    from kinscore.errors import InputError
    from kinscore_cli.site_views import reconcile_ledger
    from kinscore_site.spending.ledger import Amounts

    if spent is None and (rows or results):
        raise InputError("--rows and --results need --spent.")
    stated = None if spent is None else Amounts(spent, rows, results)
    if stated and not stated.is_sound:
        raise InputError("--spent, --rows and --results are totals: give finite amounts of at least 0.")
    reconcile_ledger(folder, stated)


@app.command()
def withdraw(yes: Yes = False, folder: Folder = HERE) -> None:
    """Leave: cancel this site's pairs, and have the coordinator delete its summaries and results."""
    from kinscore_cli.output import say
    from kinscore_site.site import Site
    from kinscore_site.spending import standing

    site = Site(folder)
    if not yes:
        typer.confirm(
            "Withdraw from every study? Results that others have already read stay with them.", abort=True
        )
    if site.config.by_folder:
        site.mark_withdrawn()
        say(f"Withdrawn. The coordinator deletes this site's data when it hears of that: {_TELL}")
        return
    say(f"Withdrawn. Studies from which the coordinator deleted this site's data: {standing.withdraw(site)}.")


@app.command()
def rejoin(folder: Folder = HERE) -> None:
    """Take part again after a withdrawal. What the site has spent stays spent."""
    from kinscore_cli.output import say
    from kinscore_site.by_folder import ask_to_rejoin
    from kinscore_site.site import Site
    from kinscore_site.spending import standing

    site = Site(folder)
    if site.config.by_folder:
        ask_to_rejoin(site)
        say(f"The site has rejoined once a folder has come back with the coordinator's answer: {_TELL}")
        return
    standing.rejoin(site)
    say("The site can be asked for studies again. `kinscore site run` starts its agent.")
