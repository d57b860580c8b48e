"""Every message that each party receives in a masked study, held against the table of what leaves a site."""

import pickle
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from kinscore.errors import ProtocolError
from kinscore.result import Result
from kinscore.smpc import masked
from kinscore.study import disclosures
from kinscore_wire.codec import unpack
from kinscore_wire.link import sealing
from kinscore_wire.v1.site_pb2 import Header
from tests import tampering
from tests.federation import COORDINATOR, Federation

DECLARED = disclosures.leaving(["masked"], ["stand-in"])
_IN_HEADERS = {"data date", "spending mark", "column view"}
SEALED, PLAIN = (
    {kind for entry in DECLARED if entry.sealed == sealed for kind in entry.messages} - _IN_HEADERS
    for sealed in (True, False)
)
MAY_READ = {COORDINATOR: PLAIN, "site": {"mask seed"}}
FIELDS = {name for entry in DECLARED for name in entry.fields}


def _record_opened(path):
    opening = sealing.Link.open

    def recording(self, kind, sealed):
        content = opening(self, kind, sealed)
        with path.open("ab") as file:
            pickle.dump((kind, content), file)
        return content

    sealing.Link.open = recording


def _remove_seals():
    sealing.Link.seal = sealing.Link.open = lambda self, kind, content: content


def _remove_masks():
    masked.Stream = lambda seed: SimpleNamespace(draw=np.zeros)


def _looks_random(content):
    return stats.chisquare(np.bincount(np.frombuffer(content, np.uint8), minlength=256)).pvalue > 1e-9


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
            name: partial(
                tampering.together,
                *sabotage,
                partial(tampering.record, folder / f"{name}.view"),
                partial(_record_opened, folder / f"{name}.opened"),
            )
            for name in fed.folders
        }
        assert fed.start(tamper=tamper).run().state == "done"
    assert not (folder / f"{COORDINATOR}.opened").exists()
    for name in fed.folders:
        plain, sealed = defaultdict(list), set()
        for encoded, payload in tampering.loaded(folder / f"{name}.view"):
            header = Header.FromString(encoded)
            assert {field.name for field, _ in header.done.ListFields()} <= FIELDS
            if header.sealed:
                sealed.add(header.sealed)
                assert not _is_readable(payload), f"a seal is missing from {header.sealed}"
            elif header.plain:
                plain[header.plain].append(unpack(payload))
            elif payload:
                assert all(name in (pair.a, pair.b) for pair in Result.model_validate_json(payload).pairs)
            assert name != COORDINATOR or not any(
                column in encoded + payload for column in (b"pulse", b"north")
            )
        assert set(plain) == MAY_READ[COORDINATOR if name == COORDINATOR else "site"]
        assert sealed == SEALED if name == COORDINATOR else sealed <= SEALED
        for share in plain["cosine share"]:
            assert all(_looks_random(array.tobytes()) for array in share.values()), "a mask is missing"
        for seeds in plain["mask seed"]:
            assert sum(array.nbytes for array in seeds.values()) <= 64
    for name in "abc":
        opened = list(tampering.loaded(folder / f"{name}.opened"))
        assert {kind for kind, _ in opened} <= SEALED
        rows = [unpack(content) for kind, content in opened if kind == "masked rows"]
        assert rows
        assert all(_looks_random(array.tobytes()) for x in rows for array in x.values()), "a mask is missing"


def test_each_party_receives_what_the_threat_model_says_and_no_more(tmp_path):
    check_views(tmp_path)


@pytest.mark.parametrize(("sabotage", "finding"), [(_remove_seals, "a seal"), (_remove_masks, "a mask")])
def test_the_check_fails_without_seals_or_masks(tmp_path, sabotage, finding):
    with pytest.raises(AssertionError, match=f"{finding} is missing"):
        check_views(tmp_path, [sabotage])
