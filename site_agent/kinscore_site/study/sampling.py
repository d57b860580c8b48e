"""The one secret sample of a snapshot."""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from kinscore.arrays import Ints
from kinscore.rows import Dataset


def secret_positions(dataset: Dataset, rows: int, key: bytes) -> Ints:
    """The `rows` rows whose positions encrypt to the smallest numbers, smallest first.

    The rank of a row depends on the key and its position alone. So every study of a snapshot picks the same
    rows, under any schema, and a smaller sample lies inside a larger one.
    """
    # One block for each distinct position: AES serves as a keyed pseudorandom function here.
    cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    chosen, ranks = np.empty(0, np.int64), np.empty(0, np.uint64)
    for batch in dataset.batches():
        blocks = np.zeros((len(batch.position), 2), "<u8")
        blocks[:, 0] = batch.position
        ranks = np.concatenate([ranks, np.frombuffer(cipher.update(blocks.tobytes()), "<u8")[::2]])
        smallest = np.argsort(ranks)[:rows]
        chosen, ranks = np.concatenate([chosen, batch.position])[smallest], ranks[smallest]
    return chosen
