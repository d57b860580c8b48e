"""The authority's calls to the coordinator. Its signing key stays at home: it dials with a temporary one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice

import grpc

from kinscore.errors import InputError, KinscoreError
from kinscore.limits import MAX_SITES
from kinscore_wire.joining.admitting import Decision
from kinscore_wire.link import tls
from kinscore_wire.pki.authority import Authority
from kinscore_wire.v1.enrolment_pb2 import Answer, Application, FetchRequest, Publication
from kinscore_wire.v1.enrolment_pb2_grpc import EnrolmentServiceStub

_DEADLINE = 60.0
_MOST_FETCHED = 16 * MAX_SITES


def fetch(authority: Authority) -> tuple[list[Application], list[bytes]]:
    """The waiting requests, and the certificates with which members have called."""
    applications, certificates = [], []
    with _dial(authority, "Nothing has changed.") as stub:
        stream = stub.Fetch(FetchRequest(), metadata=tls.METADATA, timeout=_DEADLINE)
        for item in islice(stream, _MOST_FETCHED):
            if item.HasField("application"):
                applications.append(item.application)
            elif item.HasField("certificate"):
                certificates.append(item.certificate)
            else:
                authority.check_current(item.roster)
    return applications, certificates


def publish(authority: Authority, decisions: Sequence[Decision] = ()) -> int:
    """Hand over all that is current, so that one call makes up for any that failed. Returns the serial."""
    with authority.register() as register:
        publications = [
            Publication(roster=authority.roster_path.read_bytes()),
            *([Publication(schema=register.signed_schema.encode())] if register.signed_schema else []),
            *(Publication(credential=credential) for credential in authority.signed_credentials()),
            *(Publication(answer=Answer(application=d.application, refusal=d.refusal)) for d in decisions),
        ]
    way_out = f"Run `kinscore federation {'admit' if decisions else 'publish'}` when the coordinator answers."
    with _dial(authority, f"The change is saved here, but is not in force. {way_out}") as stub:
        held = stub.Publish(iter(publications), metadata=tls.METADATA, timeout=_DEADLINE).roster
    return authority.check_current(held).serial


@contextmanager
def _dial(authority: Authority, outcome: str) -> Iterator[EnrolmentServiceStub]:
    with authority.register() as register:
        address, proxy = register.coordinator, register.proxy
    if address is None:
        raise InputError("Give --coordinator, the address at which the members reach it.")
    _, keys = authority.temporary_keys(authority.roster.federation, "authority", timedelta(hours=1))
    with tls.dial(grpc.secure_channel, address, proxy, keys) as channel:
        try:
            yield EnrolmentServiceStub(channel)
        except grpc.RpcError as error:
            raise KinscoreError(f"{outcome} The call to {address} failed: {tls.cause(error)}") from None
