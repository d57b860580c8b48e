"""Writing a letter, and checking and opening one.

The sender signs the address and the sealed content with its long-term key. HPKE (RFC 9180) seals the content
under the address. So a letter that was changed, or moved to another study, step or reader, fails its
signature, and one that another member signed anew as its own does not open.
"""

import hashlib
from typing import Literal, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from google.protobuf.message import DecodeError, Message

from kinscore.errors import ProtocolError
from kinscore_wire.pki.certificates import (
    Holder,
    PrivateKey,
    PublicKey,
    fingerprint,
    is_signed,
    sign,
    transcript,
)
from kinscore_wire.pki.trust import Trust
from kinscore_wire.v1.letters_pb2 import Address, Letter

Kind = Literal[
    "request", "reply", "folder",  # between a site and the coordinator
    "card", "group key", "masked basis", "noised moments", "frame", "masked rows", "profile",  # between sites
]  # fmt: skip
MAX_LETTER = 1 << 30
"""In bytes. A folder is one letter too."""
DECLINED = "The site's administrator declined the study."
_SUITE = hpke.Suite(hpke.KEM.P256, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_Message = TypeVar("_Message", bound=Message)


def write(
    sender: Holder,
    key: PrivateKey,
    kind: Kind,
    content: bytes,
    *,
    study: str,
    subject: str,
    reader: str,
    seal_to: PublicKey | None,
) -> Letter:
    address = Address(study=study, kind=kind, subject=subject, sender=sender.name, reader=reader)
    if seal_to:
        address.key = fingerprint(seal_to)
        content = _SUITE.encrypt(content, seal_to, _digest(address))
    signature = sign(key, _claim(address, content))
    return Letter(address=address, certificate=sender.der, content=content, signature=signature)


def sender_of(letter: Letter, trust: Trust) -> Holder:
    """Who signed it. The caller decides whether that member may write such a letter."""
    holder = trust.identify(letter.certificate)
    if holder.name != letter.address.sender or not is_signed(
        holder.key, letter.signature, _claim(letter.address, letter.content)
    ):
        raise ProtocolError(f"A letter of {holder.name} was changed on its way, or forged.")
    return holder


def check_address(letter: Letter, kind: Kind, **due: str) -> None:
    for name, value in {"kind": kind, **due}.items():
        if getattr(letter.address, name) != value:
            raise ProtocolError(f'A letter came for another {_FIELDS[name]} where "{kind}" was due.')


_FIELDS = {
    "study": "study",
    "kind": "purpose",
    "subject": "step or other terms",
    "sender": "sender",
    "reader": "reader",
    "key": "key",
}


def unseal(letter: Letter, key: PrivateKey) -> bytes:
    try:
        return _SUITE.decrypt(letter.content, key, _digest(letter.address))
    except (InvalidTag, ValueError):
        raise ProtocolError("A letter did not open: it was changed, or sealed for another reader.") from None


def parse(kind: type[_Message], content: bytes) -> _Message:
    try:
        return kind.FromString(content)
    except DecodeError:
        raise ProtocolError("A letter is malformed.") from None


def _digest(address: Address) -> bytes:
    fields = address.study, address.kind, address.subject, address.sender, address.reader, address.key
    return hashlib.sha256(transcript("kinscore address", *fields)).digest()


def _claim(address: Address, content: bytes) -> bytes:
    return transcript("kinscore letter", _digest(address), hashlib.sha256(content).digest())
