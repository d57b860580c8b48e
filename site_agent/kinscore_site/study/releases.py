"""Each release of a study, made once, paid for, and read back from the ledger ever after."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kinscore.arrays import Ints, unnest
from kinscore.errors import RefusedError
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import Regression
from kinscore.privacy.censoring import Curve, at_horizon
from kinscore.privacy.measurement import noised_count
from kinscore.privacy.queries import shares
from kinscore.rows import Layout
from kinscore.score.sample import seeded_positions
from kinscore.settings import Settings
from kinscore.study import steps
from kinscore.study.steps import FRAME_ROUNDS, Release
from kinscore_site.config import UnfitDataError
from kinscore_site.policy.catalogue import Catalogue, Opened
from kinscore_site.policy.terms import Terms
from kinscore_site.site import Site
from kinscore_site.spending.ledger import Amounts
from kinscore_site.study.sampling import secret_positions
from kinscore_wire.codec import pack, unpack

SUMMARY, COLUMNS, SAMPLE = "summary", "columns", "sample"
"""The sample is stored with the releases, but leaves only under masks."""
CURVE = "censoring curve"
"""It comes before any frame, and never leaves: only how many rows it keeps, and how far it reaches."""
_FAILED = "failed"
"""Stands in for a release that failed once its noise may have been drawn."""
_CLEAR_OF_NOISE = 3
"""Standard deviations by which a noised count must fall short of the policy's least."""
_OLDER = "An older release of kinscore began this study, which therefore cannot go on. Submit a new one."


def _check_current(content: bytes) -> None:
    if not steps.is_current(unpack(content)):
        raise RefusedError(_OLDER)


def _moments_step(round_: int) -> str:
    return f"moments {round_}"


@lru_cache(maxsize=2)
def _read_frame(content: bytes, layout: Layout, settings: Settings) -> Frame:
    """Kept, as every pair needs it."""
    return steps.read_frame(unpack(content), layout, settings)


