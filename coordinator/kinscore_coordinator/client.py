"""An operator's way in, from Python."""

import math
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

import grpc

from kinscore.data.schema import Schema
from kinscore.errors import InputError, KinscoreError, RefusedError, not_text
from kinscore.result import Result
from kinscore.settings import Settings
from kinscore_coordinator.config import OperatorConfig
from kinscore_wire.codec import COLUMN_VIEW, settings_to_wire
from kinscore_wire.joining import applying
from kinscore_wire.letters import folder as folders
from kinscore_wire.link import tls
from kinscore_wire.link.channel import pieces
from kinscore_wire.link.sealing import open_columns
from kinscore_wire.pki.identity import Identity
from kinscore_wire.program import files
from kinscore_wire.v1 import operator_pb2 as pb
from kinscore_wire.v1.letters_pb2 import Letter
from kinscore_wire.v1.operator_pb2_grpc import OperatorServiceStub

_HOLD_SECONDS = 0.5
_OUTAGE_SECONDS = 120.0
_LONG_CALL = 10
"""A result or a folder can be large, so its call may take this many time-outs."""
_REFUSALS = (
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
)


class _UnreachableError(KinscoreError):
    pass


@dataclass(frozen=True)
class MemberStatus:
    name: str
    state: str
    """invited, pending (a person's approval), accepted, refused, absent, failed or withdrawn."""
    reason: str
    online: bool
    by_folder: bool = False
    waits_for: str | None = None
    """What the study needs next from the site."""
    since: str | None = None


@dataclass(frozen=True)
class Carried:
    site: str
    """The site's name, or the file's where it could not be read."""
    remark: str
    failed: bool = False


@dataclass(frozen=True)
class StudyStatus:
    id: str
    state: str
    """running, done, partial (some pairs are missing), failed, cancelled, or deleted (after `keep_days`)."""
    reason: str
    operator: str
    submitted: str
    mode: str
    members: tuple[MemberStatus, ...]
    pairs: int
    pairs_done: int
    pairs_missing: int
    traffic: str
    """In blind mode, a sentence on the bytes and round trips that the pending pairs will take."""
    sample: str = "real"
    """Whether "stand-in" rows or "real" ones are compared."""
    purpose: str = ""
    keep_days: float | None = None
    delete_at: str | None = None
    """When the coordinator deletes the study, known once it has ended."""
    rho: float | None = None
    """What it costs each site. None if it adds no noise."""
    has_frame: bool = False
    """Whether a repeat can use its frame: one that is finished, and was made with today's statistics."""


@dataclass(frozen=True)
class SiteStatus:
    name: str
    online: bool
    expires: str | None
    """The date on which its certificate expires, known while it is online."""
    withdrawn: bool = False
    by_folder: bool = False


class _CallOptions(TypedDict):
    metadata: tuple[tuple[str, str], ...]
    timeout: float


def _status(message: pb.StudyStatus) -> StudyStatus:
    return StudyStatus(
        message.study,
        message.state,
        message.reason,
        message.operator,
        message.submitted,
        message.mode,
        tuple(
            MemberStatus(
                m.name, m.state, m.reason, m.online, m.by_folder, m.waits_for or None, m.since or None
            )
            for m in message.members
        ),
        message.pairs,
        message.pairs_done,
        message.pairs_missing,
        message.traffic,
        sample=message.sample or "real",
        purpose=message.purpose,
        keep_days=message.keep_days or None,
        delete_at=message.delete_at or None,
        rho=message.rho if 0 < message.rho < math.inf else None,
        has_frame=message.has_frame,
    )


