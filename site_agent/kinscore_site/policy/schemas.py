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


class Schemas:
    def __init__(self, folder: Path, authority: PublicKey) -> None:
        self._folder, self._authority = folder, authority

    def receive(self, signed: bytes) -> bool:
        """Keep a schema if it is newer than any seen before, and say whether it was."""
        newer = PublishedSchema.verified(signed, self._authority).serial > self._serial(PUBLISHED)
        if newer:
            files.write_private(self._folder / PUBLISHED, signed)
        return newer

    def waiting(self, config: SiteConfig) -> PublishedSchema | None:
        """The newest one, unless it was decided on or the site already offers data under it."""
        published = self._read(PUBLISHED)
        if published is None or published.serial <= self._serial(DECIDED):
            return None
        for offer in config.datasets.values():
            # A data set whose schema is unreadable is `site check`'s to report, and holds up no other.
            with suppress(InputError):
                if Schema.load(self._folder / offer.schema_path).digest() == published.parsed().digest():
                    return None
        return published

    def decide(self, published: PublishedSchema) -> None:
        """It no longer waits. Nothing is offered under it without `add_offer`."""
        signed = files.read(self._folder / PUBLISHED)
        if PublishedSchema.unverified(signed) == published:
            files.write_private(self._folder / DECIDED, signed)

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
