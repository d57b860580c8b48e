"""Faults to plant in one party's process, through `Federation.start(tamper=...)`."""

import itertools
import os
import pickle
import resource
import signal
import time
from pathlib import Path

import numpy as np

from kinscore_coordinator.storage.store import Store
from kinscore_site.spending.ledger import Ledger
from kinscore_wire.codec import pack, unpack
from kinscore_wire.link.channel import Channel, Message


def together(*faults):
    for fault in faults:
        fault()


def record(path):
    """Append each message that this party receives to a file."""
    receive = Channel.receive

    async def recording(self, **options):
        message = await receive(self, **options)
        with Path(path).open("ab") as file:
            pickle.dump((message.header.SerializeToString(), message.payload), file)
        return message

    Channel.receive = recording


def loaded(path):
    """Each value that was pickled onto the end of a file."""
    with Path(path).open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def at_step(number, action):
    """Run `action` at this party's n-th step. One comes before and one after each message and write."""
    steps = itertools.count()

    def step():
        if next(steps) == number:
            action()

    def around_async(method):
        async def wrapper(*arguments, **options):
            step()
            value = await method(*arguments, **options)
            step()
            return value

        return wrapper

    def around(method):
        def wrapper(*arguments, **options):
            step()
            value = method(*arguments, **options)
            step()
            return value

        return wrapper

    Channel.send, Channel.receive = around_async(Channel.send), around_async(Channel.receive)
    Store.save, Ledger.pay = around_async(Store.save), around(Ledger.pay)


def at_message(kind, action):
    """Run `action` just before this party first sends a message of this kind."""
    done = []

    def before(message):
        if kind in (message.header.plain, message.header.sealed) and not done:
            done.append(True)
            action()
        return message

    on_sending(before)


def on_sending(change):
    """Pass each message through `change` before its batch is sent."""
    send = Channel.send

    async def sending(self, *messages):
        await send(self, *map(change, messages))

    Channel.send = sending


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def hold(flag):
    """Make the file `flag`, and stand still until the test removes it."""
    flag.touch()
    while flag.exists():
        time.sleep(0.01)


def fill_disk():
    """The kernel now refuses every write to a file, until `free_disk`."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))


def is_disk_full(process):
    return resource.prlimit(process.pid, resource.RLIMIT_FSIZE)[0] == 0


def free_disk(process):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def alter(kind, change, times=None):
    """Pass the payloads of this kind through `change` as they are sent: always, or the first few times."""
    count = itertools.count()

    def altered(message):
        if kind in (message.header.plain, message.header.sealed) and (times is None or next(count) < times):
            return Message(message.header, change(message.payload))
        return message

    on_sending(altered)


def alter_task(change):
    """As the coordinator, pass each task through `change` as it is sent."""

    def altered(message):
        if message.body == "task":
            change(message.header.task)
        return message

    on_sending(altered)


def flip_a_bit(payload):
    return payload[:-1] + bytes([payload[-1] ^ 1])


def the_first_again(payload, seen=[]):  # noqa: B006
    seen.append(payload)
    return seen[0]


def drop_a_row(payload):
    return pack({name: array[:-1] for name, array in unpack(payload).items()})


def with_nan(payload):
    return pack({name: x * np.nan if x.dtype.kind == "f" else x for name, x in unpack(payload).items()})