class Client:
    """Talks to the coordinator as the operator whose folder `kinscore operator init` or `join` made.

    Bad input raises `InputError`, a refusal `RefusedError`, and any other failure `KinscoreError`.
    """

    def __init__(self, folder: str | os.PathLike[str] = ".", *, timeout: float = 60.0) -> None:
        self._folder = folder = Path(folder)
        config = OperatorConfig.load(folder)
        if applying.is_waiting(folder) and not applying.ask(folder, config.coordinator, config.proxy):
            raise RefusedError("The authority has not admitted this operator yet.")
        self._me, self._address = Identity.load(folder, "operator"), config.coordinator
        self._me.trust.check(self._me.holder)
        self._channel = tls.dial(grpc.secure_channel, config.coordinator, config.proxy, self._me.tls_keys)
        self._has_collected = False
        self._stub = OperatorServiceStub(self._channel)
        self._options = _CallOptions(metadata=tls.METADATA, timeout=timeout)
        self._long = _CallOptions(metadata=tls.METADATA, timeout=_LONG_CALL * timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    @property
    def expiry_warning(self) -> str | None:
        """Set in the last 30 days of the operator's certificate."""
        return self._me.holder.expiry_warning()

    def submit(
        self,
        schema: Schema | str | os.PathLike[str],
        *,
        label: str | None = None,
        drop: Sequence[str] = (),
        sites: Sequence[str] = (),
        focus: str | None = None,
        dataset: str | None = None,
        mode: Literal["masked", "blind"] = "masked",
        sample: Literal["stand-in", "real"] | None = None,
        rho: float = 0.5,
        rows: int = 1000,
        seed: int | None = None,
        feature_weight: float = 1.0,
        label_weight: float = 1.0,
        regularisation: float = 1e-3,
        solver: Literal["fast", "exact"] = "fast",
        effort: int = 1,
        purpose: str = "",
        keep_days: float | None = None,
        patience: float | None = None,
        request_id: str | None = None,
    ) -> StudyStatus:
        """Score all pairs of `sites` (by default the roster's), or only those of `focus`.

        `label` picks another of the schema's outcomes, and `drop` leaves columns out. The sites need no new
        schema for either.

        Submitting again with the same `request_id` returns the first study. `patience` is how many seconds
        the study waits for a site that is offline; 0 takes the coordinator's setting. The sites are shown
        `purpose` and `keep_days`. That many days after the study ends, the coordinator deletes it.

        Stand-in rows are compared, in every mode, unless `sample` is "real".
        """
        weights = {"feature_weight": feature_weight, "label_weight": label_weight}
        settings = Settings.checked(
            sample=sample or "stand-in",
            mode=mode,
            rho=rho,
            rows=rows,
            seed=seed,
            regularisation=regularisation,
            solver=solver,
            effort=effort,
            **weights,
        )
        agreed = schema if isinstance(schema, Schema) else Schema.load(Path(schema))
        agreed.refuse_draft("The schema" if agreed is schema else str(schema))
        drop = [drop] if isinstance(drop, str) else drop
        terms: dict[str, Any] = {
            "schema_toml": agreed.narrowed(label, drop).to_toml(),
            "label": label,
            "drop": drop,
            "settings": settings_to_wire(settings),
            "dataset": dataset,
        }
        return self._submit(
            request_id, purpose, keep_days, sites=sites, focus=focus, patience=patience, **terms
        )

    def repeat(
        self,
        study: str,
        *,
        sites: Sequence[str] = (),
        focus: str | None = None,
        purpose: str = "",
        keep_days: float | None = None,
        patience: float | None = None,
        request_id: str | None = None,
        new_frame: bool = False,
    ) -> StudyStatus:
        """Score the sites' current data with an earlier study's schema, settings and frame.

        Only a site whose data or mapping has changed pays its rho again. With `new_frame` all do,
        as they do where the earlier study has no frame to use (`StudyStatus.has_frame`).
        """
        fields = {"repeat": study, "sites": sites, "focus": focus, "new_frame": new_frame}
        return self._submit(request_id, purpose, keep_days, patience=patience, **fields)

    def resume(self, study: str, *, add: Sequence[str] = (), effort: int | None = None) -> StudyStatus:
        """Try the missing pairs again, and score the sites in `add` on the saved frame."""
        if effort is not None:
            Settings.checked(effort=effort)
        with self._errors():
            return _status(
                self._stub.Resume(
                    pb.ResumeRequest(study=study, sites=add, effort=effort or 0), **self._options
                )
            )

    def status(self, study: str) -> StudyStatus:
        return self._held_status(study, 0)

    def cancel(self, study: str) -> StudyStatus:
        """Finished pairs are kept, and what the sites have spent stays spent."""
        with self._errors():
            return _status(self._stub.Cancel(pb.StudyRequest(study=study), **self._options))

    def wait(
        self,
        study: str,
        *,
        timeout: float | None = None,
        progress: Callable[[StudyStatus], object] | None = None,
    ) -> StudyStatus:
        """Until the study ends. This outlasts a coordinator that is away for up to two minutes."""
        start = reached = time.monotonic()
        hold = 0.0
        while True:
            due = time.monotonic() + hold
            try:
                status = self._held_status(study, hold)
            except _UnreachableError:
                if time.monotonic() - reached > _OUTAGE_SECONDS:
                    raise
            else:
                reached = time.monotonic()
                if progress:
                    progress(status)
                if status.state != "running":
                    return status
            waited = time.monotonic() - start
            if timeout is not None and waited > timeout:
                raise KinscoreError(f"The study {study} has not ended after {timeout:g} s. It goes on.")
            time.sleep(max(due - time.monotonic(), 0))
            hold = min(_HOLD_SECONDS, self._options["timeout"] / 2)

    def result(self, study: str) -> Result:
        """The pairs scored so far. Only the operator who submitted the study may read them."""
        with self._errors():
            parts = list(self._stub.Result(pb.StudyRequest(study=study), **self._long))
        result = Result.model_validate_json(b"".join(part.json for part in parts))
        views = {}
        for sealed in (part.columns for part in parts if part.HasField("columns")):
            if content := open_columns(self._me.key, study, sealed.a, sealed.b, sealed.sealed):
                views[sealed.a, sealed.b] = COLUMN_VIEW.validate_json(content)
        pairs = tuple(pair.replace(columns=views.get((pair.a, pair.b))) for pair in result.pairs)
        return result.replace(pairs=pairs)

    def studies(self) -> list[StudyStatus]:
        with self._errors():
            return [_status(message) for message in self._stub.ListStudies(pb.ListRequest(), **self._options)]

    def sites(self) -> list[SiteStatus]:
        with self._errors():
            messages = self._stub.ListSites(pb.ListRequest(), **self._options)
            return [
                SiteStatus(site.name, site.online, site.expires or None, site.withdrawn, site.by_folder)
                for site in messages
            ]

    def publish_roster(self, path: str | os.PathLike[str]) -> int:
        """Hand the coordinator the authority's roster.json. Returns the serial of the roster now in force."""
        request = pb.PublishRequest(roster=files.read(Path(path)))
        with self._errors():
            return self._stub.PublishRoster(request, **self._options).serial

    def carry(self, folder: str | os.PathLike[str], *, sites: Sequence[str] = ()) -> list[Carried]:
        """Deliver the letters that sites wrote into a folder, and write those for them into it.

        By default it fetches for every site that takes part by folder, or that is offline with letters due.
        """
        folder, carried = Path(folder), list[Carried]()
        folder.mkdir(exist_ok=True)
        for path in folders.paths(folder, "from-site"):
            try:
                letter = folders.read(path, "from-site")
                with self._errors():
                    sent = (pb.Piece(data=piece) for piece in pieces(letter.SerializeToString()))
                    remarks = self._stub.CarryIn(sent, **self._long).remarks
                carried += (Carried(letter.address.sender, remark) for remark in remarks)
            except (InputError, RefusedError) as error:
                carried.append(Carried(path.name, str(error), failed=True))
        with self._errors():
            parts = []
            for piece in self._stub.CarryOut(pb.CarryRequest(sites=sites), **self._long):
                parts.append(piece.data)
                if piece.site:
                    if content := b"".join(parts):
                        folders.write(folder, piece.site, "to-site", Letter.FromString(content))
                    carried.append(Carried(piece.site, piece.remark))
                    parts = []
        return carried

    def _held_status(self, study: str, seconds: float) -> StudyStatus:
        with self._errors():
            request = pb.StudyRequest(study=study, hold_seconds=seconds)
            return _status(self._stub.Status(request, **self._options))

    def _submit(
        self, request_id: str | None, purpose: str, keep_days: float | None, **fields: Any
    ) -> StudyStatus:
        if keep_days == 0:
            raise InputError(
                "Results that are kept for 0 days cannot be read. State a longer period, or none."
            )
        with self._errors():
            request = pb.SubmitRequest(
                request_id=request_id or uuid.uuid4().hex, purpose=purpose, keep_days=keep_days or 0, **fields
            )
            # Sites can approve an operator only once they have seen the roster that names it.
            self._stub.PublishRoster(pb.PublishRequest(roster=self._me.trust.signed_roster), **self._options)
            return _status(self._stub.Submit(request, **self._options))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeEncodeError as error:
            raise not_text(error) from None
        except grpc.RpcError as error:
            code, details = error.code(), tls.cause(error)
            if code == grpc.StatusCode.INVALID_ARGUMENT:
                raise InputError(details) from None
            if code in _REFUSALS:
                raise RefusedError(details) from None
            if code in (
                grpc.StatusCode.UNAVAILABLE,
                grpc.StatusCode.DEADLINE_EXCEEDED,
                grpc.StatusCode.CANCELLED,
            ):
                raise _UnreachableError(
                    f"The coordinator at {self._address} cannot be reached: {details}"
                ) from None
            raise KinscoreError(details) from None
        if not self._has_collected:
            self._has_collected = True
            applying.collect_renewal(self._folder, self._me, self._channel)
