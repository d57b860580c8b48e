"""What one source looks like: all that a draft needs of it."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import TypeAlias

import numpy as np

from kinscore.data.draft.tally import FEWEST_ROWS, ColumnProfile, Tally, tally_rows
from kinscore.data.encode.encoding import name_columns
from kinscore.data.encode.findings import Findings
from kinscore.data.encode.unit_columns import with_units
from kinscore.data.form.guessing import guess_form
from kinscore.data.mapping import IMAGE, ColumnMapping, SiteMapping
from kinscore.data.questions import Question, refuse_open
from kinscore.data.schema.scale_ends import Ends
from kinscore.data.schema.spelling import find, listed, name_key, quoted
from kinscore.data.source import Source
from kinscore.data.sources.images.gallery import MASK, Gallery
from kinscore.data.sources.readers import open_source
from kinscore.data.sources.table import Table
from kinscore.data.survey.endpoints import code_at_the_end, find_endpoints, lasting_code
from kinscore.data.survey.head import Head
from kinscore.data.survey.repeats import Repeats, Roles, one_row_each, only
from kinscore.data.survey.settling import Settled, settle
from kinscore.errors import InputError
from kinscore.limits import MAX_CLASSES

_SAVED_INDEX = re.compile(r"|unnamed: ?\d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+", re.IGNORECASE)
_SAMPLED_IMAGES = 256
_MOST_COLUMNS_SEARCHED = 500
"""In a wider table no column is tested for giving the label away."""


@dataclass(frozen=True)
class GalleryProfile:
    """From an even sample of the images."""

    size: tuple[int, ...]
    """The median."""
    channels: int
    least: float
    most: float
    mean: float
    deviation: float
    is_bytes: bool
    common: tuple[float, float]
    """The extremes that several images reach."""
    by_masks: bool = False


@dataclass(frozen=True)
class Profile:
    """It holds frequent values and exact extremes, but no rows."""

    name: str
    origin: str
    rows: int
    columns: list[ColumnProfile]
    label: ColumnProfile | None
    headed: bool
    order: tuple[str, ...]
    """The names of a file's columns."""
    dropped: tuple[str, ...]
    not_dropped: tuple[str, ...]
    """Names to drop that the source does not have."""
    gallery: GalleryProfile | None = None
    time: ColumnProfile | None = None
    horizon: float | None = None
    left_out: tuple[str, ...] = ()
    """Warnings about the columns that cannot be scored."""
    mapping: SiteMapping = field(default_factory=SiteMapping)
    """By which the source was read."""
    questions: tuple[Question, ...] = ()
    """About the source's form and its units."""
    scale_ends: dict[str, Ends] = field(default_factory=dict)
    repeats: Repeats = field(default_factory=Repeats)
    endpoints: dict[str, str | None] = field(default_factory=dict)
    """Further times of follow-up, each with its event."""
    code_at_the_end: str | None = None
    lasting_code: str | None = None
    is_array: bool = False


Seen: TypeAlias = Sequence[tuple[Profile, ColumnProfile]]
"""One column, at each site."""


