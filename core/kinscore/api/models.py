"""`kinscore.predict` and `kinscore.validate`. They read one party's data, and send nothing."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from kinscore.api.model_reading import ModelSource, with_outcome
from kinscore.api.reading import FilePath
from kinscore.arrays import Floats, Ints
from kinscore.data.mapping import SiteMapping
from kinscore.data.parse.cells import Distinct
from kinscore.data.schema.spelling import BLANKS, display, in_order, is_numeral, listed, quoted, value_key
from kinscore.data.source import Source
from kinscore.errors import InputError
from kinscore.model import Model, Performance, Validation, metrics
from kinscore.rows import Dataset
from kinscore.text import count, listing

_MOST_GROUPS, _MOST_NUMBERS = 50, 10
_ENOUGH_EVENTS = 100
"""The least that Vergouwe et al. (2005) and Collins et al. (2016) advise for a validation."""


def predict(
    model: Model | FilePath | Mapping[str, Any], data: Source, mapping: SiteMapping | FilePath | None = None
) -> Floats:
    """One prediction for each row, in order: an array of rows by `model.classes`, or of values.

    Args:
        model: A `Model`, the path of its file, or what that file would hold.
        data: Any source that `compare` reads. It needs no label.
        mapping: The data's own names, codes and units, or the path of that mapping.

    A row is NaN if it has an empty cell for which the model has no term. A study's model has one for each.
    """
    predicted, remarks = predict_with_remarks(model, data, mapping)
    for remark in remarks:
        warnings.warn(remark, stacklevel=2)
    return predicted


def predict_with_remarks(
    model: Model | FilePath | Mapping[str, Any], data: Source, mapping: SiteMapping | FilePath | None
) -> tuple[Floats, list[str]]:
    source = _source(_loaded(model), data, mapping)
    dataset, remarks = source.every_row()
    predicted, more = _predicted(source, dataset)
    return predicted, remarks + more


def validate(
    model: Model | FilePath | Mapping[str, Any],
    data: Source,
    mapping: SiteMapping | FilePath | None = None,
    by: str | None = None,
    *,
    label: str | None = None,
    time: str | None = None,
    horizon: float | None = None,
) -> Validation:
    """How well a model predicts rows that it was not fitted to, with 95% intervals.

    Args:
        by: Any column of the data. Each of its values, or each quarter of its numbers, is a subgroup.
        label: The outcome's column, for a model that does not name it. So are `time` and `horizon`.

    The other arguments are those of `predict`.

    Raises:
        InputError: Also if the data holds rows that the model was fitted to.
    """
    source = _source(with_outcome(_loaded(model), label, time, horizon), data, mapping)
    remarks = []
    if source.model.data_schema is None and source.model.classes is None and (two := source.two_classes()):
        source = _source(source.model.replace(classes=two, link="logit"), data, source.mapping)
        remarks.append(
            f'The model names no "classes", so its sum is read as the log odds of {quoted(two[1])}. '
            "If it is a score in points, only the AUC means anything."
        )
    model = source.model
    dataset, found = source.labelled_rows()
    if model.fitted_to and model.fitted_to.overlap(batch.x for batch in dataset.batches()):
        raise InputError(
            f"{source.name} holds rows that this model was fitted to, and figures on them would flatter it. "
            "Give only rows that the study did not read, such as later patients. The site's own result has "
            "cross-validated figures for the rows that it did read."
        )
    predicted, more = _predicted(source, dataset)
    remarks += found + more
    outcome = _Outcome(dataset, predicted)
    if not len(rows := np.flatnonzero(~np.isnan(predicted.reshape(len(predicted), -1)[:, 0]))):
        raise InputError(f"{more[-1]} No row is left to validate on.")
    whole, groups = outcome.performance(rows), None
    if by is not None:
        subgroups = _subgroups(source.cells(by), outcome.position[rows], by)
        groups = {name: outcome.performance(rows[members]) for name, members in subgroups.items()}
    return Validation(
        **dict(whole),
        data=source.name,
        label=str(model.label),
        outcome=dataset.layout.classes[1] if model.classes and model.sums == 1 else None,
        horizon=model.horizon,
        by=by,
        groups=groups,
        warnings=(*remarks, *_cautions(model, whole)),
    )


def _loaded(model: Model | FilePath | Mapping[str, Any]) -> Model:
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    if model is None:
        raise InputError("There is no model. A site has one in its own view of a study with a label.")
    return model if isinstance(model, Model) else Model.checked(model, "The model")


def _source(model: Model, data: Source, mapping: SiteMapping | FilePath | None) -> ModelSource:
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else "The data"
    if not isinstance(mapping, SiteMapping):
        mapping = SiteMapping() if mapping is None else SiteMapping.load(mapping)
    return ModelSource(name, data, mapping, model).with_form()


def _predicted(source: ModelSource, dataset: Dataset) -> tuple[Floats, list[str]]:
    model, features = source.model, dataset.layout.features
    parts, seen = [], np.zeros(len(features), bool)
    for batch in dataset.batches():
        parts.append(model.predict_encoded(dataset.layout, batch.x))
        seen |= (batch.x == 1).any(axis=0)
    predicted, remarks = np.concatenate(parts), []
    if model.data_schema is None:
        absent = [f.name for f, found in zip(features, seen, strict=True) if "=" in f.name and not found]
        if absent and len(predicted) > 1:
            remarks.append(
                f"{source.name}: no row has {listed(absent)}. If the data spells it otherwise, correct the "
                'model, or translate it under "values" in a mapping.'
            )
    if lost := int(np.isnan(predicted).reshape(len(predicted), -1).any(axis=1).sum()):
        empty = seen & [f.name == f"{f.column} (missing)" for f in features]
        columns = [f.column for f, is_empty in zip(features, empty, strict=True) if is_empty]
        remarks.append(
            f"{source.name}: no prediction for {count(lost, 'row')} with an empty cell in "
            f"{listed(name for name in columns if name not in (model.missing or {})) or 'some column'}. "
            'Say under "missing" in the model what an empty cell adds.'
        )
    return predicted, remarks


class _Outcome:
    """Each row's outcome beside its prediction."""

    def __init__(self, dataset: Dataset, predicted: Floats) -> None:
        self._layout, self._predicted = dataset.layout, predicted
        kept = [(b.position, b.y, b.value, b.time, b.event) for b in dataset.batches()]
        columns: list[Any] = [
            None if part[0] is None else np.hstack(part) for part in zip(*kept, strict=True)
        ]
        self.position, self._y, self._value, self._time, self._event = columns

    def performance(self, rows: Ints) -> Performance:
        predicted = self._predicted[rows]
        if self._layout.horizon:
            return metrics.of_events(
                predicted[:, 1], self._time[rows], self._event[rows], self._layout.horizon
            )
        if self._layout.label_bounds:
            return metrics.of_values(predicted, self._value[rows])
        return metrics.of_classes(predicted, self._y[rows], self._layout.classes)


