"""Today's code opens what each release wrote."""

import json
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from cryptography import x509
from polars.testing import assert_frame_equal

import kinscore
from kinscore.data.schema import Schema
from kinscore_site.site import Site
from kinscore_site.spending.marks import Mark
from kinscore_wire.joining import admitting, applying
from kinscore_wire.joining.invitation import Invitation
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Authority
from kinscore_wire.v1.site_pb2 import SignedMark
from tests.release.differences import PROSE, differences
from tests.release.recording import RECORDED, SITES, VERSIONS, Recording, index, printed, prints

each_version = pytest.mark.parametrize("version", VERSIONS)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with ExitStack() as stack:
        yield {v: stack.enter_context(Recording(tmp_path_factory.mktemp("stored"), v)) for v in VERSIONS}


def rows_of(path, query):
    with closing(
        sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={int(RECORDED in path.parents)}", uri=True)
    ) as file:
        return set(file.execute(query))


def test_the_recordings_hold_no_private_key_and_no_certificate_that_runs_out():
    assert not [path for path in RECORDED.rglob("*.*") if b"PRIVATE KEY" in path.read_bytes()]
    credentials = [json.loads(path.read_text()) for path in RECORDED.glob("*/*/credential.json")]
    assert len(credentials) == len(VERSIONS) * (len(SITES) + 2)
    for pem in (credential[part] for credential in credentials for part in ("certificate", "authority")):
        certificate = x509.load_pem_x509_certificate(pem.encode())
        assert certificate.not_valid_before_utc < datetime(2010, 1, 1, tzinfo=UTC)
        assert certificate.not_valid_after_utc > datetime(2500, 1, 1, tzinfo=UTC)


def test_a_changed_or_lost_value_is_a_difference_and_an_added_one_is_not():
    released = {"pairs": [{"score": 0.5, "band": "hurts"}], "mode": "open"}
    assert not differences(released, {"pairs": [{"score": 0.5 + 1e-10, "band": "hurts", "new": 1}]}, {"mode"})
    assert len(differences(released, {"pairs": [{"score": 0.5 + 1e-8}], "mode": "open"})) == 2
    assert differences(released, {"pairs": [], "mode": "open"})


@each_version
def test_a_schema_keeps_its_digest(version):
    digests = index(version)["digests"]
    assert {path: Schema.load(RECORDED / version / path).digest() for path in digests} == digests


@pytest.mark.parametrize(("version", "name"), prints("result-*"))
def test_a_result_loads_whole_and_renders(version, name):
    result = kinscore.Result.model_validate(printed(version, name))
    assert differences(printed(version, name), json.loads(result.to_json())) == []
    assert result.pairs[0].b in result.to_html()
    assert result.pairs[0].b in result.to_csv()


@pytest.mark.parametrize(("version", "name"), prints("status-*"))
def test_a_ledger_shows_what_was_spent_granted_and_asked(stored, version, name):
    shown, released = (
        stored[version].json(name.removeprefix("status-"), "site", "status"),
        printed(version, name),
    )
    if released.get("approval"):
        # That approval did not cover the site's grant, which now waits for the next.
        assert shown["approval"]["changes_since"] == ["a grant of rho 20"]
        assert differences(released, shown, {"changes_since", "allowed", "left"}) == []
    else:
        assert differences(released, shown) == []


@pytest.mark.parametrize(("version", "name"), prints("result-*-at-*"))
def test_a_site_shows_its_own_view_of_a_result_that_it_kept(stored, version, name):
    _, study, _, site = name.split("-")
    shown = stored[version].json(site, "site", "result", stored[version].studies[study])
    # The own view's forecast is worked out anew, from the stored releases. Its own histograms are now exact.
    released = printed(version, name)
    assert differences(released, shown, PROSE | {"forecast", "warning_details", "histograms"}) == []
    codes = [{each["code"] for each in result.get("warning_details", ())} for result in (released, shown)]
    assert codes[0] <= codes[1] <= codes[0] | {"outside-rho"}
    for before, now in zip(released["sites"], shown["sites"], strict=True):
        assert differences(before.get("histograms"), now.get("histograms"), {"own", "pooled"}) == []
        assert ("forecast" in before) == ("forecast" in now) == ("model" in now)


