import numpy as np
import pytest

from kinscore.smpc import ring64
from kinscore.smpc.ring64 import entries, matmul, pack, packed_size, signed, unpack, weighted_sums

compiled = pytest.mark.skipif(not ring64.COMPILED, reason="the inner loops are not compiled")


@pytest.fixture(params=["NumPy", pytest.param("compiled", marks=compiled)])
def either_way(request, monkeypatch):
    monkeypatch.setattr(ring64, "COMPILED", request.param == "compiled")


@pytest.mark.parametrize("count", [1, 8, 21, 2051])
def test_packing_keeps_the_low_bits_and_nothing_of_the_rest(either_way, count):
    words = np.random.default_rng(0).integers(2**64, size=(count, 1), dtype=np.uint64)
    for bits in range(1, 65):
        low = words & np.uint64(2**bits - 1)
        packed = pack(words, bits)
        assert packed.shape == (packed_size(count, bits),)
        assert np.array_equal(packed, pack(low, bits))
        assert np.array_equal(unpack(packed, words.shape, bits), low)


@compiled
@pytest.mark.parametrize("count", [1, 1024, 2051])
def test_parties_with_and_without_a_compiler_understand_each_other(monkeypatch, count):
    words = np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)
    packed = [pack(words, bits) for bits in range(1, 65)]
    monkeypatch.setattr(ring64, "COMPILED", False)
    for bits, theirs in enumerate(packed, 1):
        assert np.array_equal(pack(words, bits), theirs)


def test_a_piece_unpacks_from_any_place_in_a_message(either_way):
    words = np.random.default_rng(0).integers(2**63, size=100, dtype=np.uint64)
    message = np.frombuffer(b"abc" + pack(words, 63).tobytes(), np.uint8)
    assert np.array_equal(unpack(message[3:], (100,), 63), words)


@compiled
def test_the_compiled_loops_refuse_buffers_that_do_not_fit():
    words = np.zeros((1, 3, 4), np.uint64)
    for call in (
        lambda: unpack(np.zeros(11, np.uint8), (12,), 8),
        lambda: pack(words, 65),
        lambda: weighted_sums(words, words[0, :1, :3], of_rows=True),
        lambda: weighted_sums(words, words[0, :1], of_rows=False),
    ):
        with pytest.raises(ValueError, match="do not fit"):
            call()


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 7, 37)])
def test_weighted_sums_wrap_as_integers_do(either_way, shape):
    matrices = np.random.default_rng(0).integers(2**64, size=shape, dtype=np.uint64)
    exact = matrices.astype(object)
    rows = weighted_sums(matrices, matrices[:, 0].copy(), of_rows=True)
    columns = weighted_sums(matrices, matrices[:, :, 0].copy(), of_rows=False)
    assert rows.tolist() == ((exact * exact[:, :1]).sum(axis=2) % 2**64).tolist()
    assert columns.tolist() == ((exact * exact[:, :, :1]).sum(axis=1) % 2**64).tolist()


def test_each_column_of_a_table_gives_the_entry_in_its_own_row():
    table = np.arange(12, dtype=np.uint64).reshape(3, 2, 2)
    assert entries(table, np.array([2, 0], np.uint64)).tolist() == [[8, 1], [10, 3]]


def test_the_top_bit_of_the_ring_is_the_sign():
    assert signed(np.array([3, 4, 7, 8 + 2], np.uint64), 3).tolist() == [3, -4, -1, 2]


@pytest.mark.parametrize("bits", [20, 32, 61, 63])
@pytest.mark.parametrize("largest", [False, True])
def test_matmul_equals_wrapping_integer_arithmetic(bits, largest):
    generator = np.random.default_rng(1)
    left, right = (
        generator.integers(2**64 - 2 if largest else 0, 2**64, size=size, dtype=np.uint64)
        for size in ((2, 3, 4196), (2, 4196, 5))
    )
    assert np.array_equal(signed(matmul(left, right, bits), bits), signed(left @ right, bits))
