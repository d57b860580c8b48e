"""The spending mark: a counter and the lifetime totals, by which an older ledger is told from the latest.

It is written to the audit log and sent to the coordinator before anything that it pays for leaves. So it
survives a restore of the ledger alone, and of the whole folder. The site signs it, so that the coordinator
can withhold a mark but cannot invent one.
"""

import struct
from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Any, Self

from kinscore_wire.pki.certificates import is_signed, sign, transcript
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1 import site_pb2

ROUNDING = 1e-9
"""Sums of rho that differ by no more than this are the same."""


_signature = lru_cache(maxsize=1)(sign)
"""All the pairs of a study on stand-ins carry the same mark."""


@dataclass(frozen=True)
class Mark:
    counter: int = 0
    """Releases made and pairs run. A study pays once for several releases, so totals alone miss a loss."""
    rho: float = 0.0
    rows: int = 0
    results: int = 0

    def beyond(self, other: "Mark") -> "Mark":
        """By how much each figure passes the other's."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Mark(*(ours - theirs if ours > theirs + ROUNDING else 0 for ours, theirs in pairs))

    def at_least(self, other: "Mark") -> "Mark":
        return Mark(*map(max, astuple(self), astuple(other)))

    def logged(self) -> dict[str, Any]:
        """As fields of an audit entry. The rho is text, since JSON has no infinity."""
        totals = {"total_rho": repr(self.rho), "total_rows": self.rows, "total_results": self.results}
        return {"counter": self.counter, **totals}

    @classmethod
    def in_entry(cls, entry: dict[str, Any]) -> Self | None:
        if "total_rho" not in entry:
            return None
        return cls(entry["counter"], float(entry["total_rho"]), entry["total_rows"], entry["total_results"])

    def signed(self, me: Identity) -> site_pb2.SignedMark:
        mark = site_pb2.Mark(counter=self.counter, rho=self.rho, rows=self.rows, results=self.results)
        return site_pb2.SignedMark(mark=mark, signature=_signature(me.key, self._claim()))

    @classmethod
    def verified(cls, signed: site_pb2.SignedMark, me: Identity) -> Self | None:
        """One that no key of this site signed counts as none, which the coordinator could claim anyway."""
        mark = cls(signed.mark.counter, signed.mark.rho, signed.mark.rows, signed.mark.results)
        earlier = (former.certificate for former in me.trust.roster.former_keys(me.holder.name))
        holders = [me.holder, *(me.trust.identify(pem.encode()) for pem in earlier if pem)]
        return mark if any(is_signed(each.key, signed.signature, mark._claim()) for each in holders) else None

    def _claim(self) -> bytes:
        return transcript("kinscore spending mark", struct.pack(">QdQQ", *astuple(self)))
