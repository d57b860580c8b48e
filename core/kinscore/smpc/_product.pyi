from kinscore.smpc.ring32 import Words

def product(left: Words, right: Words, terms: int, result: Words, /) -> None:
    """Fill `result` with `left @ right.T`. All are C-contiguous, and a factor's rows have `terms` words."""
