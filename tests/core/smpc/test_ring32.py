import numpy as np
import pytest

from kinscore.limits import MAX_FEATURES
from kinscore.smpc import ring32
from kinscore.smpc.masked import SCALE
from kinscore.smpc.ring32 import LONGEST_SHORT_ROW, product, short_product


@pytest.fixture(autouse=True, params=["compiled", "BLAS"])
def _each_way(request, monkeypatch):
    if request.param == "BLAS":
        monkeypatch.setattr(ring32, "COMPILED", False)
    elif not ring32.COMPILED:
        pytest.skip("the compiled product is not built")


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
    assert SCALE + MAX_FEATURES**0.5 <= LONGEST_SHORT_ROW
    short = np.full((1, MAX_FEATURES), LONGEST_SHORT_ROW // 64 - 1, np.uint32)
    words = np.full((1, MAX_FEATURES), 2**31 - 1, np.uint32)
    words[0, 0] -= 1
    assert np.array_equal(short_product(short, words), short @ words.T)


@pytest.mark.parametrize(("terms", "entries"), [(3, 7), (3, 9), (0, 8), (-3, 8), (2, 8), (13, 0)])
def test_the_compiled_product_refuses_a_result_of_the_wrong_size(terms, entries):
    compiled = pytest.importorskip("kinscore.smpc._product")
    left, right = np.ones((2, 3), np.uint32), np.ones((4, 3), np.uint32)
    with pytest.raises(ValueError, match="do not fit"):
        compiled.product(left, right, terms, np.empty(entries, np.uint32))
