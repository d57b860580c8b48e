"""Drive parties in one process, under the rules of `party`. For tests, studies and benchmarks."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinscore.arrays import Arrays, expect
from kinscore.errors import ProtocolError
from kinscore.smpc.party import MAX_IN_FLIGHT, Party, Receive, Role, RunInline, Send


@dataclass(frozen=True)
class Message:
    sender: Role
    receiver: Role
    kind: str
    arrays: Arrays
    hops: int
    """The longest chain of network hops that ends with this message's arrival."""

    @property
    def sealed(self) -> bool:
        """Whether it passes between the sites, which takes two hops."""
        return Role.COORDINATOR not in (self.sender, self.receiver)

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


def run(
    parties: Mapping[Role, Party[Any]], observe: Callable[[Message], None] | None = None
) -> dict[Role, Any]:
    """Return each party's outcome. `observe` is shown every message as it is received."""
    links: defaultdict[tuple[Role, Role], deque[Message]] = defaultdict(deque)
    hops = dict.fromkeys(parties, 0)
    waiting: dict[Role, Send | Receive] = {}
    outcomes: dict[Role, Any] = {}

    def resume(role: Role, arrays: Arrays | None) -> None:
        try:
            request = next(parties[role]) if arrays is None else parties[role].send(arrays)
            while isinstance(request, RunInline):
                request = parties[role].send({})
            waiting[role] = request
        except StopIteration as stop:
            waiting.pop(role, None)
            outcomes[role] = stop.value

    def step(role: Role) -> bool:
        request = waiting[role]
        if isinstance(request, Send):
            link = links[role, request.to]
            if len(link) >= MAX_IN_FLIGHT:
                return False
            arrival = hops[role] + (1 if Role.COORDINATOR in (role, request.to) else 2)
            link.append(Message(role, request.to, request.kind, _frozen(request.arrays), arrival))
            resume(role, {})
            return True
        if not links[request.sender, role]:
            return False
        message = links[request.sender, role].popleft()
        if message.kind != request.kind:
            raise ProtocolError(f'Party {role.value} waited for "{request.kind}", but got "{message.kind}".')
        hops[role] = max(hops[role], message.hops)
        if observe is not None:
            observe(message)
        resume(role, expect(message.arrays, request.shapes, request.kind))
        return True

    for role in parties:
        resume(role, None)
    while waiting:
        if not sum(step(role) for role in list(waiting)):
            stuck = ", ".join(f'{role.value} at "{request.kind}"' for role, request in waiting.items())
            raise ProtocolError(f"The parties wait for each other: {stuck}.")
    for link in links.values():
        if link:
            raise ProtocolError(f'Party {link[0].receiver.value} never took "{link[0].kind}".')
    return outcomes


def _frozen(arrays: Arrays) -> Arrays:
    copies = {name: np.array(array, order="C") for name, array in arrays.items()}
    for copy in copies.values():
        copy.flags.writeable = False
    return copies
