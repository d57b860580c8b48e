"""What really left each site, as its readers saw it. No ledger or audit log is trusted for this."""

import hashlib
import json
from collections import defaultdict

from kinscore_wire.letters import letter as letters
from kinscore_wire.v1.letters_pb2 import Reply


def watch(path):
    """In a party's process: note each noised release that it reads."""
    unseal = letters.unseal

    def reading(letter, key):
        content, address, step = unseal(letter, key), letter.address, None
        if address.kind == "noised moments":
            step, release = address.subject.split()[1], content
        elif address.kind == "reply" and (release := Reply.FromString(content).summary):
            step = "summary"
        if step:
            with path.open("a") as file:
                print(
                    json.dumps([address.sender, address.study, step, hashlib.sha256(release).hexdigest()]),
                    file=file,
                )
        return content

    letters.unseal = reading


def payments_owed(path, name):
    """A study costs one payment for each time that the noise of any one of its steps was drawn."""
    seen, draws = set(), defaultdict(lambda: defaultdict(int))
    for sender, study, step, digest in map(json.loads, path.read_text().splitlines()):
        if sender == name and digest not in seen:
            seen.add(digest)
            draws[study][step] += 1
    return sum(max(steps.values()) for steps in draws.values())
