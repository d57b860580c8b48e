"""Faults to plant in one party's process, through `Federation.start(tamper=...)`."""

import itertools
import os
import pickle
import resource
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np

from kinscore_coordinator.storage.store import Store
from kinscore_site.spending.ledger import Ledger
from kinscore_site.study.answering import Answer
from kinscore_wire.codec import pack, unpack
from kinscore_wire.letters import letter as letters
from kinscore_wire.link.channel import Channel
from kinscore_wire.v1.letters_pb2 import Reply, Request


def together(*faults):
    for fault in faults:
        fault()


def on_writing(change):
    """Pass each letter that this party writes through `change(kind, content)`, before its seal."""
    write = letters.write

    def writing(sender, key, kind, content, **address):
        return write(sender, key, kind, change(kind, content), **address)

    letters.write = writing


def note(path, *entry):
    with Path(path).open("ab") as file:
        pickle.dump(entry, file)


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


def at_step_named(step, action):
    """Run `action` once, when this site has made its reply to such a step and has not logged or sent it."""
    log, done = Answer.log, []

    def logging(self, site):
        if self.step == step and not done:
            done.append(True)
            action()
        log(self, site)

    Answer.log = logging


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


def alter(message, change, step=None, times=None):
    """Pass this party's requests or replies through `change`, which edits one in place.

    `step` picks requests, or names a field that a reply must have.
    """
    kind, count = message.__name__.lower(), itertools.count()

    def altered(written, content):
        if written != kind:
            return content
        parsed = message.FromString(content)
        is_picked = step is None or step in (field.name for field, _ in parsed.ListFields())
        if is_picked and (times is None or next(count) < times):
            change(parsed)
        return parsed.SerializeToString()

    on_writing(altered)


def alter_request(step, change, times=None):
    alter(Request, change, step, times)


def alter_reply(field, change):
    alter(Reply, partial(_in_field, field, change), field)


def _in_field(field, change, reply):
    setattr(reply, field, change(getattr(reply, field)))


def flip_a_bit(payload):
    return payload[:-1] + bytes([payload[-1] ^ 1])


def drop_a_row(payload):
    return pack({name: array[:-1] for name, array in unpack(payload).items()})


def with_nan(payload):
    return pack({name: x * np.nan if x.dtype.kind == "f" else x for name, x in unpack(payload).items()})