def _subgroups(cells: Distinct, position: Ints, by: str) -> dict[str, Ints]:
    """The places, among these rows, of each subgroup."""
    keys = np.array(["" if key in BLANKS else key for key in map(value_key, cells.texts)], dtype=object)
    spelt = dict(zip(keys[::-1], map(display, cells.texts[::-1]), strict=True))
    key = keys[cells.index[position]]
    present = in_order(set(key) - {""})
    if len(present) > _MOST_NUMBERS and all(map(is_numeral, present)):
        numbers = np.where(key == "", "nan", key).astype(float)
        cuts = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75], method="lower"))
        parts = [(low < numbers) & (numbers <= high) for low, high in pairwise([-np.inf, *cuts, np.inf])]
        groups = {f"{numbers[p].min():.10g} to {numbers[p].max():.10g}": p for p in parts if p.any()}
    elif len(present) > _MOST_GROUPS:
        raise InputError(
            f"{quoted(by)} has {len(present):,} values, and the limit for subgroups is {_MOST_GROUPS}. "
            'Choose another column, or join values under "values" in a mapping.'
        )
    else:
        groups = {spelt[each]: key == each for each in present}
    groups["(empty)"] = key == ""
    return {name: np.flatnonzero(members) for name, members in groups.items() if members.any()}


def _cautions(model: Model, whole: Performance) -> list[str]:
    cautions = []
    if whole.censored and whole.brier is None:
        cautions.append("No row is followed to the horizon, so there are no figures. Use longer follow-up.")
    elif whole.events is not None:
        if (fewer := min(whole.events, whole.rows - whole.events)) == 0:
            cautions.append("Every row has the same outcome, so there is no AUC and no calibration slope.")
        elif fewer < _ENOUGH_EVENTS:
            cautions.append(
                f"The rarer outcome has {count(fewer, 'row')}. Below {_ENOUGH_EVENTS}, go by the intervals."
            )
    if model.covered_by_rho and model.peers:
        cautions.append(
            f"The model came from the noised releases of {listing(model.peers, 6)}, and cannot recognise "
            "their rows. The figures hold only for rows that its study did not read."
        )
    return cautions
