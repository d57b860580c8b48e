from kinscore.smpc.ring64 import Bytes, Words

def pack(words: Words, bits: int, packed: Bytes, /) -> None:
    """Fill `packed` as `ring64.pack` describes. In every call, all arrays are C-contiguous."""

def unpack(packed: Bytes, bits: int, words: Words, /) -> None:
    """Fill `words`."""

def add_weighted_sums(matrix: Words, weights: Words, of_rows: bool, sums: Words, /) -> None:
    """Add `matrix @ weights` to `sums`, or else `weights @ matrix`."""
