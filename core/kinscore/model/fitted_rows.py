"""How a model knows the rows that it was fitted to, so that no figure is taken on them.

A digest of each row would let a reader of the file test whether a person is among them. So every digest
covers many rows: one covers all of them in any order, and the others each cover a run of neighbours.
"""

import hashlib
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from kinscore.arrays import Floats

_RUN = 16
_MOST_RUNS = 32

Keys = NDArray[np.uint64]


class FittedRows(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rows: int
    digest: str
    runs: str = Field(pattern=r"^([0-9a-f]{16})*$")

    @classmethod
    def of(cls, batches: Iterable[Floats]) -> Self:
        """From encoded rows, so that a file's format, names and units do not matter."""
        keys = _row_keys(batches)
        starts = np.linspace(0, len(keys) - _RUN, min(len(keys) // _RUN, _MOST_RUNS)).astype(int)
        runs = [keys[start : start + _RUN] for start in starts]
        # Other people can give the same run by chance where it holds few different rows.
        telling = [_run_keys(run) for run in runs if len(set(run)) > _RUN // 2]
        return cls(rows=len(keys), digest=_digest(keys), runs="".join(f"{key[0]:016x}" for key in telling))

    def overlap(self, batches: Iterable[Floats]) -> bool:
        """Whether these are the same rows in any order, or hold a stretch of them in their own order."""
        keys = _row_keys(batches)
        known = np.frombuffer(bytes.fromhex(self.runs), ">u8").astype(np.uint64)
        return _digest(keys) == self.digest or (
            len(keys) >= _RUN and bool(np.isin(known, _run_keys(keys)).any())
        )


def _multipliers(count: int) -> Keys:
    digest = hashlib.shake_128(b"kinscore fitted rows").digest(8 * count)
    odd: Keys = np.frombuffer(digest, "<u8") | np.uint64(1)
    return odd


def _row_keys(batches: Iterable[Floats]) -> Keys:
    # Single precision forgives the last digits, which a change of units or of format moves.
    with np.errstate(over="ignore"):
        singles = (np.nan_to_num(x + 0.0, nan=np.inf).astype(np.float32) for x in batches)
        keys = np.concatenate([x.view(np.uint32) @ _multipliers(x.shape[1]) for x in singles])
    mixed: Keys = keys ^ (keys >> np.uint64(29))
    return mixed


def _run_keys(keys: Keys) -> Keys:
    run_keys: Keys = sliding_window_view(keys, _RUN) @ _multipliers(_RUN)
    return run_keys


def _digest(keys: Keys) -> str:
    return hashlib.sha256(np.sort(keys).astype("<u8").tobytes()).hexdigest()
