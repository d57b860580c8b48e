"""What every encoder takes and gives, and the random signs that project rows."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.float32]
Encode: TypeAlias = Callable[[Matrix], Matrix]


def signs(keys: Sequence[str], dimensions: int, seed: int) -> Matrix:
    """A row of random signs for each key. From SHAKE, as NumPy's streams may change between versions."""
    length = math.ceil(dimensions / 8)
    stream = b"".join(hashlib.shake_128(f"{seed} {key}".encode()).digest(length) for key in keys)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8).reshape(len(keys), length), axis=1)
    return bits[:, :dimensions].astype(np.float32) * np.float32(2) - np.float32(1)
