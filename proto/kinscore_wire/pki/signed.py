"""Documents that the authority signs, so that the coordinator can carry them and cannot change them."""

import base64
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict

from kinscore.data.schema import Schema
from kinscore.errors import ProtocolError
from kinscore_wire.pki.certificates import PrivateKey, PublicKey, is_signed, sign, transcript


class _Envelope(BaseModel):
    format: Literal[1] = 1
    content: str
    signature: str


class Signable(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: ClassVar[str]
    """Signed with the content, so that no document passes for one of another kind."""

    def signed(self, key: PrivateKey) -> bytes:
        content = self.model_dump_json()
        signature = base64.b64encode(sign(key, transcript(f"kinscore {self.kind}", content))).decode()
        return _Envelope(content=content, signature=signature).model_dump_json().encode()

    @classmethod
    def verified(cls, signed: bytes, authority: PublicKey) -> Self:
        try:
            envelope = _Envelope.model_validate_json(signed)
            claim = transcript(f"kinscore {cls.kind}", envelope.content)
            if is_signed(authority, base64.b64decode(envelope.signature), claim):
                return cls.model_validate_json(envelope.content)
        except ValueError:
            raise ProtocolError(f"The {cls.kind} is damaged, or in a newer format.") from None
        raise ProtocolError(f"The {cls.kind} was changed, or not signed by this federation's authority.")

    @classmethod
    def unverified(cls, signed: bytes) -> Self:
        try:
            return cls.model_validate_json(_Envelope.model_validate_json(signed).content)
        except ValueError:
            raise ProtocolError(f"The {cls.kind} is damaged, or in a newer format.") from None


class PublishedSchema(Signable):
    """The schema that the authority asks the sites to offer their data under."""

    kind = "schema"

    serial: int
    """Grows with every change. A party never goes back to a lower one."""
    toml: str

    def parsed(self) -> Schema:
        return Schema.from_toml(self.toml, "The federation's schema")