@dataclass(frozen=True)
class Releases:
    """What reads data is for one thread at a time."""

    site: Site
    catalogue: Catalogue
    terms: Terms

    @cached_property
    def layout(self) -> Layout:
        return self.catalogue.layout(self.catalogue.find(self.site.config, self.terms))

    def cost(self, *, refresh: bool = False) -> Amounts:
        """What the study would still take from the budgets."""
        ledger, terms = self.site.ledger, self.terms
        # The caps on rows and results are for what rho does not cover.
        peers = terms.peers(self.site.name) if terms.settings.sample == "real" else []
        results = ledger.results_needed(terms.study, peers, terms.settings.effort)
        made = ledger.steps(terms.study)
        if SUMMARY in made:
            return Amounts(results=results)
        data = self._open(refresh=refresh and not made)
        rows = len(ledger.unexposed(data.snapshot, self._positions(data).tolist()))
        return Amounts(0.0 if made or self._earlier(data) else terms.settings.rho, rows, results)

    def moments(self, round_: int, frame_digest: str) -> bytes:
        content = self._moments(round_, frame_digest)
        self.site.audit_payment(self.terms.study)
        return content

    def summary(self, frame_digest: str) -> bytes:
        content = self._summary(frame_digest)
        self.site.audit_payment(self.terms.study)
        return content

    def _moments(self, round_: int, frame_digest: str) -> bytes:
        ledger, study, step = self.site.ledger, self.terms.study, _moments_step(round_)
        if stored := ledger.release(study, step, frame_digest):
            return stored
        self._check_none_failed()
        # The last step measures whatever the site missed of the rounds, so no round may follow it.
        in_turn = ledger.steps(study) - {CURVE} == {_moments_step(earlier) for earlier in range(round_)}
        if round_ >= FRAME_ROUNDS or not in_turn or self.terms.frame_study != study:
            raise RefusedError(f"Round {round_} of the frame is out of turn for this site.")
        frame, last = self.frame_before(round_, frame_digest), self._last_release()
        data = self._at_horizon(self._open())
        if last:
            with self._only_try(data):
                release = steps.release_round(data.dataset, frame, last, self.terms.settings)
        else:
            release = self._first_release(data)
        content = pack(release.to_arrays())
        self._pay(data, frame_digest, {step: content}, self.terms.settings.rho, [])
        return content

    def _summary(self, frame_digest: str) -> bytes:
        ledger, study, settings = self.site.ledger, self.terms.study, self.terms.settings
        if stored := ledger.release(study, SUMMARY, frame_digest):
            return stored
        self._check_none_failed()
        data, frame = self._open(), self.frame(FRAME_ROUNDS, frame_digest)
        if earlier := self._earlier(data):
            final = ledger.steps(earlier) & {SUMMARY, COLUMNS, SAMPLE}
            again = {step: self.stored(step, frame_digest, earlier) for step in final}
            self._pay(data, frame_digest, again, 0.0, [])
            return again[SUMMARY]
        _check_current(self.frame_content(FRAME_ROUNDS, frame_digest))
        own, data = self._last_release(), self._at_horizon(data)
        own, positions = own or self._first_release(data), self._positions(data)
        with self._only_try(data):
            last = steps.finish(data.dataset, frame, own, settings, lambda: positions)
            releases = {
                SUMMARY: pack(last.summary.to_arrays()),
                COLUMNS: pack(last.columns.to_arrays()),
                SAMPLE: pack({"unit": last.sample.unit, "classes": last.sample.classes}),
            }
        self._pay(data, frame_digest, releases, settings.rho, positions.tolist())
        return releases[SUMMARY]

    def _last_release(self) -> Release | None:
        made = self.site.ledger.releases(self.terms.study)
        for round_ in reversed(range(FRAME_ROUNDS)):
            if content := made.get(_moments_step(round_)):
                _check_current(content)
                return self.read_round(content, round_)
        return None

    def _first_release(self, data: Opened) -> Release:
        """Round 0 needs no frame. Its noised count decides whether the site is too small to go on."""
        settings, policy = self.terms.settings, self.site.config.policy
        with self._only_try(data):
            release = steps.release_round(data.dataset, None, None, settings)
        rows, noise = noised_count(release.measurements.values())
        if settings.sample == "stand-in" and rows + _CLEAR_OF_NOISE * noise < policy.min_rows:
            # A site that could not have paid for going on must not be told apart by that.
            self.site.ledger.check(self.cost(), policy)
            spent = settings.rho * sum(shares(self.layout, settings)[query] for query in release.measurements)
            self._fail(data, spent)
            raise UnfitDataError(
                f"By its noised count, the data has fewer rows than the policy's least, {policy.min_rows}."
            )
        return release

    def _fail(self, data: Opened, rho: float) -> None:
        self._pay(data, "", {_FAILED: b""}, rho, [])
        self.site.audit_payment(self.terms.study)

    @contextmanager
    def _only_try(self, data: Opened) -> Iterator[None]:
        """A frame can be built so that the noised values decide whether a release fails.

        Each new try would then tell a little more for nothing. So a failure is paid for, and is final.
        A site that cannot pay gives the same refusal as it would after a success.
        """
        try:
            yield
        except (OSError, MemoryError):
            raise
        except Exception:
            self._fail(data, self.terms.settings.rho)
            raise

    def _check_none_failed(self) -> None:
        if _FAILED in self.site.ledger.steps(self.terms.study):
            raise RefusedError("A release for this study failed, and is not tried again. Submit a new study.")

    def stored(self, step: str, frame_digest: str, study: str | None = None) -> bytes:
        content = self.site.ledger.release(study or self.terms.study, step, frame_digest)
        if content is None:
            raise RefusedError("This site has not yet released its summary for the study.")
        return content

    def own_forecast(self, frame_digest: str) -> Regression | None:
        arrays = unnest(unpack(self.stored(SUMMARY, frame_digest)))[1].get("forecast")
        return Regression.from_arrays(arrays, self.layout) if arrays else None

    def read_round(self, content: bytes, round_: int) -> Release:
        return steps.read_round(unpack(content), self.layout, round_, self.terms.settings)

    def keep_frame(self, rounds: int, content: bytes) -> str:
        _read_frame(content, self.layout, self.terms.settings)
        # The coordinator sees this digest. It cannot search for the frame behind it, which holds noise
        # that it does not know.
        digest = hashlib.sha256(content).hexdigest()
        self.site.ledger.keep(self.terms.frame_study, "frame", self._frame_name(rounds, digest), content)
        return digest

    def frame_content(self, rounds: int, digest: str) -> bytes:
        # An older release of kinscore finished a frame in four rounds, and kept it under that number.
        for name in (self._frame_name(rounds, digest), self._frame_name(4, digest)):
            if content := self.site.ledger.kept(self.terms.frame_study, "frame", name):
                return content
        raise RefusedError("This site does not hold that frame.")

    def frame(self, rounds: int, digest: str) -> Frame:
        return _read_frame(self.frame_content(rounds, digest), self.layout, self.terms.settings)

    def frame_before(self, round_: int, digest: str) -> Frame | None:
        return self.frame(round_, digest) if round_ else None

    def _open(self, *, refresh: bool = False) -> Opened:
        config, entry = self.site.config, self.site.ledger.entry(self.terms.study)
        bound = entry.snapshot if entry else None
        offer = self.catalogue.find(config, self.terms)
        data = self.catalogue.open(offer, refresh=refresh, snapshot=bound)
        if bound not in (None, data.snapshot):
            raise RefusedError("The site's data changed during the study. Submit a new one.")
        # A refusal by exact counts would let an operator count a rare group. `site check` shows them.
        real = self.terms.settings.sample == "real"
        if real or not self.catalogue.schema(offer).cohort:
            config.policy.check_data(data.dataset, count=real)
        return data

    def _at_horizon(self, data: Opened) -> Opened:
        """For a time-to-event label, the rows that the study's one censoring curve keeps."""
        if data.dataset.layout.horizon is None:
            return data
        content = self.site.ledger.release(self.terms.study, CURVE, "")
        if content is None:
            content = pack(steps.release_curve(data.dataset, self.terms.settings).to_arrays())
            self._pay(data, "", {CURVE: content}, self.terms.settings.rho, [])
            self.site.audit_payment(self.terms.study)
        if "scalars" not in (arrays := unpack(content)):
            raise RefusedError(_OLDER)
        kept, least = at_horizon(data.dataset, Curve.from_arrays(arrays)), self.site.config.policy.min_rows
        if self.terms.settings.sample == "real" and kept.rows < least:
            raise RefusedError(
                f"Too few rows are followed to the horizon: the policy allows no sample of under {least}."
            )
        return Opened(kept, data.snapshot)

    def _frame_name(self, rounds: int, digest: str) -> str:
        return f"{self.terms.schema_digest} {rounds} {digest}"

    def _positions(self, data: Opened) -> Ints:
        """The real rows that the study exposes."""
        settings, snapshot = self.terms.settings, self.site.ledger.snapshot(data.snapshot)
        if settings.sample == "stand-in":
            return np.zeros(0, np.int64)
        if settings.seed is None:
            return secret_positions(data.dataset, settings.rows, snapshot.sample_key)
        return seeded_positions(data.dataset, settings.rows, settings.seed)

    def _earlier(self, data: Opened) -> str | None:
        """A study on the same frame and the same data, whose release a repeat can reuse for nothing."""
        if self.terms.frame_study == self.terms.study:
            return None
        ledger = self.site.ledger
        for entry in ledger.entries():
            same_data = entry.snapshot == data.snapshot and SUMMARY in ledger.steps(entry.study)
            if same_data and self.terms.releases_as(self.site.terms(entry)):
                return entry.study
        return None

    def _pay(self, data: Opened, frame: str, releases: dict[str, bytes], rho: float, rows: list[int]) -> None:
        study, policy = self.terms.study, self.site.config.policy
        self.site.ledger.pay(study, data.snapshot, frame, releases, rho=rho, positions=rows, policy=policy)
