"""A site's own rows as Parquet, under a study's schema and in its frame's scale. Nothing is sent."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import listed
from kinscore.errors import InputError
from kinscore.estimate.frame import FRAME_ROUNDS, Frame
from kinscore.privacy import censoring
from kinscore.rows import Dataset, Layout
from kinscore.study import local, steps
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.site import Site
from kinscore_site.spending.ledger import Entry
from kinscore_site.study.releases import SUMMARY, Releases

_FORMAT = 1
_WEIGHT = "(weight)"


def export_rows(site: Site, study: str | None, path: Path) -> list[str]:
    """Write the rows for `study`, by default the latest with a frame. Returns what the user should know."""
    entry, digest = _finished(site, study)
    catalogue, terms = Catalogue(site.folder, site.name), site.terms(entry)
    offer = catalogue.find(site.config, terms)
    if offer.path and path.exists() and path.samefile(site.folder / offer.path):
        raise InputError(f"{path} is the site's own data, and is never replaced. Choose another name.")
    schema, data = catalogue.schema(offer), catalogue.open(offer)
    frame, dataset = Releases(site, catalogue, terms).frame(FRAME_ROUNDS, digest), data.dataset
    remarks = list(dataset.warnings)
    if data.snapshot != entry.snapshot:
        remarks.append("The data or its mapping has changed since the study. These are today's rows.")
    # These weights stay with the rows, so they come from the exact curve.
    curve = steps.release_curve(dataset, local.OPEN) if dataset.layout.horizon else None
    if curve and curve.reach < 1:
        remarks.append("Follow-up is too short for the horizon, so the weights do not undo the censoring.")
    about = {"format": _FORMAT, "study": entry.study, "site": site.name, **_described(schema, frame)}
    _write(path, _tables(dataset, schema, frame, curve), json.dumps(about))
    site.audit.record("rows exported", study=entry.study, file=str(path.absolute()))
    return [*remarks, f"Wrote {dataset.rows:,} rows to {path}, in the scale of study {entry.study}."]


def _finished(site: Site, study: str | None) -> tuple[Entry, str]:
    """The study, and the digest of the frame on which this site made its summary."""
    for entry in [site.entry(study)] if study else reversed(site.ledger.entries()):
        if digest := site.ledger.frame_of(entry.study, SUMMARY):
            return entry, digest
    which = f"Study {study} has not" if study else "No study has"
    raise InputError(
        f"{which} given this site a finished frame yet. `kinscore site status` lists the studies."
    )


def _target(schema: Schema, layout: Layout) -> str | None:
    return f"{schema.label_name} by {layout.horizon:g}" if layout.horizon else schema.label_name


def _described(schema: Schema, frame: Frame) -> dict[str, Any]:
    layout, columns = frame.layout, frame.columns
    return {
        "schema": schema.digest(),
        "features": [feature.name for feature in layout.features],
        "centre": (columns.low + columns.span * frame.centre).tolist(),
        "scale": (columns.span * frame.scale).tolist(),
        "target": _target(schema, layout),
        "classes": layout.classes if layout.labelled and not layout.label_bounds else None,
        "weight": _WEIGHT if layout.horizon else None,
    }


def _tables(
    dataset: Dataset, schema: Schema, frame: Frame, curve: censoring.Curve | None
) -> Iterator[pl.DataFrame]:
    layout, target = dataset.layout, _target(schema, dataset.layout)
    features = [feature.name for feature in layout.features]
    for batch in dataset.batches():
        outcome = [pl.Series(target, batch.y if batch.value is None else batch.value)] if target else []
        if curve:
            weights = curve.weights(batch, layout)
            outcome[0].scatter(np.flatnonzero(weights == 0), None)
            outcome += [
                pl.Series(_WEIGHT, weights),
                pl.Series(schema.time_name, batch.time),
                pl.Series(schema.label_name, batch.event),
            ]
        names = Counter([*features, *(column.name for column in outcome)])
        if twice := [name for name, count in names.items() if count > 1]:
            raise InputError(
                f"Two columns of the export would be named {listed(twice)}. Rename one in the schema."
            )
        yield pl.DataFrame(frame.standardise(batch.x), features, orient="row").hstack(outcome)


def _write(path: Path, tables: Iterator[pl.DataFrame], about: str) -> None:
    """With bounded memory, for the owner's eyes only, and whole or not at all."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            whole, parts = Path(folder, "whole"), []
            for number, table in enumerate(tables):
                parts.append(Path(folder, str(number)))
                table.write_parquet(parts[-1])
            pl.scan_parquet(parts, glob=False).sink_parquet(whole, metadata={"kinscore": about})
            whole.chmod(0o600)
            whole.replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from None
