"""How large a source may be. Each limit is checked before the memory that it guards is taken."""

import math
from collections.abc import Sequence

from kinscore.errors import InputError

MAX_LINE_LENGTH = 2**23
MAX_COLUMNS = 101_000
"""A schema's 100,000, and room for those that it does not name."""
MAX_SHEET_REACH = 1_000_000_000
"""Cells from A1 to the last. Empty ones take time too, as the snapshot's digest runs over them."""
MAX_WORKBOOK_MEMORY = 3_000_000_000
MAX_PIXELS = 2**27
MAX_VOXELS = 2**29
MAX_SIDE = 2**16
MAX_ARRAY_BYTES = 2**34


def check_limit(place: object, count: int, limit: int, noun: str, way_out: str) -> None:
    if count > limit:
        raise InputError(f"{place} has {count:,} {noun}, and the limit is {limit:,}. {way_out}")


def check_columns(origin: object, count: int) -> None:
    check_limit(origin, count, MAX_COLUMNS, "columns", "Export only those that the study needs.")


def check_picture(place: object, shape: Sequence[int]) -> None:
    """`shape` is an image's two sides, or a volume's three and perhaps its channels."""
    way_out = "Save it at a lower resolution, or in tiles."
    limit, noun = (MAX_PIXELS, "pixels") if len(shape) <= 2 else (MAX_VOXELS, "voxels")
    check_limit(place, math.prod(shape), limit, noun, way_out)
    check_limit(place, max(shape), MAX_SIDE, f"{noun} along one side", way_out)
