import pytest

from kinscore.errors import ProtocolError
from kinscore_wire.link.sealing import Handshake, open_columns, seal_columns


@pytest.fixture
def a(member):
    return member("a")


@pytest.fixture
def b(member):
    return member("b")


def link(a, b, context=b"study 1"):
    ours, theirs = (
        Handshake(a.holder, a.key, b.holder.name, context),
        Handshake(b.holder, b.key, a.holder.name, context),
    )
    return ours.finish(b.holder, theirs.offer), theirs.finish(a.holder, ours.offer)


def test_only_the_peer_reads_a_message(a, b):
    ours, theirs = link(a, b)
    sealed = ours.seal("rows", b"a secret of some length")
    assert b"secret" not in sealed
    assert theirs.open("rows", sealed) == b"a secret of some length"


@pytest.mark.parametrize("fault", ["changed", "replayed", "reordered", "reflected", "relabelled", "rerouted"])
def test_a_message_that_was_meddled_with_does_not_open(a, b, fault):
    ours, theirs = link(a, b)
    first, second = ours.seal("rows", b"1"), ours.seal("rows", b"2")
    if fault == "replayed":
        theirs.open("rows", first)
    receiver, kind, sealed = {
        "changed": (theirs, "rows", bytes([first[0] ^ 1]) + first[1:]),
        "replayed": (theirs, "rows", first),
        "reordered": (theirs, "rows", second),
        "reflected": (ours, "rows", first),
        "relabelled": (theirs, "frame", first),
        "rerouted": (link(a, b)[1], "rows", first),
    }[fault]
    with pytest.raises(ProtocolError, match="did not open"):
        receiver.open(kind, sealed)


@pytest.mark.parametrize("fault", ["other terms", "other peer", "swapped key"])
def test_an_offer_holds_only_for_its_own_link(a, b, fault):
    context, peer = b"blind" if fault == "other terms" else b"masked", "c" if fault == "other peer" else "a"
    offer = Handshake(b.holder, b.key, peer, context).offer
    if fault == "swapped key":
        offer.ephemeral_key = Handshake(b.holder, b.key, peer, context).offer.ephemeral_key
    with pytest.raises(ProtocolError, match="offer of b"):
        Handshake(a.holder, a.key, "b", b"masked").finish(b.holder, offer)


def test_a_column_view_opens_only_for_its_operator_and_pair(member):
    operator, other = member("op", "operator"), member("other", "operator")
    sealed = seal_columns(operator.holder, "s", "a", "b", b"age")
    assert open_columns(operator.key, "s", "a", "b", sealed) == b"age"
    assert open_columns(other.key, "s", "a", "b", sealed) is None
    assert open_columns(operator.key, "s", "a", "c", sealed) is None
