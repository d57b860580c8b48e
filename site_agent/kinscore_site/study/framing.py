"""The frame, by letters: each site writes a round's moments to the hub, which pools them and writes back."""

import hashlib

from kinscore.errors import KinscoreError, ProtocolError, RefusedError
from kinscore.study import disclosures
from kinscore.study.steps import FRAME_ROUNDS, pool_round
from kinscore_site.study.correspondence import Correspondence, blaming
from kinscore_site.study.releases import Releases
from kinscore_wire.codec import pack
from kinscore_wire.link.channel import MAX_MESSAGE
from kinscore_wire.v1.letters_pb2 import Reply, Request


class LostFrameError(KinscoreError):
    """As after a restore. Another site can hand it over."""


def take_frame(releases: Releases, post: Correspondence, request: Request) -> None:
    """See that the site holds the frame on which the request builds."""
    rounds, digest = request.frame_rounds, request.frame_digest
    if request.HasField("frame"):
        content = post.read(request.frame, "frame", _step(rounds, digest))
        with blaming(request.frame):
            if hashlib.sha256(content).hexdigest() != digest:
                raise ProtocolError("The frame is not the one that the study uses.")
            releases.keep_frame(rounds, content)
    elif rounds:
        try:
            releases.frame_content(rounds, digest)
        except RefusedError as error:
            raise LostFrameError(str(error)) from None


def release(releases: Releases, post: Correspondence, request: Request) -> Reply:
    hub, step = post.reader(request.hub), _round(request)
    content = releases.moments(request.frame_rounds, request.frame_digest)
    return Reply(letters=[post.write("noised moments", step, content, hub, disclosures.ROUND)])


def pool(releases: Releases, post: Correspondence, request: Request) -> Reply:
    round_, digest, step, me = request.frame_rounds, request.frame_digest, _round(request), post.site.name
    taken = {}
    for letter in request.pool.moments:
        content = post.read(letter, "noised moments", step)
        with blaming(letter):
            taken[letter.address.sender] = releases.read_round(content, round_)
    readers = [post.reader(card) for card in request.pool.cards]
    taken[me] = releases.read_round(releases.moments(round_, digest), round_)
    moments, before = [taken[name] for name in sorted(taken)], releases.frame_before(round_, digest)
    frame = pack(pool_round(releases.layout, before, round_, moments, post.terms.settings).to_arrays())
    pooled = releases.keep_frame(round_ + 1, frame)
    post.tell(disclosures.FRAME_DIGEST, pooled.encode())
    # Those for whom one message has no room ask for it later.
    room, step = MAX_MESSAGE // 4 // len(frame), _step(round_ + 1, pooled)
    letters = [post.write("frame", step, frame, reader, disclosures.FRAME) for reader in readers[:room]]
    return Reply(frame_digest=pooled, pooled=taken, letters=letters)


def hand_over(releases: Releases, post: Correspondence, request: Request) -> Reply:
    held, reader = (request.frame_rounds, request.frame_digest), post.reader(request.hand_over.card)
    letter = post.write("frame", _step(*held), releases.frame_content(*held), reader, disclosures.FRAME)
    return Reply(letters=[letter])


def _round(request: Request) -> str:
    if request.frame_rounds >= FRAME_ROUNDS:
        raise RefusedError("The frame has no such round.")
    return _step(request.frame_rounds, request.frame_digest)


def _step(rounds: int, digest: str) -> str:
    return f"{rounds} {digest}"
