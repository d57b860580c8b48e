"""An invitation: all that a new member needs in order to ask for admission, in one confidential file."""

import hmac
from pathlib import Path
from typing import Literal, Self

from cryptography import x509
from pydantic import AwareDatetime, Field

from kinscore.errors import InputError, ProtocolError
from kinscore_wire.link.tls import Address
from kinscore_wire.pki.certificates import PublicKey, Request, fingerprint, p256, transcript
from kinscore_wire.pki.signed import Signable
from kinscore_wire.program import files

InvitedRole = Literal["site", "operator"]


def proof(secret: str, invitation: str, request: Request) -> bytes:
    """Binds a name, a role and a key to an invitation. Only its holder and the authority can compute it."""
    claim = transcript("kinscore enrolment", invitation, request.name, request.role, fingerprint(request.key))
    return hmac.digest(secret.encode(), claim, "sha256")


class Invitation(Signable):
    kind = "invitation"

    id: str
    """The fingerprint of `key`."""
    federation: str
    name: str
    role: InvitedRole
    expires: AwareDatetime
    coordinator: Address
    authority: str
    signed_schema: str
    certificate: str
    """With `key`, a TLS credential that can only enrol."""
    key: str = Field(repr=False)
    secret: str = Field(repr=False)
    """Never sent. It is apart from `key`, so that admission rests on nothing that the coordinator checks."""

    @classmethod
    def load(cls, path: Path, role: InvitedRole) -> Self:
        """The signature shows a change. It cannot show that the whole file was replaced by another's."""
        content = files.read(path)
        try:
            invitation = cls.verified(content, cls.unverified(content).authority_key)
        except (ProtocolError, ValueError):
            raise InputError(
                f"{path} is not an invitation, or was changed after the authority made it. Ask for it again."
            ) from None
        if invitation.role != role:
            raise InputError(f"{path} is for `kinscore {invitation.role} join`.")
        return invitation

    @property
    def authority_key(self) -> PublicKey:
        return p256(x509.load_pem_x509_certificate(self.authority.encode()).public_key())
