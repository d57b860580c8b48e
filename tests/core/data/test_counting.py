import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kinscore.data.counting import occurrences


@given(st.lists(st.floats() | st.sampled_from([0.0, 1.0])))
def test_the_finite_numbers_are_counted_as_numpy_counts_them(cells):
    numbers = np.array(cells, dtype=np.float64)
    expected = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    assert all(map(np.array_equal, occurrences(numbers), expected))
    assert np.array_equal(numbers, cells, equal_nan=True)