def profile(
    name: str,
    source: Source,
    *,
    label: str | None,
    drop: Iterable[str] = (),
    no_label: bool = False,
    mapping: SiteMapping | None = None,
    time: str | None = None,
    horizon: float | None = None,
    as_given: bool = False,
) -> Profile:
    """Read one source through. With `no_label`, a named label and its time are left out.

    With `as_given`, no row is taken for another's person, and no number is converted.
    """
    if not no_label:
        _check_horizon(time, horizon)
    mapping, drop = mapping or SiteMapping(), tuple(map(str, drop))
    refuse_open(f"The mapping of {name}", mapping.questions)
    label, time = (None if name is None else str(name) for name in (label, time))
    expected = [
        mapping.of(column).name or column
        for column in (*filter(None, [label, time]), *drop, *mapping.columns)
    ]
    form = guess_form(name, source, expected, mapping, drop=drop)
    mapping = form.mapping
    opened = partial(open_source, name, source, expected, mapping, drop=drop)
    table, gallery = opened(), None
    if isinstance(table, Gallery):
        gallery = _survey(table, mapping.of(IMAGE))
        if (
            table.masks is not None
            and not no_label
            and (label is None or find(label, [table.mask_column, MASK]))
        ):
            table, gallery = table.labelled_by_masks(), replace(gallery, by_masks=True)
        else:
            table = table.table
            label = label or next((name for name in table.names if find(name, ["label", "class", "y"])), None)
    name_columns(table, mapping.order, Findings(table.origin))
    names = _public_names(table, mapping)
    label_at = _label_place(table, label, no_label, mapping)
    if table.label and label:
        names[-1] = label
    dropped = {column: table.find_all(mapping.of(column).name or column) for column in drop}
    unwanted = {at for places in dropped.values() for at in places}
    if label_at is not None and label_at in unwanted and not no_label:
        raise InputError(f'"{names[label_at]}" is the label. To score features alone, use --no-label.')
    time_at = None if time is None else _time_place(table, mapping.of(time).name or time, label_at)
    if time_at is not None and time_at in unwanted and not no_label:
        raise InputError(f'"{names[time_at]}" is the label\'s time. It is no feature, so do not drop it.')
    named = [at for at, own in enumerate(names) if not _SAVED_INDEX.fullmatch(own)]
    skipped = {*unwanted, label_at, time_at}
    places = [] if gallery else [at for at in named if at not in skipped]
    repeated = {at for at in places if len(table.find_all(mapping.of(names[at]).name or names[at])) > 1}
    places = [at for at in places if at not in repeated]
    outcome = [] if no_label else [at for at in (label_at, time_at) if at is not None]
    roles = Roles(places, *outcome)

    def again() -> Table:
        found = opened()
        if not isinstance(found, Gallery):
            return found
        return found.labelled_by_masks() if gallery and gallery.by_masks else found.table

    head = Head(table, again)
    if not head.rows:
        raise InputError(f"{table.origin} has no rows.")
    head.entries = {at: mapping.of(own) for at, own in enumerate(names)}
    settled = Settled(mapping, Repeats(), [], {}) if as_given else settle(head, names, roles, mapping)
    rows, columns, targets, mapping = _columns(head, names, roles, settled.mapping)
    for at, column in zip(places, columns, strict=True):
        column.serves_as = settled.no_features.get(at)
    endpoints = find_endpoints(
        head, replace(roles, features=[at for at in places if at not in settled.no_features])
    )
    # A draft scores no dates.
    used = [at for at, column in zip(places, columns, strict=True) if not column.is_date] + outcome
    return Profile(
        name,
        table.origin,
        rows,
        columns,
        targets[0] if targets else None,
        table.headed,
        tuple(names[at] for at in named if not table.label),
        tuple(column for column, found in dropped.items() if found),
        tuple(column for column, found in dropped.items() if not found),
        gallery,
        targets[1] if len(targets) > 1 else None,
        horizon,
        _left_out(table, {names[at] for at in repeated}, places),
        mapping,
        (*form.questions(table.names[at] for at in used), *settled.questions),
        {name_key(names[at]): ends for at, ends in table.scale_ends.items()},
        settled.repeats,
        {names[time]: None if event is None else names[event] for time, event in endpoints.items()},
        code_at_the_end(head, roles),
        lasting_code(head, roles),
        table.label is not None,
    )


def _left_out(table: Table, repeated: Collection[str], places: Collection[int]) -> tuple[str, ...]:
    return tuple(
        f"{table.origin}: left out the columns named {quoted(name)}, as there are several. To score one, "
        f"give it another name in the mapping, with name = {quoted(name + ' #1')}."
        for name in sorted(repeated)
    ) + tuple(
        f"{table.origin}, column {quoted(table.names[at])} cannot be read: {cause}."
        for at, cause in table.unreadable.items()
        if at in places
    )


def _check_horizon(time: str | None, horizon: float | None) -> None:
    if (time is None) != (horizon is None):
        raise InputError(
            "--time and --horizon go together: the column that says how long each row was followed, and "
            "the time, in its units, by which the event counts."
        )
    if horizon is not None and not (isinstance(horizon, Real) and 0 < horizon < math.inf):
        raise InputError(
            f"The horizon must be a number above 0, in the time column's units, not {horizon!r}."
        )


def _time_place(table: Table, own: str, label_at: int | None) -> int:
    place = table.find(own)
    if place is None:
        raise InputError(table.lacks(own, "time column"))
    if place == label_at:
        raise InputError(
            f'"{own}" cannot be both. Name the event\'s column with --label, and its time with --time.'
        )
    return place


def _public_names(table: Table, mapping: SiteMapping) -> list[str]:
    names = list(table.names)
    for public, own in mapping.columns.items():
        at = None if own.absent else table.find(own.name or public)
        if at is not None:
            names[at] = public
        elif own.name is not None and not own.absent:
            raise InputError(table.lacks(own.name))
    return names


