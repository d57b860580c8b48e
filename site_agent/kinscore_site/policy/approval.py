"""An officer's approval of the policy, the data on offer and the grants, and what would go beyond it."""

import hashlib
import json
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import sqlalchemy
from pydantic import BaseModel, ConfigDict

from kinscore.errors import InputError
from kinscore_site.config import CONFIG, Offer, Policy, SiteConfig
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.spending.ledger import Amounts, Ledger

_STRICTER: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(("samples", "modes"), lambda now, approved: set(now) <= set(approved)),
    "approval": lambda now, _: now == "manual",
    "min_rows": operator.ge,
    **dict.fromkeys(
        (
            "max_rho_per_study",
            "max_rho_total",
            "max_rows_exposed",
            "max_results",
            "max_altered_share",
            "show_columns",
            "show_class_mix",
            "simulation",
        ),
        operator.le,
    ),
}
"""Whether a changed setting allows no more than the approved one. Any other change counts as looser."""
_CHOOSE_ROWS = ("sheet", "table")
"""The settings of a mapping that pick a part of its source."""
_PLACES = {"cache", "weights"}
"""The settings of a mapping that change no row. The schema holds the digest of the weights."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Cohort(_Record):
    """Whose rows a data set holds, as far as the config says. It has no password."""

    schema_digest: str
    source: str
    query: str | None = None
    options: str | None = None
    """A digest of a database URL's options. They can name another server or schema, and can hold secrets."""
    mapping: str | None = None
    """A digest, as a mapping can quote cells. None if the data is read as it is."""

    @classmethod
    def of(cls, folder: Path, offer: Offer) -> Self:
        catalogue = Catalogue(folder, "")
        mapping = catalogue.mapping(offer)
        parts = [f"{name} {value}" for name in _CHOOSE_ROWS if (value := getattr(mapping, name))]
        source, options = (str(offer.path), None) if offer.path else _without_secrets(str(offer.url))
        reading = mapping.model_dump(mode="json", exclude_defaults=True, exclude={"format", *_PLACES})
        return cls(
            schema_digest=catalogue.schema(offer).digest(),
            source=", ".join([source, *parts]),
            query=offer.query,
            options=options,
            mapping=_digest(reading) if reading else None,
        )


class Scope(_Record):
    """All that an officer signs for."""

    policy: Policy
    cohorts: dict[str, Cohort]
    granted: Amounts = Amounts()
    """All grants together. A later one stops nothing: the ledger counts it only with the next approval."""

    @classmethod
    def of(cls, folder: Path, config: SiteConfig, ledger: Ledger) -> Self:
        cohorts = {name: Cohort.of(folder, offer) for name, offer in config.datasets.items()}
        return cls(policy=config.policy, cohorts=cohorts, granted=ledger.granted())

    def digest(self) -> str:
        return _digest(self.model_dump(exclude_none=True))

    def beyond(self, approved: "Scope") -> list[str]:
        """Each change that stops the agent until there is a new approval, in a few words."""
        before = approved.policy.model_dump()
        changes = [
            f"{name} is {json.dumps(now)}, and was {json.dumps(before[name])}"
            for name, now in self.policy.model_dump().items()
            if now != before[name] and not (name in _STRICTER and _STRICTER[name](now, before[name]))
        ]
        for name, cohort in self.cohorts.items():
            if cohort in approved.cohorts.values():
                continue
            if old := approved.cohorts.get(name):
                differing = (
                    field.removesuffix("_digest") for field, value in cohort if value != getattr(old, field)
                )
                changes.append(f'the data set "{name}" differs in its {" and ".join(differing)}')
            else:
                changes.append(f'the data set "{name}" is new')
        return changes


class Approval(_Record):
    officer: str
    time: str
    digest: str
    """Of the scope, as the review page showed it."""
    scope: Scope

    def to_json(self) -> str:
        """Pydantic's own JSON would lose a limit of infinity."""
        return json.dumps(self.model_dump())

    @classmethod
    def latest(cls, ledger: Ledger) -> Self | None:
        return next(map(cls.from_json, reversed(ledger.approvals())), None)

    @classmethod
    def from_json(cls, content: str) -> Self:
        return cls.model_validate(json.loads(content))


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _without_secrets(address: str) -> tuple[str, str | None]:
    """A changed password is no other cohort."""
    try:
        url = sqlalchemy.make_url(address)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError(f"A data set's url in {CONFIG} is not a SQLAlchemy URL.") from None
    options = dict(url.difference_update_query(["password"]).query)
    bare = sqlalchemy.URL.create(url.get_backend_name(), url.username, None, url.host, url.port, url.database)
    return bare.render_as_string(), _digest(options) if options else None
