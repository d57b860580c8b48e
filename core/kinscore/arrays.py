"""Named arrays, the one form in which numbers leave a party, and the check on their arrival."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kinscore.errors import ProtocolError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Arrays: TypeAlias = Mapping[str, NDArray[Any]]
"""The wire carries float64, int64, uint64, uint32 and uint8."""

Shapes: TypeAlias = Mapping[str, tuple[DTypeLike, tuple[int, ...]]]


def nest(groups: Mapping[str, Arrays]) -> dict[str, NDArray[Any]]:
    """Several named sets of arrays as one, under the names "group/name"."""
    return {f"{group}/{name}": array for group, arrays in groups.items() for name, array in arrays.items()}


def unnest(arrays: Arrays) -> tuple[Arrays, dict[str, Arrays]]:
    """The arrays outside any group, and the groups that `nest` joined."""
    groups: dict[str, dict[str, NDArray[Any]]] = {}
    for key, array in arrays.items():
        group, slash, name = key.partition("/")
        if slash:
            groups.setdefault(group, {})[name] = array
    return {name: array for name, array in arrays.items() if "/" not in name}, dict(groups)


def expect(arrays: Arrays, shapes: Shapes, what: str) -> Arrays:
    """Return `arrays` if it holds exactly these names, types and shapes, and only finite numbers."""
    if set(arrays) != set(shapes):
        raise ProtocolError(f"{what} must hold exactly: {', '.join(sorted(shapes))}.")
    for name, (dtype, shape) in shapes.items():
        array = arrays[name]
        if array.dtype != np.dtype(dtype) or array.shape != tuple(shape):
            raise ProtocolError(
                f'{what}: "{name}" is {array.dtype} of shape {array.shape}, '
                f"not {np.dtype(dtype)} of shape {tuple(shape)}."
            )
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ProtocolError(f'{what}: "{name}" holds NaN or an infinity.')
    return arrays
