import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.smpc.party import MAX_IN_FLIGHT, Receive, Role, Send
from tests import in_process


def talker(peer, sends, receives, kind="note", length=1):
    for _ in range(sends):
        yield Send(peer, kind, {"x": np.zeros(length)})
    for _ in range(receives):
        yield Receive(peer, "note", {"x": (np.float64, (1,))})
    return "done"


def test_parties_may_run_ahead_only_as_far_as_the_driver_promises():
    def both_send(count):
        return in_process.run({Role.A: talker(Role.B, count, count), Role.B: talker(Role.A, count, count)})

    assert both_send(MAX_IN_FLIGHT) == {Role.A: "done", Role.B: "done"}
    with pytest.raises(ProtocolError, match="wait for each other"):
        both_send(MAX_IN_FLIGHT + 1)


@pytest.mark.parametrize(
    ("sender", "cause"),
    [
        ({"sends": 1, "kind": "other"}, "waited for"),
        ({"sends": 1, "length": 2}, "shape"),
        ({"sends": 2}, "never"),
    ],
)
def test_a_message_out_of_place_is_an_error(sender, cause):
    with pytest.raises(ProtocolError, match=cause):
        in_process.run({Role.A: talker(Role.B, receives=0, **sender), Role.B: talker(Role.A, 0, 1)})
