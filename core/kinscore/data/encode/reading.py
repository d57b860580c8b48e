"""The one pass over a source: tables and images alike, under the schema, before any embedding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.data.embed.projection import Matrix
from kinscore.data.encode.encoding import TableEncoder, expand
from kinscore.data.encode.findings import Findings
from kinscore.data.mapping import IMAGE, SiteMapping
from kinscore.data.questions import refuse_open
from kinscore.data.schema import Schema
from kinscore.data.schema.columns import Images
from kinscore.data.schema.spelling import counted
from kinscore.data.source import Source
from kinscore.data.sources.images.gallery import Gallery
from kinscore.data.sources.images.pictures import fit
from kinscore.data.sources.readers import open_source
from kinscore.data.sources.table import BATCH_CELLS
from kinscore.errors import InputError

FEWEST_ROWS = 2
_MOST_IMAGES = 256


@dataclass(frozen=True)
class Part:
    position: Ints
    y: Ints
    outcome: Floats
    values: Floats
    """A table's coded columns, or an image's pixels."""


class Reading:
    """Iterate once. `findings`, `altered_share` and `fingerprint` are then complete."""

    def __init__(self, name: str, source: Source, schema: Schema, mapping: SiteMapping) -> None:
        refuse_open(f"The mapping of {name}", mapping.questions)
        self._schema, self._mapping = schema, mapping
        opened = open_source(name, source, mapping.own_names(schema), mapping, schema=schema)
        self._gallery = opened if isinstance(opened, Gallery) else None
        if isinstance(opened, Gallery):
            by_masks = schema.label is not None and schema.label.kind == "mask"
            self.table = opened.labelled_by_masks() if by_masks else opened.table
        else:
            self.table = opened
        if schema.images is None and self._gallery is not None:
            raise InputError(f"{self.table.origin} holds images, but the schema describes a table.")
        if schema.images is not None and self._gallery is None:
            raise InputError(f"{self.table.origin} lists no images, but the schema describes images.")
        self.findings = Findings(self.table.origin)
        self._encoder = TableEncoder(self.table, schema, mapping, self.findings)
        self._clipped_pixels = 0.0
        """In images: the sum of each one's clipped share."""
        features = schema.column_features()
        self._low = schema.images.low if schema.images else np.array([feature.low for feature in features])
        self._high = schema.images.high if schema.images else np.array([feature.high for feature in features])

    def __iter__(self) -> Iterator[Part]:
        images = self._schema.images
        step = max(1, min(4 * BATCH_CELLS // self._schema.width, _MOST_IMAGES if images else BATCH_CELLS))
        for coded in self._encoder:
            for start in range(0, len(coded.position), step):
                part = slice(start, start + step)
                position = coded.position[part]
                values = (
                    np.stack([self._pixels(at, images) for at in position]) if images else coded.values[part]
                )
                yield Part(position, coded.y[part], coded.outcome[part], values)
        self._conclude(self._encoder.rows_read)

    def _pixels(self, position: int, images: Images) -> Floats:
        assert self._gallery is not None
        site = self._mapping.of(IMAGE)
        try:
            values, clipped = fit(
                self._gallery.picture(position), images, site, self._gallery.place(position)
            )
            self._clipped_pixels += clipped
            return values
        except InputError as error:
            self.findings.problems.append(str(error))
            return np.full(images.width, images.low)

    def _conclude(self, done: int) -> None:
        findings, rows = self.findings, self.rows
        findings.warnings += self.table.notes
        self._encoder.report()
        if self._clipped_pixels:
            findings.warn(
                f"{findings.origin}: {100 * self._clipped_pixels / rows:.3g}% of pixels are clipped "
                "to the schema's bounds."
            )
        # A refusal that depended on the cohort would let an operator count a rare group.
        if (rows := self._encoder.eligible if self._schema.cohort else rows) < FEWEST_ROWS:
            findings.problems.append(
                f"{findings.origin} has {counted(rows, 'usable row')} of {done:,}, and a score needs "
                f"{FEWEST_ROWS}. A usable row has a label, and an identifier where the schema names one."
            )

    def unit_inputs(self, values: Floats) -> Matrix:
        """A part's values as an encoder takes them: each from 0 to 1, and a missing one at the centre."""
        features = values if self._schema.images else expand(values, self._schema)
        centre = self._schema.embedding.centre if self._schema.embedding else 0.5
        unit = features - self._low
        unit /= self._high - self._low
        inputs = np.ascontiguousarray(unit, dtype=np.float32)
        return np.nan_to_num(inputs, copy=False, nan=centre)

    @property
    def rows(self) -> int:
        return self._encoder.rows

    @property
    def absent(self) -> tuple[str, ...]:
        return self._encoder.absent

    @property
    def altered_share(self) -> float:
        return max(self._encoder.altered_share, self._clipped_pixels / max(self.rows, 1))

    @property
    def fingerprint(self) -> str:
        return (self._gallery or self.table).fingerprint()
