"""Every letter that each party opens in a masked study, held against the table of what leaves a site."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest
from scipy import stats

from kinscore.errors import ProtocolError
from kinscore.result import Result
from kinscore.smpc import reference
from kinscore.study import disclosures
from kinscore_wire.codec import unpack
from kinscore_wire.letters import letter as letters
from kinscore_wire.v1.letters_pb2 import Reply, Request
from tests import tampering
from tests.federation import COORDINATOR, Federation

DECLARED = disclosures.leaving(["masked"], ["stand-in"])
_IN_A_PROFILE = disclosures.COLUMN_MOMENTS.messages
SEALED = {
    "profile" if kind in _IN_A_PROFILE else kind for e in DECLARED if e.sealed for kind in e.messages
} - {"column view"}
FOR_THE_HUB = {kind for entry in DECLARED if entry.readers == ("hub",) for kind in entry.messages}
FIELDS = {name for entry in DECLARED for name in entry.fields} | {"letters"}


def _record_opened(path):
    unseal = letters.unseal

    def recording(letter, key):
        content = unseal(letter, key)
        tampering.note(path, letter.address.kind, content)
        return content

    letters.unseal = recording


class _NoSeal:
    encrypt = decrypt = staticmethod(lambda content, *_: content)


def _remove_seals():
    letters._SUITE = _NoSeal


def _remove_masks():
    reference._mask = lambda seed, *shape: np.zeros(shape, np.uint32)


def _looks_random(array):
    return (
        stats.chisquare(np.bincount(np.frombuffer(array.tobytes(), np.uint8) >> 4, minlength=16)).pvalue
        > 1e-9
    )


def _is_readable(payload):
    try:
        unpack(payload)
    except ProtocolError:
        return False
    return True


def check_views(folder, sabotage=()):
    """Run a study of three sites, and raise AssertionError if any party saw more than it may."""
    with Federation(folder, policy={"show_columns": True}) as fed:
        tamper = {
            name: partial(tampering.together, *sabotage, partial(_record_opened, folder / f"{name}.opened"))
            for name in fed.folders
        }
        assert fed.start(tamper=tamper).run().state == "done"
    opened = {name: defaultdict(list) for name in fed.folders}
    for name, seen in opened.items():
        for kind, content in tampering.loaded(folder / f"{name}.opened"):
            seen[kind].append(content)

    assert set(opened[COORDINATOR]) == {"reply"}
    relayed = set()
    for content in opened[COORDINATOR]["reply"]:
        reply = Reply.FromString(content)
        assert {field.name for field, _ in reply.ListFields()} <= FIELDS
        for letter in reply.letters:
            relayed.add(letter.address.kind)
            assert not _is_readable(letter.content), f"a seal is missing from {letter.address.kind}"
        assert not any(column in content for column in (b"pulse", b"north"))
        for share in filter(None, (reply.site_share, reply.hub_share)):
            assert _looks_random(unpack(share)["share"])
    assert relayed == SEALED | {"card"}

    for name in "abc":
        assert set(opened[name]) - {"request"} == SEALED - ({"frame"} if name == "a" else FOR_THE_HUB)
        for request in map(Request.FromString, opened[name]["request"]):
            if request.deliver.result:
                assert all(
                    name in (p.a, p.b) for p in Result.model_validate_json(request.deliver.result).pairs
                )
    assert all(_looks_random(unpack(rows)["rows"]) for rows in opened["a"]["masked rows"]), (
        "a mask is missing"
    )


def test_each_party_receives_what_the_threat_model_says_and_no_more(tmp_path):
    check_views(tmp_path)


@pytest.mark.parametrize(("sabotage", "finding"), [(_remove_seals, "a seal"), (_remove_masks, "a mask")])
def test_the_check_fails_without_seals_or_masks(tmp_path, sabotage, finding):
    with pytest.raises(AssertionError, match=f"{finding} is missing"):
        check_views(tmp_path, [sabotage])
