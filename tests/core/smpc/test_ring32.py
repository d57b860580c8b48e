import numpy as np
import pytest

from kinscore.limits import MAX_FEATURES
from kinscore.smpc.reference import ROW_SCALE
from kinscore.smpc.ring32 import LONGEST_SHORT_ROW, product, short_product


@pytest.mark.parametrize(
    ("rows", "columns", "features"),
    [(1, 1, 1), (50, 1030, 64), (3, 1030, 65), (261, 33, 7), (5, 6, MAX_FEATURES)],
)
def test_product_equals_wrapping_integer_arithmetic(rows, columns, features):
    generator = np.random.default_rng(1)
    left = generator.integers(2**32, size=(rows, features), dtype=np.uint32)
    right = generator.integers(2**32, size=(columns, features), dtype=np.uint32)
    assert np.array_equal(product(left, right), left @ right.T)


@pytest.mark.parametrize("features", [64, MAX_FEATURES])
def test_product_is_exact_where_every_limb_is_at_its_largest(features):
    edges = [
        0,
        2**10 - 1,
        2**10,
        2**15 - 1,
        2**15 + 1,
        2**20 - 1,
        2**31 - 2**15 - 1,
        2**31 + 2**15 + 1,
        2**20 + 1,
        2**31 - 1025,
        2**31 - 1,
        2**31,
        2**31 + 1025,
        2**32 - 1,
    ]
    words = np.repeat(np.array(edges, np.uint32)[:, None], features, axis=1)
    words[:, 0] += 1
    assert np.array_equal(product(words, words), words @ words.T)


def test_short_product_is_exact_for_the_longest_rounded_row():
    assert ROW_SCALE + MAX_FEATURES**0.5 <= LONGEST_SHORT_ROW
    short = np.full((1, MAX_FEATURES), LONGEST_SHORT_ROW // 64 - 1, np.uint32)
    words = np.full((1, MAX_FEATURES), 2**31 - 1, np.uint32)
    words[0, 0] -= 1
    assert np.array_equal(short_product(short, words), short @ words.T)
