import errno
from unittest.mock import Mock

import numpy as np
import pytest

from kinscore.errors import RefusedError
from kinscore.estimate import stand_ins
from kinscore.privacy import noise
from kinscore.settings import Settings
from kinscore.study import local
from kinscore_site.config import UnfitDataError
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.study.releases import Releases
from kinscore_wire.codec import pack, settings_to_wire
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1.study_pb2 import Terms
from tests.federation import Federation


def approved(fed, settings):
    site = fed.site("a")
    terms = Terms(
        study="s",
        frame_study="s",
        operator=Identity.load(fed.operator).holder.der,
        schema_digest=fed.schema.digest(),
        settings=settings_to_wire(settings),
        sites=["a", "b"],
    )
    site.ledger.enter("s", terms.SerializeToString(), "approved")
    return Releases(site, Catalogue(site.folder, site.name), site.terms(site.entry("s")))


@pytest.fixture
def late(fed):
    """A site's releases in a study that it has not paid for, and the digest of a finished frame."""
    releases = approved(fed, Settings.for_study(rows=20))
    data = releases.catalogue.open(releases.site.config.datasets["data"])
    frame, _ = local.build_frame([data.dataset], releases.terms.settings)
    return releases, releases.keep_frame(frame.rounds, pack(frame.to_arrays()))


def test_a_release_that_fails_after_its_noise_is_paid_for_and_never_tried_again(late, monkeypatch):
    releases, digest = late
    monkeypatch.setattr(stand_ins, "draw", Mock(side_effect=np.linalg.LinAlgError))
    with pytest.raises(np.linalg.LinAlgError):
        releases.summary(digest)
    assert releases.site.ledger.spent().rho == 0.5
    monkeypatch.setattr(noise, "add_noise", Mock(side_effect=AssertionError))
    for again in (lambda: releases.summary(digest), lambda: releases.moments(0, "")):
        with pytest.raises(RefusedError, match="not tried again"):
            again()


def test_a_site_that_cannot_pay_does_not_tell_whether_the_release_failed(fed, late, monkeypatch):
    releases, digest = late
    fed.set_policy("a", max_rho_total=0.1)
    with pytest.raises(RefusedError, match="budget") as after_success:
        releases.summary(digest)
    monkeypatch.setattr(stand_ins, "draw", Mock(side_effect=np.linalg.LinAlgError))
    with pytest.raises(RefusedError) as after_failure:
        releases.summary(digest)
    assert str(after_failure.value) == str(after_success.value)


def test_a_fault_of_the_disk_costs_nothing_and_is_tried_again(late, monkeypatch):
    releases, digest = late
    with monkeypatch.context() as patch:
        patch.setattr(stand_ins, "draw", Mock(side_effect=OSError(errno.EIO, "Input/output error")))
        with pytest.raises(OSError, match="Input/output"):
            releases.summary(digest)
    assert releases.site.ledger.spent().rho == 0
    assert releases.summary(digest) == releases.summary(digest)


def test_a_small_site_says_so_from_its_noised_count_and_pays_for_that_alone(fed, late):
    releases, digest = late
    rows = releases.catalogue.open(releases.site.config.datasets["data"]).dataset.rows
    fed.set_policy("a", min_rows=rows + 60)
    with noise.rehearsal(0), pytest.raises(UnfitDataError, match="By its noised count"):
        releases.summary(digest)
    assert 0 < releases.site.ledger.spent().rho < 0.05
    with pytest.raises(RefusedError, match="not tried again"):
        releases.moments(0, "")


def test_one_row_too_few_changes_nothing_on_stand_ins(fed, late):
    releases, digest = late
    fed.set_policy(
        "a", min_rows=releases.catalogue.open(releases.site.config.datasets["data"]).dataset.rows + 1
    )
    with noise.rehearsal(0):
        assert releases.summary(digest)


def test_censoring_does_not_take_a_real_sample_below_the_policys_least(tmp_path):
    rows = (f"{row * 0.618 % 37:.3f},{(5, 20, 3, 4)[row % 4]},{int(row % 4 == 0)}" for row in range(400))
    (path := tmp_path / "a.csv").write_text("\n".join(["age,days,sick", *rows, ""]))
    policy = {"min_rows": 300}
    with Federation(tmp_path, {"a": path, "b": path}, policy=policy, time="days", horizon=10) as fed:
        releases = approved(fed, Settings.for_study("real", rho=50))
        with pytest.raises(RefusedError, match="no sample of under 300"):
            releases.moments(0, "")
