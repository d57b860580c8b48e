import numpy as np

from kinscore.smpc.randomness import Stream, new_seed, round_at_random


def test_a_stream_is_the_keystream_of_aes_256():
    # The encryption of a zero block under a zero key.
    assert Stream(np.zeros(32, np.uint8)).draw((16,), np.uint8).tobytes().hex() == (
        "dc95c078a2408989ad48a21492842087"
    )


def test_a_stream_goes_on_where_it_stopped():
    seed = new_seed()
    pieces = Stream(seed)
    drawn = np.concatenate([pieces.draw((size,), np.uint32) for size in (3, 0, 40_001, 5)])
    assert np.array_equal(drawn, Stream(seed).draw((40_009,), np.uint32))
    assert len(np.unique(drawn)) > 40_000


def test_random_rounding_keeps_whole_numbers_and_the_mean():
    assert np.array_equal(round_at_random(np.arange(-500.0, 500), new_seed()), np.arange(-500, 500))
    assert abs(round_at_random(np.full(100_000, -2.3), new_seed()).mean() + 2.3) < 0.015
