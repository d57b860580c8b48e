import numpy as np
import pytest

from kinscore.metric.symmetric import inverses


def test_inverses_are_numpys_and_leave_their_input_alone():
    matrices = np.random.default_rng(0).normal(size=(4, 6, 6))
    expected, before = np.linalg.inv(matrices), matrices.copy()
    assert inverses(matrices) == pytest.approx(expected)
    assert np.array_equal(matrices, before)


def test_a_singular_matrix_has_no_inverse():
    with pytest.raises(np.linalg.LinAlgError):
        inverses(np.ones((1, 2, 2)))
