import asyncio
import threading

import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.smpc.party import Receive, Role, RunInline, Send
from kinscore_wire.link.driver import drive


def echoed(party):
    """Drive a party whose every message comes back to it."""
    line = []

    async def send(to, kind, payload):
        line.append(payload)

    async def receive(sender, kind):
        return line.pop(0)

    return asyncio.run(drive(party, send, receive))


def round_trip(length=2):
    yield Send(Role.A, "note", {"x": np.arange(2.0)})
    message = yield Receive(Role.A, "note", {"x": (np.float64, (length,))})
    return message["x"].tolist(), threading.current_thread() is threading.main_thread()


def test_a_party_computes_on_the_event_loop_only_while_it_asks_to():
    def party():
        seen = [(yield from round_trip())]
        for inline in (True, False):
            yield RunInline(inline)
            seen.append((yield from round_trip()))
        return seen

    assert echoed(party()) == [([0, 1], False), ([0, 1], True), ([0, 1], False)]


@pytest.mark.parametrize("inline", [False, True])
def test_a_message_of_another_shape_never_reaches_the_party(inline):
    def party():
        yield RunInline(inline)
        yield from round_trip(length=3)

    with pytest.raises(ProtocolError, match="shape"):
        echoed(party())
