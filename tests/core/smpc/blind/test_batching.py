import numpy as np

from kinscore.smpc.blind.batching import SwapBatcher, in_parallel
from kinscore.smpc.party import Role
from tests import in_process


def test_subprotocols_share_their_messages_and_each_gets_its_own_pieces():
    def subprotocol(batcher, mark, size, swaps):
        heard = []
        for turn in range(swaps):
            heard += (yield from batcher.swap("note", np.full(size, mark + turn, np.uint8))).tolist()
        return heard

    def party(other, mark):
        batcher = SwapBatcher(other)
        return in_parallel(
            [
                subprotocol(batcher, mark, 2, 3),
                subprotocol(batcher, mark + 10, 1, 1),
                subprotocol(batcher, mark + 20, 1, 2),
            ]
        )

    messages = []
    heard = in_process.run({Role.A: party(Role.B, 0), Role.B: party(Role.A, 100)}, messages.append)
    assert heard[Role.B] == [[0, 0, 1, 1, 2, 2], [10], [20, 21]]
    assert heard[Role.A] == [[100, 100, 101, 101, 102, 102], [110], [120, 121]]
    assert [message.size for message in messages if message.sender is Role.A] == [4, 3, 2]