@pytest.mark.parametrize(("version", "name"), prints("*.parquet"))
def test_a_site_exports_the_same_rows_in_a_stored_studys_scale(stored, version, name, tmp_path):
    (study, _, site), out = name.split("-"), tmp_path / "rows.parquet"
    stored[version].kinscore(site, "site", "export", stored[version].studies[study], "--out", out)
    released = pl.read_parquet(RECORDED / version / "printed" / f"{name}.parquet")
    assert_frame_equal(pl.read_parquet(out), released)


@each_version
@pytest.mark.parametrize(("party", "role"), [("Brook", "site"), ("coordinator", "coordinator")])
def test_an_audit_log_verifies(stored, version, party, role):
    lines = (RECORDED / version / party / "audit.jsonl").read_text().splitlines()
    assert stored[version].json(party, role, "audit")["entries"][: len(lines)] == list(map(json.loads, lines))


@each_version
def test_a_site_checks_its_data_and_prints_its_review(stored, version):
    assert "160" in stored[version].kinscore("Brook", "site", "check")
    assert "Cedar" in stored[version].kinscore("Brook", "site", "review")


@each_version
def test_opening_a_ledger_loses_no_release_and_no_frame(stored, version):
    query = "SELECT content FROM releases UNION SELECT content FROM received"
    stored[version].kinscore("Ashby", "site", "status")
    written = rows_of(RECORDED / version / "Ashby/ledger.sqlite", query)
    assert rows_of(stored[version].folder / "Ashby/ledger.sqlite", query) >= written > set()


def test_the_marks_at_the_coordinator_still_verify_and_agree_with_the_ledgers(stored):
    marks = dict(rows_of(RECORDED / "2/coordinator/coordinator.sqlite", "SELECT key, signed FROM marks"))
    for name in SITES[:3]:
        site = Site(stored["2"].folder / name)
        with closing(site.ledger):
            held = Mark.verified(
                SignedMark.FromString(marks[site.identity.holder.fingerprint]), site.identity
            )
            assert held.rho == site.ledger.spent().rho > 0


def test_an_open_invitation_still_admits_its_site(stored):
    folder = stored["2"].folder
    invitation, authority = (
        Invitation.load(folder / "Fir.invitation", "site"),
        Authority(folder / "authority"),
    )
    identity.create(folder / "Fir", "Fir", "site")
    applying.prepare(folder / "Fir", invitation)
    admitting.admit(authority, [applying.application(folder / "Fir")], timedelta(days=1))
    assert "Fir" in authority.roster.names("site")


@each_version
def test_the_authority_renews_a_member_and_keeps_its_members(stored, version):
    folder = stored[version].folder
    before, request = Authority(folder / "authority").roster, folder / "renewal.csr"
    request.write_bytes((folder / "Dale" / "request.csr").read_bytes())
    stored[version].kinscore("authority", "federation", "sign", request)
    assert (folder / "renewal.credential.json").exists()
    after = Authority(folder / "authority").roster
    assert (after.members, after.revoked) == (before.members, before.revoked)


@each_version
def test_trained_encoder_weights_give_the_same_scores(version):
    pytest.importorskip("torch")
    folder = RECORDED / version / "encoder"
    result = kinscore.compare(
        {name: folder / f"{name}.npz" for name in "ab"},
        schema=folder / "schema.toml",
        mappings=dict.fromkeys("ab", folder / "mapping.toml"),
    )
    # The encoder computes in single precision, whose last bits depend on the processor.
    released = printed(version, "result-encoder")["pairs"][0]["score"]
    assert result.pairs[0].score == pytest.approx(released, abs=1e-4)
