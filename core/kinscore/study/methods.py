"""What a result says of how it was made, and what a model needs in order to read new rows."""

from collections.abc import Iterable
from importlib.metadata import version

import numpy as np

from kinscore.data.schema import Schema
from kinscore.model import Model
from kinscore.model.fitted_rows import FittedRows
from kinscore.result import Methods, Result, SiteResult
from kinscore.rows import Dataset


def methods_of(schema: Schema, purpose: str = "") -> Methods:
    """All of it is public."""
    images, encoder = schema.images, schema.encoder
    return Methods(
        predictors=tuple(schema.columns) or None,
        images=images and images.size,
        embedding=encoder and f"{encoder.model or encoder.kind}, {encoder.dimensions} dimensions",
        cohort=schema.cohort_in_words or None,
        schema_digest=schema.digest(),
        purpose=purpose or None,
        version=version("kinscore"),
    )


def described(result: Result, schema: Schema, datasets: Iterable[Dataset], purpose: str = "") -> Result:
    """For a party that holds these sites' rows. `datasets` are as read, with their censored rows."""
    held = {dataset.name: dataset for dataset in datasets}
    sites = tuple(_with_data(s, result, schema, held[s.name]) if s.name in held else s for s in result.sites)
    return result.replace(label=schema.label_name, methods=methods_of(schema, purpose), sites=sites)


def _with_data(site: SiteResult, result: Result, schema: Schema, dataset: Dataset) -> SiteResult:
    rows = FittedRows.of(batch.x for batch in dataset.batches()) if site.model else None

    def complete(model: Model | None) -> Model | None:
        if model is None:
            return None
        return model.replace(
            study=result.study,
            label=schema.label_name,
            time=schema.time_name,
            # A model that may be published holds nothing that follows from exact rows.
            fitted_to=None if model.covered_by_rho else rows,
            data_schema=schema.model_dump(mode="json", exclude_defaults=True),
        )

    absent = _absent(dataset) if schema.columns and not schema.encoder and dataset.rows else ()
    return site.replace(
        absent=absent or None, model=complete(site.model), shared_model=complete(site.shared_model)
    )


def _absent(dataset: Dataset) -> tuple[str, ...]:
    """The columns in which no row has a value, whether the site lacks them or leaves them empty."""
    features = dataset.layout.features
    unseen = dict.fromkeys(feature.column for feature in features)
    is_number = np.array([feature.kind == "number" for feature in features])
    is_value = np.array([feature.name != f"{feature.column} (missing)" for feature in features])
    for batch in dataset.batches():
        for at in np.flatnonzero(
            is_value & np.where(is_number, ~np.isnan(batch.x), batch.x == 1).any(axis=0)
        ):
            unseen.pop(features[at].column, None)
        if not unseen:
            break
    return tuple(unseen)
