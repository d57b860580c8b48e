from types import SimpleNamespace

import numpy as np
from scipy import stats

from kinscore_site.study.sampling import secret_positions

KEY = bytes(32)


def dataset(positions, batches=1):
    return SimpleNamespace(
        batches=lambda: (SimpleNamespace(position=p) for p in np.array_split(positions, batches))
    )


def test_one_key_picks_one_sample_whatever_the_batches_and_size():
    whole = secret_positions(dataset(np.arange(5000)), 300, KEY)
    assert len(set(whole)) == 300
    np.testing.assert_array_equal(secret_positions(dataset(np.arange(5000), 7), 100, KEY), whole[:100])


def test_rows_that_a_schema_leaves_out_do_not_reshuffle_the_rest():
    whole = secret_positions(dataset(np.arange(5000)), 300, KEY)
    even = secret_positions(dataset(np.arange(0, 5000, 2)), 300, KEY)
    assert set(whole[whole % 2 == 0]) <= set(even)


def test_every_row_is_as_likely_as_another():
    picks = [secret_positions(dataset(np.arange(50)), 10, key.to_bytes(32)) for key in range(500)]
    assert stats.chisquare(np.bincount(np.concatenate(picks), minlength=50)).pvalue > 0.01
