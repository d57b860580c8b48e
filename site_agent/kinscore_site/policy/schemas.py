"""A schema that the authority has published. It waits here until a person at the site decides on it."""

from contextlib import suppress
from pathlib import Path

import tomli_w

from kinscore.data.schema import Schema
from kinscore.errors import InputError, ProtocolError
from kinscore_site.config import CONFIG, Offer, SiteConfig
from kinscore_wire.pki.certificates import PublicKey
from kinscore_wire.pki.signed import PublishedSchema
from kinscore_wire.program import files

PUBLISHED, DECIDED = "published-schema.json", "decided-schema.json"
_ASKED = "asked-schema.json"
"""An earlier one, which a study of before the site's time uses."""


class Schemas:
    def __init__(self, folder: Path, authority: PublicKey) -> None:
        self._folder, self._authority = folder, authority

    def receive(self, signed: bytes) -> bool:
        """Keep a schema if it is newer than any seen before, and say whether it was."""
        newer = PublishedSchema.verified(signed, self._authority).serial > self._serial(PUBLISHED)
        if newer:
            files.write_private(self._folder / PUBLISHED, signed)
        return newer

    def ask_for(self, signed: bytes) -> None:
        """Have a person decide on a study's schema that is older than the newest, once."""
        asked = PublishedSchema.verified(signed, self._authority)
        if asked.serial < self._serial(PUBLISHED) and not self._decision_on(asked).exists():
            files.write_private(self._folder / _ASKED, signed)

    def waiting(self, config: SiteConfig) -> PublishedSchema | None:
        """One that was asked for, or the newest, unless it was decided on or data is offered under it."""
        newest = self._read(PUBLISHED) if self._serial(PUBLISHED) > self._serial(DECIDED) else None
        undecided = filter(None, (self._read(_ASKED), newest))
        return next((published for published in undecided if not self._is_offered(published, config)), None)

    def decide(self, published: PublishedSchema) -> None:
        """It no longer waits. Nothing is offered under it without `add_offer`."""
        if self._read(_ASKED) == published:
            (self._folder / _ASKED).replace(self._decision_on(published))
        elif PublishedSchema.unverified(signed := files.read(self._folder / PUBLISHED)) == published:
            files.write_private(self._folder / DECIDED, signed)

    def _is_offered(self, published: PublishedSchema, config: SiteConfig) -> bool:
        for offer in config.datasets.values():
            # A data set whose schema is unreadable is `site check`'s to report, and holds up no other.
            with suppress(InputError):
                if Schema.load(self._folder / offer.schema_path).digest() == published.parsed().digest():
                    return True
        return False

    def _decision_on(self, published: PublishedSchema) -> Path:
        return self._folder / f"decided-schema-{published.serial}.json"

    def _serial(self, name: str) -> int:
        published = self._read(name)
        return published.serial if published else 0

    def _read(self, name: str) -> PublishedSchema | None:
        path = self._folder / name
        try:
            return PublishedSchema.verified(files.read(path), self._authority) if path.exists() else None
        except ProtocolError as error:
            raise InputError(f"{path}: {error} Delete it, and restart the agent.") from None


def keep_schema(folder: Path, published: PublishedSchema) -> Path:
    """Write it beside the site's earlier schemas, which its earlier studies still need. Returns its name."""
    path = folder / f"schema-{published.serial}.toml"
    if not path.exists():
        files.write_private(path, published.toml.encode())
    elif Schema.load(path).digest() != published.parsed().digest():
        raise InputError(f"{path} holds another schema, and is never overwritten. Give it another name.")
    return Path(path.name)


def add_offer(folder: Path, name: str, offer: Offer) -> None:
    """Append to the config, so that its comments and its other data sets stay as they are."""
    section = {"datasets": {name: offer.model_dump(mode="json", by_alias=True, exclude_none=True)}}
    if name in SiteConfig.load(folder).datasets:
        raise InputError(f"{folder / CONFIG} already has a data set {name}. Give that one another name.")
    files.write_private(folder / CONFIG, files.read(folder / CONFIG) + f"\n{tomli_w.dumps(section)}".encode())
