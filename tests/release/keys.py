"""The recorded federations' keys. They come from a public seed, so none is committed and none is secret."""

import hashlib
import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

_LEFT_OUT = "THE KEY OF EVERY INVITATION"


def key_of(name):
    digest = hashlib.sha256(f"kinscore recorded federation {name}".encode()).digest()
    return ec.derive_private_key(int.from_bytes(digest[:31]), ec.SECP256R1())


def _pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def write_key(path):
    """The name of the key's folder, which is the party's, decides the key."""
    key = key_of(path.parent.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(_pem(key))
    return key


def _in_invitation():
    """As JSON within JSON."""
    return json.dumps(json.dumps(_pem(key_of("invitation")).decode())[1:-1])[1:-1]


def strip_key(invitation):
    invitation.write_text(invitation.read_text().replace(_in_invitation(), _LEFT_OUT))


def restore_key(invitation):
    invitation.write_text(invitation.read_text().replace(_LEFT_OUT, _in_invitation()))
