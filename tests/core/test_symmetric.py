import numpy as np
import pytest

from kinscore.symmetric import at_least, bounded, inverses


def test_inverses_are_numpys_and_leave_their_input_alone():
    matrices = np.random.default_rng(0).normal(size=(4, 6, 6))
    expected, before = np.linalg.inv(matrices), matrices.copy()
    assert inverses(matrices) == pytest.approx(expected)
    assert np.array_equal(matrices, before)


def test_a_singular_matrix_has_no_inverse():
    with pytest.raises(np.linalg.LinAlgError):
        inverses(np.ones((1, 2, 2)))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_at_least_raises_just_the_eigenvalues_that_are_too_low(size):
    random = np.random.default_rng(size)
    halves, least = random.normal(size=(3, 40, size, size + 2)), np.array([[0.0], [0.5], [2.0]])
    matrices = halves @ halves.mT - 0.2 * np.eye(size)
    assert at_least(matrices, least) == pytest.approx(bounded(matrices, least[..., None]))
    assert np.array_equal(at_least(np.zeros((1, size, size)), np.ones(1))[0], np.eye(size))
