"""Invented exports, and how `compare` reads them."""

import numpy as np
import polars as pl

from kinscore.api.reading import read_sites

TIMED = {"label": "event", "time": "days", "horizon": 730}


def ward(seed, rows=300, scale=1500, timed=False):
    """Age and pressure, with a death or else a time and an event."""
    random = np.random.default_rng(seed)
    age = random.normal(62, 11, rows).round()
    frame = pl.DataFrame({"age": age, "sbp": random.normal(130, 18, rows).round(1)})
    if not timed:
        return frame.with_columns(died=(random.random(rows) < 1 / (1 + np.exp((70 - age) / 9))) * 1)
    event, end = random.exponential(scale * np.exp((62 - age) / 12)), random.uniform(300, 4000, rows)
    return frame.with_columns(days=np.ceil(np.minimum(event, end)), event=(event <= end) * 1)


class Seen:
    """The schema, the rows and the guesses of some sources. The label is "died" unless another is given."""

    def __init__(
        self, *sources, label="died", schema=None, mappings=None, time=None, horizon=None, **choices
    ):
        sites = dict(zip("abc", sources, strict=False))
        self.schema, datasets, warnings = read_sites(
            sites, label, schema, mappings, (), False, time, horizon, **choices
        )
        batches = [batch for dataset in datasets for batch in dataset.batches()]
        self.x = np.vstack([batch.x for batch in batches])
        self.y = np.concatenate([batch.y for batch in batches]).tolist()
        self.guesses = "\n".join(each.text for each in warnings if each.code == "guess")
        self.told = "\n".join(each.text for each in warnings)

    def assert_same(self, clean, tolerance=0):
        assert not clean.guesses
        assert self.y == clean.y
        np.testing.assert_allclose(self.x, clean.x, atol=tolerance)
