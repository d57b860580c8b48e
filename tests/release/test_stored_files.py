"""Today's code opens what the release wrote."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from cryptography import x509

import kinscore
from kinscore.data.schema import Schema
from tests.release.differences import PROSE, differences
from tests.release.recording import INDEX, RECORDED, SITES, STUDIES, Recording, printed


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with Recording(tmp_path_factory.mktemp("stored")) as recording:
        yield recording


def test_the_recording_holds_no_private_key_and_no_certificate_that_runs_out():
    assert not [path for path in RECORDED.rglob("*.*") if b"PRIVATE KEY" in path.read_bytes()]
    credentials = [json.loads(path.read_text()) for path in RECORDED.glob("*/credential.json")]
    assert len(credentials) == len(SITES) + 2
    for pem in (credential[part] for credential in credentials for part in ("certificate", "authority")):
        certificate = x509.load_pem_x509_certificate(pem.encode())
        assert certificate.not_valid_before_utc < datetime(2010, 1, 1, tzinfo=UTC)
        assert certificate.not_valid_after_utc > datetime(2500, 1, 1, tzinfo=UTC)


def test_a_changed_or_lost_value_is_a_difference_and_an_added_one_is_not():
    released = {"pairs": [{"score": 0.5, "band": "hurts"}], "mode": "open"}
    assert not differences(released, {"pairs": [{"score": 0.5 + 1e-10, "band": "hurts", "new": 1}]}, {"mode"})
    assert len(differences(released, {"pairs": [{"score": 0.5 + 1e-8}], "mode": "open"})) == 2
    assert differences(released, {"pairs": [], "mode": "open"})


@pytest.mark.parametrize(("path", "digest"), INDEX["digests"].items(), ids=list(INDEX["digests"]))
def test_a_schema_keeps_its_digest(path, digest):
    assert Schema.load(RECORDED / path).digest() == digest


@pytest.mark.parametrize("name", sorted(path.stem for path in RECORDED.glob("printed/result-*")))
def test_a_result_loads_whole_and_renders(name):
    result = kinscore.Result.model_validate(printed(name))
    assert differences(printed(name), json.loads(result.to_json())) == []
    assert result.pairs[0].b in result.to_html()
    assert result.pairs[0].b in result.to_csv()


@pytest.mark.parametrize("site", SITES)
def test_a_ledger_shows_what_was_spent_granted_and_asked(stored, site):
    assert differences(printed(f"status-{site}"), stored.json(site, "site", "status")) == []


@pytest.mark.parametrize("site", SITES[:3])
def test_a_site_shows_the_result_that_it_kept(stored, site):
    shown = stored.json(site, "site", "result", STUDIES["done"])
    assert differences(printed(f"result-at-{site}"), shown, PROSE) == []


@pytest.mark.parametrize(("party", "role"), [("Brook", "site"), ("coordinator", "coordinator")])
def test_an_audit_log_verifies(stored, party, role):
    written = [json.loads(line) for line in (RECORDED / party / "audit.jsonl").read_text().splitlines()]
    assert stored.json(party, role, "audit")["entries"][: len(written)] == written


def test_a_site_checks_its_data_and_prints_its_review(stored):
    assert "160" in stored.kinscore("Brook", "site", "check")
    assert "Cedar" in stored.kinscore("Brook", "site", "review")


def test_opening_a_ledger_loses_no_release_and_no_frame(stored):
    def contents(address):
        with closing(sqlite3.connect(address, uri=True)) as ledger:
            return set(ledger.execute("SELECT content FROM releases UNION SELECT content FROM received"))

    stored.kinscore("Ashby", "site", "status")
    written = contents(f"{RECORDED.as_uri()}/Ashby/ledger.sqlite?immutable=1")
    assert contents(stored.folder / "Ashby" / "ledger.sqlite") >= written > set()


def test_the_authority_renews_a_member_and_keeps_its_roster(stored):
    roster = (stored.folder / "authority" / "roster.json").read_bytes()
    request = stored.folder / "renewal.csr"
    request.write_bytes((stored.folder / "Dale" / "request.csr").read_bytes())
    stored.kinscore("authority", "federation", "sign", request)
    assert (stored.folder / "renewal.credential.json").exists()
    assert (stored.folder / "authority" / "roster.json").read_bytes() == roster


def test_trained_encoder_weights_give_the_same_scores():
    pytest.importorskip("torch")
    folder = RECORDED / "encoder"
    result = kinscore.compare(
        {name: folder / f"{name}.npz" for name in "ab"},
        schema=folder / "schema.toml",
        mappings=dict.fromkeys("ab", folder / "mapping.toml"),
    )
    # The encoder computes in single precision, whose last bits depend on the processor.
    assert result.pairs[0].score == pytest.approx(printed("result-encoder")["pairs"][0]["score"], abs=1e-4)
