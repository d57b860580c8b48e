"""A site's source, read under a schema."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kinscore.data.embed.embedding import encoder_for
from kinscore.data.encode.encoding import expand
from kinscore.data.encode.findings import Findings
from kinscore.data.encode.reading import FEWEST_ROWS, Reading
from kinscore.data.encode.spool import Spool
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.data.schema.spelling import counted
from kinscore.data.source import Source
from kinscore.data.sources.table import batch_rows
from kinscore.rows import Dataset, Layout, Rows


@dataclass(frozen=True)
class _StoredDataset:
    name: str
    layout: Layout = field(repr=False)
    rows: int
    fingerprint: str
    altered_share: float
    absent: tuple[str, ...]
    warnings: tuple[str, ...] = field(repr=False)
    schema: Schema = field(repr=False)
    spool: Spool = field(repr=False)
    """Each row is its position, its class, its label as read, any time, and its values."""

    def batches(self) -> Iterator[Rows]:
        step = batch_rows(len(self.layout.features))
        is_coded = self.schema.images is None and self.schema.encoder is None
        bounds, is_timed = self.layout.label_bounds, self.layout.horizon is not None
        for matrix in self.spool:
            for start in range(0, len(matrix), step):
                part = matrix[start : start + step]
                values = part[:, 3 + is_timed :]
                x = expand(values, self.schema) if is_coded else values.copy()
                value = np.clip(part[:, 2], *bounds) if bounds else None
                time, event = (part[:, 3].copy(), part[:, 2].astype(np.int64)) if is_timed else (None, None)
                yield Rows(x, part[:, 1].astype(np.int64), part[:, 0].astype(np.int64), value, time, event)


def open_dataset(
    name: str,
    source: Source,
    schema: Schema,
    mapping: SiteMapping | None = None,
    *,
    private: bool = False,
) -> Dataset:
    """Read and check all of a source, by the mapping alone, or raise `InputError` with what is wrong.

    For a `private` study, the warnings quote no cell, and a cohort may have any size.
    """
    dataset, findings = examine(name, source, schema, mapping or SiteMapping(), private=private)
    findings.raise_problems()
    return dataset


def examine(
    name: str,
    source: Source,
    schema: Schema,
    mapping: SiteMapping,
    *,
    private: bool = False,
) -> tuple[Dataset, Findings]:
    """Read on past bad cells and absent columns. The dataset is sound only if there are no problems."""
    layout = schema.layout()
    reading = Reading(name, source, schema, mapping)
    findings, embedding = reading.findings, schema.embedding
    if embedding and embedding.kind == "given" and mapping.embedded_with != embedding.digest:
        findings.problems.append(
            f"{findings.origin}: the schema asks for embeddings made with the weights {embedding.digest}. "
            'If these are, say so with that digest under "embedded_with" in the mapping.'
        )
    encode = encoder_for(schema, schema.encoder, mapping) if schema.encoder else None
    spool, clipped = Spool(mapping.cache), 0.0
    for part in reading:
        values = part.values
        if encode and embedding:
            outputs = encode(reading.unit_inputs(values)).astype(np.float64)
            values = np.clip(np.nan_to_num(outputs), -embedding.reach, embedding.reach)
            clipped += float((values != outputs).mean(axis=1).sum())
        spool.append(np.vstack([part.position, part.y, part.outcome.T, values.T]).T)
    clipped /= max(reading.rows, 1)
    if clipped > 0.005:
        findings.warn(f'{findings.origin}: {clipped:.1%} of the embedding is clipped at its "bound".')
    if schema.cohort and reading.rows < FEWEST_ROWS and not private:
        findings.problems.append(
            f"{findings.origin} has {counted(reading.rows, 'row')} in the cohort ({schema.cohort_in_words}), "
            f"and a score needs {FEWEST_ROWS}. Check that the mapping gives these columns the schema's codes."
        )
    altered = max(reading.altered_share, clipped)
    dataset = _StoredDataset(
        name,
        layout,
        reading.rows,
        reading.fingerprint,
        altered,
        reading.absent,
        findings.for_a_report(private=private),
        schema,
        spool,
    )
    return dataset, findings
