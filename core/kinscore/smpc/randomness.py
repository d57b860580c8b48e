"""Masks, pads and shuffles: seeds from the operating system, expanded by AES-256 in counter mode."""

import hmac
import math
import secrets
from typing import Any, TypeAlias, TypeVar

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.errors import ProtocolError

Seed: TypeAlias = NDArray[np.uint8]
SEED = (np.uint8, (32,))
"""A seed's entry in `Receive.shapes`."""

_Word = TypeVar("_Word", bound=np.integer[Any])
_ZEROS = memoryview(bytes(1 << 18))
_BLOCK = 16


def new_seed() -> Seed:
    return np.frombuffer(secrets.token_bytes(32), np.uint8)


def derive(secret: bytes, purpose: str, *inputs: bytes | NDArray[Any]) -> Seed:
    """A seed that only the secret's holder can work out, and that changes with any input: HMAC-SHA-256."""
    if len(secret) < 32:
        raise ProtocolError("A secret or a seed is shorter than 32 bytes.")
    mac = hmac.new(secret, digestmod="sha256")
    for part in (purpose.encode(), *inputs):
        content = part if isinstance(part, bytes) else part.tobytes()
        mac.update(len(content).to_bytes(8))
        mac.update(content)
    return np.frombuffer(mac.digest(), np.uint8)


class Stream:
    """Uniform words. Parties that hold one seed, and draw the same shapes in order, get the same words."""

    def __init__(self, seed: Seed) -> None:
        # A seed keys one stream only, so the counter can start at zero.
        self._cipher = Cipher(algorithms.AES256(seed.tobytes()), modes.CTR(bytes(_BLOCK))).encryptor()

    def draw(self, shape: tuple[int, ...], word: type[_Word]) -> NDArray[_Word]:
        little_endian = np.dtype(word).newbyteorder("<")
        size = little_endian.itemsize * math.prod(shape)
        buffer = np.empty(size + _BLOCK, np.uint8).data
        for start in range(0, size, len(_ZEROS)):
            self._cipher.update_into(_ZEROS[: size - start], buffer[start:])
        return np.ndarray(shape, little_endian, buffer).astype(word, copy=False)


def round_at_random(values: Floats, seed: Seed) -> Floats:
    """Round up with a probability equal to the fraction, to within 1/512.

    Rounding to the nearest would err the same way in every column of a row of like values, and over
    thousands of columns those errors add up. These cancel.
    """
    rounded: Floats = np.add(Stream(seed).draw(values.shape, np.uint8), 0.5, dtype=np.float64)
    rounded /= 256
    rounded += values
    np.floor(rounded, out=rounded)
    return rounded
