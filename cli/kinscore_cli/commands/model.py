"""predict, validate and `site model`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kinscore_cli import options
from kinscore_cli.options import HERE, Folder

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="From `site model`, or written by hand.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A file or an image folder.")]
MappingFile = Annotated[
    Path | None, Option("--mapping", metavar="FILE", help="The data's own names, codes and units.")
]


def predict(model: ModelFile, data: Data, mapping: MappingFile = None) -> None:
    """Print a model's predictions as CSV, one line for each row of the data."""
    import sys

    from kinscore.api.models import predict_with_remarks
    from kinscore.model import Model
    from kinscore.report.table import write_predictions
    from kinscore_cli.output import remark

    loaded = Model.load(model)
    predicted, remarks = predict_with_remarks(loaded, data, mapping)
    write_predictions(loaded, predicted, sys.stdout)
    for text in remarks:
        remark(text)


def validate(
    model: ModelFile,
    data: Data,
    mapping: MappingFile = None,
    by: Annotated[
        str | None, Option("--by", metavar="COL", help="Also give each subgroup's figures.")
    ] = None,
    label: Annotated[
        str | None, Option("--label", metavar="COL", help="The outcome, if the model does not name it.")
    ] = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Show how well a model predicts rows that it was not fitted to."""
    from rich.console import Console

    import kinscore
    from kinscore.report.validation import show
    from kinscore_cli.output import check_writable, write

    check_writable(report, [model, data, *filter(None, [mapping])])
    found = kinscore.validate(model, data, mapping, by, label=label, time=time, horizon=horizon)
    if json:
        print(found.to_json())
    else:
        show(found, Console())
    if report:
        write(report, found.to_html(), private=True)


def site_model(
    out: Annotated[Path, Option("--out", "-o", metavar="FILE.json", help="Where to write the model.")],
    study: Annotated[str | None, Argument(help="By default, the latest.")] = None,
    shared: Annotated[
        bool, Option("--shared", help="The federation's model, which rho covers and may be published.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    folder: Folder = HERE,
) -> None:
    """Write this site's model, from its own rows and its peers' releases. Nothing is sent or spent."""
    from kinscore.errors import InputError
    from kinscore_cli.commands.schema import refuse_to_replace
    from kinscore_cli.output import check_writable, remark, site_inputs, write
    from kinscore_site.site import Site
    from kinscore_site.study.own_view import own_result

    check_writable(out, site_inputs(folder))
    refuse_to_replace([out], force)
    site = Site(folder)
    result = own_result(site, study)
    own = next(each for each in result.sites if each.name == site.name)
    model = own.shared_model if shared else own.model
    causes = [each.text for each in result.warning_details or () if each.code == "own-view"]
    if model is None:
        cause = "A model needs a label with more than one class, and a study run by this version."
        raise InputError(
            " ".join([f"Study {result.study} gives {site.name} no model.", *(causes or [cause])])
        )
    write(out, model.to_json(), private=True)
    for text in (*causes, model.note):
        remark(text)
