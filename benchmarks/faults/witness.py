"""What really left each site, as its readers saw it. No ledger or audit log is trusted for this."""

import hashlib
import json
from collections import defaultdict

from kinscore_coordinator.calls import exchange as coordinator
from kinscore_site.study import exchange as site


def watch(path):
    """In a party's process: note each noised release that it reads."""
    at_site, at_coordinator = site.Exchange.receive, coordinator.Exchange.receive

    def note(sender, study, step, payload):
        with path.open("a") as file:
            file.write(json.dumps([sender, study, step, hashlib.sha256(payload).hexdigest()]) + "\n")

    async def from_peer(self, kind, **options):
        payload = await at_site(self, kind, **options)
        if kind == "noised moments":
            note(self._task.peer, self._task.study, self._task.moments.round, payload)
        return payload

    async def from_site(self, sender, kind):
        payload = await at_coordinator(self, sender, kind)
        if kind == "summary":
            note(sender, self._outflow._details["study"], kind, payload)
        return payload

    site.Exchange.receive, coordinator.Exchange.receive = from_peer, from_site


def payments_owed(path, name):
    """A study costs one payment for each time that the noise of any one of its steps was drawn."""
    seen, draws = set(), defaultdict(lambda: defaultdict(int))
    for sender, study, step, digest in map(json.loads, path.read_text().splitlines()):
        if sender == name and digest not in seen:
            seen.add(digest)
            draws[study][step] += 1
    return sum(max(steps.values()) for steps in draws.values())
