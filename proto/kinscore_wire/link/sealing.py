"""End-to-end sealing, so that the coordinator relays what it cannot read.

Two sites each sign a fresh X25519 key, with their names and the link's context. HKDF gives a key for each
direction, and AES-GCM seals each message under its sequence number and kind. A message that was changed,
replayed, reordered or taken from another link does not open.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from kinscore.errors import ProtocolError
from kinscore_wire.pki.certificates import Holder, PrivateKey, is_signed, sign, transcript
from kinscore_wire.v1.site_pb2 import LinkOffer

_FOR_OPERATOR = hpke.Suite(hpke.KEM.P256, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class Link:
    """One site's end of a sealed link."""

    def __init__(self, send_key: bytes, receive_key: bytes) -> None:
        self._sealer, self._opener = AESGCM(send_key), AESGCM(receive_key)
        self._sent = self._received = 0

    def seal(self, kind: str, content: bytes) -> bytes:
        self._sent += 1
        return self._sealer.encrypt(self._sent.to_bytes(12, "big"), content, kind.encode())

    def open(self, kind: str, sealed: bytes) -> bytes:
        self._received += 1
        try:
            return self._opener.decrypt(self._received.to_bytes(12, "big"), sealed, kind.encode())
        except InvalidTag:
            raise ProtocolError(
                "A sealed message did not open: it was changed, replayed or meant for another pair."
            ) from None


class Handshake:
    """`context` is all that the two sites must agree on: study, step, settings and frame."""

    def __init__(self, me: Holder, key: PrivateKey, peer_name: str, context: bytes) -> None:
        self._name, self._context = me.name, context
        self._secret = X25519PrivateKey.generate()
        public = self._secret.public_key().public_bytes_raw()
        signature = sign(key, self._claim(me.name, peer_name, public))
        self.offer = LinkOffer(certificate=me.der, ephemeral_key=public, signature=signature)

    def finish(self, peer: Holder, offer: LinkOffer) -> Link:
        """`peer` is the holder of the offer's certificate, which the caller has checked."""
        theirs = self._claim(peer.name, self._name, offer.ephemeral_key)
        if not is_signed(peer.key, offer.signature, theirs):
            raise ProtocolError(
                f"The offer of {peer.name} was changed, or made for another task or other terms."
            )
        try:
            shared = self._secret.exchange(X25519PublicKey.from_public_bytes(offer.ephemeral_key))
        except ValueError:
            raise ProtocolError(f"The offer of {peer.name} holds no usable key.") from None
        ours = self._claim(self._name, peer.name, self.offer.ephemeral_key)

        def derive(sender: bytes, receiver: bytes) -> bytes:
            return HKDF(hashes.SHA256(), 32, None, transcript("kinscore link key", sender, receiver)).derive(
                shared
            )

        return Link(derive(ours, theirs), derive(theirs, ours))

    def _claim(self, sender: str, receiver: str, ephemeral_key: bytes) -> bytes:
        return transcript("kinscore link offer", self._context, sender, receiver, ephemeral_key)


def seal_columns(operator: Holder, study: str, a: str, b: str, content: bytes) -> bytes:
    """Seal a pair's column view with HPKE (RFC 9180), as the operator need not be online."""
    return _FOR_OPERATOR.encrypt(content, operator.key, transcript("kinscore columns", study, a, b))


def open_columns(key: PrivateKey, study: str, a: str, b: str, sealed: bytes) -> bytes | None:
    """None if it was sealed for another operator, or changed."""
    try:
        return _FOR_OPERATOR.decrypt(sealed, key, transcript("kinscore columns", study, a, b))
    except (InvalidTag, ValueError):
        return None
