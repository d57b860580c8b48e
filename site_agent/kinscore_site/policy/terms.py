"""A study's terms as the site reads them, and the policy's answer to them."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

from kinscore.data.schema import Schema
from kinscore.errors import InputError, RefusedError
from kinscore.limits import MAX_SITES
from kinscore.settings import Settings
from kinscore_site.config import Policy
from kinscore_wire.codec import settings_from_wire
from kinscore_wire.letters.keys import STUDY_ID
from kinscore_wire.pki.certificates import Holder, check_name
from kinscore_wire.pki.trust import Trust
from kinscore_wire.purpose import check_purpose
from kinscore_wire.v1 import study_pb2


@dataclass(frozen=True)
class Terms:
    study: str
    operator: Holder
    dataset: str
    schema_digest: str
    settings: Settings
    sites: tuple[str, ...]
    focus: str
    frame_study: str
    purpose: str = ""
    keep_days: float = 0.0
    label: str = ""
    drop: tuple[str, ...] = ()
    """How an approved schema is narrowed to the study's, whose digest is `schema_digest`."""

    @classmethod
    def read(cls, message: study_pb2.Terms, trust: Trust) -> Self:
        """Check the form of every field."""
        if not all(STUDY_ID.fullmatch(name) for name in (message.study, message.frame_study)):
            raise RefusedError("The study's id is malformed.")
        if not 2 <= len(set(message.sites)) == len(message.sites) <= MAX_SITES:
            raise RefusedError(f"A study needs 2 to {MAX_SITES} different sites.")
        if message.focus and message.focus not in message.sites:
            raise RefusedError("The study's focus is not one of its sites.")
        try:
            settings = settings_from_wire(message.settings)
            sites = tuple(check_name(name) for name in message.sites)
            dataset = message.dataset and check_name(message.dataset)
            check_purpose(message.purpose, message.keep_days)
        except InputError as error:
            raise RefusedError(f"The study's terms are not valid: {error}") from None
        operator = trust.identify(message.operator)
        return cls(
            message.study,
            operator,
            dataset,
            message.schema_digest,
            settings,
            sites,
            message.focus,
            message.frame_study,
            message.purpose,
            message.keep_days,
            message.label,
            tuple(message.drop),
        )

    def is_under(self, approved: Schema) -> bool:
        """Whether the study's schema is this one, at most with another of its outcomes and fewer columns."""
        try:
            return approved.narrowed(self.label, self.drop).digest() == self.schema_digest
        except InputError:
            return False

    def peers(self, me: str) -> list[str]:
        """The sites that `me` is scored against."""
        others = [name for name in self.sites if name != me]
        return others if self.focus in ("", me) else [self.focus]

    def releases_as(self, other: Self) -> bool:
        """Whether the same data gives the same release under both."""
        return (self.frame_study, self.schema_digest, self.settings.model_dump(exclude={"effort"})) == (
            other.frame_study,
            other.schema_digest,
            other.settings.model_dump(exclude={"effort"}),
        )

    def asks_more_than(self, agreed: Self) -> bool:
        """Sites may join or leave and the effort may change. Anything else is another study."""
        fixed = attrgetter("operator.fingerprint", "dataset", "focus", "purpose", "keep_days")
        if not (fixed(self) == fixed(agreed) and self.releases_as(agreed)):
            raise RefusedError("The terms differ from those that this site was first given for the study.")
        return bool(set(self.sites) - set(agreed.sites)) or self.settings.effort != agreed.settings.effort

    def check(self, policy: Policy) -> None:
        settings = self.settings
        if settings.mode not in policy.modes:
            accepted = " and ".join(policy.modes) or "none"
            raise RefusedError(f"The policy does not accept the mode {settings.mode}. It accepts {accepted}.")
        if settings.sample not in policy.samples:
            accepted = " and ".join(policy.samples) or "none"
            raise RefusedError(f"The policy does not accept {settings.sample} rows. It accepts: {accepted}.")
        if not policy.simulation:
            if math.isinf(settings.rho):
                raise RefusedError("An infinite rho adds no noise, and is allowed only in a simulation.")
            if settings.seed is not None:
                raise RefusedError("A seeded sample is predictable, and is allowed only in a simulation.")
        if settings.sample == "real" and settings.rows < policy.min_rows:
            raise RefusedError(f"The policy allows no sample of fewer than {policy.min_rows} rows.")
        if settings.rho > policy.max_rho_per_study:
            raise RefusedError(
                f"The policy allows a rho of {policy.max_rho_per_study:g} a study, not {settings.rho:g}."
            )
