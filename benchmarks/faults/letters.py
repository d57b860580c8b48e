"""Letters that are changed or replayed, study keys that are lost, and a site that stays away."""

import itertools
import shutil
from functools import partial

from benchmarks.faults.machines import Kill
from benchmarks.faults.trial import Kind
from kinscore_wire.letters.keys import STUDY_KEYS
from kinscore_wire.v1.letters_pb2 import Letter, Request
from tests import tampering
from tests.federation import until

_ENCLOSED = 16
"""About the letters between sites that the coordinator passes on in a study."""


def _enclosed(message):
    for field, value in message.ListFields():
        for each in value if field.is_repeated else [value]:
            if isinstance(each, Letter):
                yield each
            elif field.message_type:
                yield from _enclosed(each)


def _spoil_one(number, spoil, flag):
    count, seen = itertools.count(), []

    def change(request):
        for letter in () if request.HasField("deliver") else _enclosed(request):
            if letter.address.kind != "card":
                whole = Letter.FromString(letter.SerializeToString())
                if next(count) == number and spoil(letter, seen):
                    flag.touch()
                seen.append(whole)

    tampering.alter(Request, change)


def _flip(letter, _):
    letter.content = tampering.flip_a_bit(letter.content)
    return True


def _replay(letter, seen):
    """With one of another round, another step or another reader."""
    earlier = [each for each in seen if each.address.kind == letter.address.kind] or seen
    # Another site's moments of the same round are as good to the hub as any.
    others = [
        each
        for each in earlier
        if each.address.subject != letter.address.subject or each.address.reader != letter.address.reader
    ]
    if others:
        letter.CopyFrom(others[-1])
    return bool(others)


class Changed(Kind):
    """The coordinator passes on one letter with a changed bit. Its reader must refuse it."""

    at_coordinator, spoil = True, staticmethod(_flip)

    def plant(self):
        self.spoilt = self.fed.folder / "spoilt"
        return partial(_spoil_one, self.fault.step % _ENCLOSED, self.spoil, self.spoilt)

    def is_due(self):
        return self.spoilt.exists()

    def strike(self):
        pass

    def check(self, status):
        super().check(status)
        assert any(self.fed.audit(name, "refused") for name in "abc"), "nobody refused the letter"


class Replayed(Changed):
    spoil = staticmethod(_replay)


class LostKey(Kill):
    def while_down(self):
        shutil.rmtree(self.folder / STUDY_KEYS, ignore_errors=True)


class LostCoordinatorKey(LostKey):
    at_coordinator = True


class SilentSite(Kill):
    """It stays away until the others, with a new hub if need be, have scored their pair."""

    config = {"patience_seconds": 2}  # noqa: RUF012

    def strike(self):
        self.fed.kill(self.party)
        status = until(lambda: (status := self.fed.client.status(self.trial.study)).pairs_done and status)
        self.trial.restart(self.party)
        # One that had never answered was given up, and is asked again.
        if any(member.state == "absent" for member in status.members):
            until(lambda: self.party in self.fed.online())
            self.fed.client.resume(self.trial.study)
