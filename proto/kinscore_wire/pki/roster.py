"""The roster: the federation's members and its revoked keys, signed by the authority."""

import base64
import hashlib
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from kinscore.errors import ProtocolError
from kinscore_wire.pki.certificates import PartyRole, PrivateKey, PublicKey, is_signed, sign, transcript


class Member(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    role: PartyRole
    key: str
    """The fingerprint."""
    run_by: str | None = None
    """Who runs a coordinator, as the authority states it."""


class Former(BaseModel):
    """A revoked key of a site. What it spent counts for the next key under that name."""

    model_config = ConfigDict(frozen=True)

    name: str
    key: str
    """The fingerprint."""
    certificate: str | None = None
    """In PEM, to verify the key's last spending mark. None where the authority kept no copy."""


class _Signed(BaseModel):
    format: Literal[1] = 1
    roster: str
    signature: str


class Roster(BaseModel):
    model_config = ConfigDict(frozen=True)

    federation: str
    serial: int
    """Grows with every change. A party never goes back to a lower one."""
    members: tuple[Member, ...] = ()
    revoked: tuple[str, ...] = ()
    """Fingerprints of keys."""
    former: tuple[Former, ...] = ()

    def find(self, name: str) -> Member | None:
        return next((member for member in self.members if member.name == name), None)

    def former_keys(self, name: str) -> list[Former]:
        return [former for former in self.former if former.name == name]

    def names(self, role: PartyRole) -> list[str]:
        return [member.name for member in self.members if member.role == role]

    def digest_of(self, names: Iterable[str]) -> str:
        """Of these members with their keys, in any order."""
        keys = {member.name: member.key for member in self.members}
        parts = (part for name in sorted(names) for part in (name, keys.get(name, "")))
        return hashlib.sha256(transcript(*parts)).hexdigest()

    def signed(self, key: PrivateKey) -> bytes:
        text = self.model_dump_json()
        signature = base64.b64encode(sign(key, transcript("kinscore roster", text))).decode()
        return _Signed(roster=text, signature=signature).model_dump_json().encode()

    @classmethod
    def verified(cls, content: bytes, authority: PublicKey) -> Self:
        try:
            signed = _Signed.model_validate_json(content)
            signature = base64.b64decode(signed.signature)
            if is_signed(authority, signature, transcript("kinscore roster", signed.roster)):
                return cls.model_validate_json(signed.roster)
        except ValueError:
            raise ProtocolError("The roster is damaged, or in a newer format.") from None
        raise ProtocolError("The roster was not signed by this federation's authority.")

    @classmethod
    def unverified(cls, content: bytes) -> Self:
        """For a person to read before joining, when the site does not know the authority yet."""
        try:
            return cls.model_validate_json(_Signed.model_validate_json(content).roster)
        except ValueError:
            raise ProtocolError("The roster is damaged, or in a newer format.") from None