def _label_place(table: Table, label: str | None, no_label: bool, mapping: SiteMapping) -> int | None:
    if table.label:
        return len(table.names) - 1
    if label is None:
        if no_label:
            return None
        names = listed(filter(None, table.names), 30) if table.headed else f"numbered 1 to {len(table.names)}"
        raise InputError(
            f"{table.origin}: name the label column with --label, or score features alone with --no-label. "
            + (
                f"Its columns are {names}."
                if names
                else "Images take their labels from a folder for each class."
            )
        )
    own = mapping.of(label).name or label
    place = table.find(own)
    if place is None and not no_label:
        raise InputError(table.lacks(own, "label column"))
    return place


def _columns(
    head: Head, names: Sequence[str], roles: Roles, mapping: SiteMapping
) -> tuple[int, list[ColumnProfile], list[ColumnProfile], SiteMapping]:
    """Of one row for each person, so that what several rows have, several people have."""
    table, outcome = head.table, [at for at in (roles.label, roles.time) if at is not None]
    kept = one_row_each(head, mapping, roles)

    def tallied(*, others: bool) -> tuple[int, dict[int, Tally]]:
        tallies = {
            at: Tally(names[at], table.marks[at], mapping.of(names[at]), table.origin)
            for at in (*roles.features, *outcome)
        }
        batches = with_units(replace(table, batches=head.batches()), mapping)
        return tally_rows(batches if kept is None else only(batches, kept, invert=others), tallies), tallies

    rows, tallies = tallied(others=False)
    labels = [tallies[at].sampled() for at in outcome] if len(tallies) < _MOST_COLUMNS_SEARCHED else []
    found = {at: tally.finish(() if at in outcome else labels) for at, tally in tallies.items()}
    entries = dict(mapping.columns)
    # A row that is left out is read all the same, so a word that only such rows have must not stop the site.
    for at, tally in tallied(others=True)[1].items() if kept is not None else ():
        own, other, entry = found[at], tally.finish(), mapping.of(names[at])
        words = other.strays.keys() - own.strays.keys() if own.numbers > own.words else set()
        if at == roles.label and 0 < len(own.values) <= MAX_CLASSES and (own.words or len(own.values) < 5):
            words = other.values.keys() - own.values.keys()
        if words:
            missing = (*entry.missing, *(other.spellings[key] for key in sorted(words)))
            entries[names[at]] = entry.model_copy(update={"missing": missing})
    mapping = mapping.model_copy(update={"columns": entries})
    return rows, [found[at] for at in roles.features], [found[at] for at in outcome], mapping


def _survey(gallery: Gallery, site: ColumnMapping) -> GalleryProfile:
    count = len(gallery.images)
    shapes: list[tuple[int, ...]] = []
    figures, is_bytes = [], (site.scale, site.offset) == (1, 0)
    for position in np.unique(np.linspace(0, count - 1, _SAMPLED_IMAGES).astype(int)).tolist():
        picture = gallery.picture(position)
        if shapes and picture.ndim != len(shapes[0]):
            raise InputError(
                f"{gallery.place(position)} and {gallery.place(0)} differ in their number of axes."
            )
        is_grey = len(picture) == 3 and (picture == picture[0]).all()
        shapes.append((1 if is_grey else len(picture), *picture.shape[1:]))
        is_bytes = is_bytes and picture.dtype == np.uint8
        values = picture[np.isfinite(picture)].astype(np.float64) * site.scale + site.offset
        if len(values):
            figures.append((values.min(), values.max(), values.mean(), np.square(values).mean()))
    if not figures:
        raise InputError(f"{gallery.table.origin}: the images hold no finite number.")
    least, most, mean, square = np.array(figures).T
    rank = min(FEWEST_ROWS, len(least)) - 1
    common = float(np.sort(least)[rank]), float(np.sort(most)[-1 - rank])
    if isinstance(gallery.images, np.ndarray) and not is_bytes:
        ends = np.array(
            [np.fmin.reduce(gallery.images, axis=None), np.fmax.reduce(gallery.images, axis=None)], float
        )
        if np.isfinite(ends).all():
            least = most = ends * site.scale + site.offset
    return GalleryProfile(
        tuple(int(side) for side in np.median(shapes, axis=0)[1:]),
        max(shape[0] for shape in shapes),
        float(least.min()),
        float(most.max()),
        float(mean.mean()),
        float(np.sqrt(max(square.mean() - mean.mean() ** 2, 0))),
        is_bytes,
        common,
    )
