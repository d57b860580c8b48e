"""A new member's side of joining: ask for admission through the coordinator, and collect the answer."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, cast

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import AwareDatetime, BaseModel

from kinscore.errors import InputError, KinscoreError, RefusedError
from kinscore_wire.joining.invitation import Invitation, InvitedRole, proof
from kinscore_wire.link import tls
from kinscore_wire.pki import identity
from kinscore_wire.pki.certificates import Holder, PrivateKey, Request, TlsKeys, p256
from kinscore_wire.pki.identity import Identity
from kinscore_wire.program import files
from kinscore_wire.v1.enrolment_pb2 import Application, CollectRequest
from kinscore_wire.v1.enrolment_pb2_grpc import EnrolmentServiceStub

PENDING = "enrolment.json"
_DEADLINE = 20.0


class _Pending(BaseModel):
    """What is kept of an invitation until the answer comes. The secret is not."""

    format: Literal[1] = 1
    invitation: str
    role: InvitedRole
    expires: AwareDatetime
    keys: TlsKeys
    proof: str


def check_open(folder: Path, invitation: Invitation) -> None:
    """An invitation that has expired still serves the folder that asked in time, to fetch its answer."""
    pending = folder / PENDING
    asked = pending.exists() and files.read_json(pending, _Pending).invitation == invitation.id
    if datetime.now(UTC) > invitation.expires and not asked:
        raise _expired(invitation.expires, invitation.role)


def _expired(end: datetime, role: InvitedRole) -> InputError:
    return InputError(
        f"The invitation expired on {end:%Y-%m-%d}, and this machine's clock shows "
        f"{datetime.now(UTC):%Y-%m-%d}. Ask the authority for a new one, and run `kinscore {role} join` "
        "with it in the same folder."
    )


def prepare(folder: Path, invitation: Invitation) -> None:
    """Bind the key in `folder` to the invitation. A member whose certificate has expired does so again."""
    request = Request.load(folder / identity.REQUEST)
    if (request.name, request.role) != (invitation.name, invitation.role):
        raise InputError(
            f"{folder} belongs to the {request.role} {request.name}, "
            f"and the invitation to {invitation.name}. Choose another folder."
        )
    if (folder / identity.CREDENTIAL).exists() and Identity.load(
        folder
    ).trust.key != invitation.authority_key:
        raise InputError("The invitation comes from another federation. Use a new folder to join it.")
    pending = _Pending(
        invitation=invitation.id,
        role=invitation.role,
        expires=invitation.expires,
        keys=TlsKeys(invitation.authority, invitation.key, invitation.certificate),
        proof=proof(invitation.secret, invitation.id, request).hex(),
    )
    files.write_private(folder / PENDING, pending.model_dump_json().encode())


def is_waiting(folder: Path) -> bool:
    """Whether the party has asked for admission, and cannot work without the answer."""
    if not (folder / PENDING).exists():
        return False
    if not (folder / identity.CREDENTIAL).exists():
        return True
    return Identity.load(folder).holder.expires < datetime.now(UTC)


def application(folder: Path) -> Application:
    pending = files.read_json(folder / PENDING, _Pending)
    request = files.read(folder / identity.REQUEST)
    return Application(invitation=pending.invitation, request=request, proof=bytes.fromhex(pending.proof))


def invited_keys(folder: Path) -> tuple[Holder, PrivateKey]:
    """The invitation's, with which an applicant signs what it sends by folder."""
    keys = files.read_json(folder / PENDING, _Pending).keys
    holder = Holder.of(x509.load_pem_x509_certificate(keys.certificate.encode()))
    return holder, cast(PrivateKey, load_pem_private_key(keys.key.encode(), None))


def ask(folder: Path, address: str, proxy: str | None) -> bool:
    """Send the request, and install the credential if the authority has answered. Says whether it has."""
    pending = files.read_json(folder / PENDING, _Pending)
    if (
        datetime.now(UTC)
        > x509.load_pem_x509_certificate(pending.keys.certificate.encode()).not_valid_after_utc
    ):
        raise _expired(pending.expires, pending.role)
    with tls.dial(grpc.secure_channel, address, proxy, pending.keys) as channel:
        try:
            stub = EnrolmentServiceStub(channel)
            reply = stub.Enrol(application(folder), metadata=tls.METADATA, timeout=_DEADLINE)
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                raise RefusedError(f"This {pending.role} is not admitted. {tls.cause(error)}") from None
            raise KinscoreError(f"The request has not reached {address}: {tls.cause(error)}") from None
    if reply.credential:
        accept(folder, reply.credential)
    elif datetime.now(UTC) > pending.expires:
        raise _expired(pending.expires, pending.role)
    return bool(reply.credential)


def accept(folder: Path, signed_credential: bytes) -> None:
    """Install the authority's answer, however it came."""
    pending = files.read_json(folder / PENDING, _Pending)
    authority = p256(x509.load_pem_x509_certificate(pending.keys.authority.encode()).public_key())
    identity.install_signed(folder, pending.role, signed_credential, authority)
    (folder / PENDING).unlink(missing_ok=True)


def collect_renewal(folder: Path, operator: Identity, channel: grpc.Channel) -> None:
    """For an operator, which has no agent. A failure costs nothing, as its next program tries again."""
    with suppress(grpc.RpcError, KinscoreError, OSError):
        stub = EnrolmentServiceStub(channel)
        if signed := stub.Collect(CollectRequest(), metadata=tls.METADATA, timeout=_DEADLINE).credential:
            identity.install_signed(folder, "operator", signed, operator.trust.key)
