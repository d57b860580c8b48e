import numpy as np
import polars as pl

from kinscore.data.sources.grids import grid


def test_a_wide_table_read_in_many_pieces_keeps_its_rows_in_order(drafted, read, saved, monkeypatch):
    monkeypatch.setattr(grid, "MOST_CELLS", 3000)
    x = np.random.default_rng(0).integers(0, 9, (40, 510))
    path = saved(pl.DataFrame(x, schema=[f"g{at}" for at in range(510)]).write_csv())
    found = read(path, drafted(path, no_label=True, as_given=True)[0])
    np.testing.assert_array_equal(found.x, x)
    assert found.position == list(range(40))
