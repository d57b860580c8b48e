"""Run a party of a secure protocol, which does no I/O, over whatever carries its messages."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from kinscore.arrays import Arrays, expect
from kinscore.smpc.party import Outcome, Party, Receive, Role, RunInline, Send
from kinscore_wire.codec import pack, unpack
from kinscore_wire.program.heap import return_freed_memory

_Packed = tuple[Role, str, bytes]
_HEAVY_BYTES = 32 << 20
"""A party that has sent this much leaves much freed memory behind."""


async def drive(
    party: Party[Outcome],
    send: Callable[[Role, str, bytes], Awaitable[None]],
    receive: Callable[[Role, str], Awaitable[bytes]],
) -> Outcome:
    """The party computes on a thread of its own, so that other tasks' streams keep moving.

    After `RunInline` it computes on the event loop, as a change of threads would cost more than a step.
    """
    outcome: list[Outcome] = []

    def step(arrived: Arrays | None) -> _Packed | Receive | RunInline | None:
        try:
            request = next(party) if arrived is None else party.send(arrived)
        except StopIteration as stop:
            outcome.append(stop.value)
            return None
        return (request.to, request.kind, pack(request.arrays)) if isinstance(request, Send) else request

    thread, loop = ThreadPoolExecutor(1, "party"), asyncio.get_running_loop()
    arrived: Arrays | None = None
    sent, inline = 0, False
    try:
        while request := step(arrived) if inline else await loop.run_in_executor(thread, step, arrived):
            arrived = {}
            if isinstance(request, Receive):
                arrays = unpack(await receive(request.sender, request.kind))
                arrived = expect(arrays, request.shapes, f'The message "{request.kind}"')
            elif isinstance(request, RunInline):
                inline = request.enabled
            else:
                sent += len(request[2])
                await send(*request)
    finally:
        if sent > _HEAVY_BYTES:
            thread.submit(party.close)
            thread.submit(return_freed_memory)
        thread.shutdown(wait=False)
    return outcome[0]
