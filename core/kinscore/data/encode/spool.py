"""Coded rows, kept for the many passes of a study: in memory while they are few, then on disk."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import KinscoreError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MEMORY = 2**26
"""Bytes held before the rest goes to disk."""


class Spool:
    """A list of matrices.

    The source is read only once, so every pass sees the same rows even if the file or the database changes.
    What goes to disk lies in a file without a name, encrypted under a key that exists only in memory.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._held: list[Floats] = []
        self._bytes = 0
        self._spilled: list[tuple[int, int, tuple[int, ...]]] = []
        """The offset, length and shape of each matrix on disk."""
        self._disk: tuple[IO[bytes], AESGCM] | None = None
        self._lock = threading.Lock()

    def append(self, matrix: Floats) -> None:
        self._bytes += matrix.nbytes
        if self._bytes <= MEMORY:
            self._held.append(matrix)
            return
        try:
            file, cipher = self._disk = self._disk or self._open()
            sealed = cipher.encrypt(len(self._spilled).to_bytes(12), matrix.tobytes(order="F"), None)
            with self._lock:
                self._spilled.append((file.seek(0, io.SEEK_END), len(sealed), matrix.shape))
                file.write(sealed)
                file.flush()
        except OSError as error:
            raise KinscoreError(
                f"The rows do not fit in {self._folder or tempfile.gettempdir()}: {error.strerror}. "
                'Set "cache" in the mapping to a folder with 8 bytes free for each cell.'
            ) from None

    def _open(self) -> "tuple[IO[bytes], AESGCM]":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        if self._folder is not None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115 (it lives as long as the store)
        weakref.finalize(self, file.close)
        return file, AESGCM(AESGCM.generate_key(256))

    def __len__(self) -> int:
        return len(self._held) + len(self._spilled)

    def __iter__(self) -> Iterator[Floats]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Floats:
        if self._disk is None or index < len(self._held):
            return self._held[index]
        (file, cipher), number = self._disk, index - len(self._held)
        offset, length, shape = self._spilled[number]
        with self._lock:
            file.seek(offset)
            sealed = file.read(length)
        return np.frombuffer(cipher.decrypt(number.to_bytes(12), sealed, None)).reshape(shape, order="F")
