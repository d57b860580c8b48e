"""Members never upgrade on the same day: released agents and programs against today's coordinator.

`make check-release` runs this file. `make test` does not, as it needs the release installed.
"""

import pytest

from kinscore.settings import Settings
from kinscore_wire.codec import settings_to_wire
from tests.federation import until
from tests.release.differences import PROSE, differences
from tests.release.recording import SITES, STUDIES, Recording, printed

TRIO = ["Ashby", "Brook", "Cedar"]
RELEASED = {"all released": SITES, "first released": ("Ashby", "Dale"), "first upgraded": ("Brook", "Cedar")}
"""The first site of a study pools the frame and takes the first role in each pair, so it comes as both."""


@pytest.fixture(scope="module", params=RELEASED)
def mixed(request, tmp_path_factory):
    with Recording(tmp_path_factory.mktemp("mixed"), [*RELEASED[request.param], "operator"]) as recording:
        yield recording.start()


def submit(client, schema, terms):
    status = client.wait(client.submit(schema, **terms).id, timeout=240)
    assert status.state == "done", status
    return client.result(status.id).model_dump(mode="json")


def kept_result(mixed, site, study):
    until(lambda: mixed.audit(site, "result received", study))
    return mixed.json(site, "site", "result", study)


@pytest.mark.parametrize(("mode", "rows"), [("masked", 100), ("blind", 50)])
def test_a_released_program_runs_a_new_study_and_each_site_gets_its_pairs(mixed, mode, rows):
    sites = TRIO if mode == "masked" else TRIO[:2]
    result = mixed.released_program(submit, mixed.schema, {"sites": sites, "mode": mode, "rows": rows})
    assert len(result["pairs"]) == len(sites) * (len(sites) - 1) // 2
    assert result["pairs"][0]["columns"] is not None
    assert all(pair["verdict"] and pair["pooling_loss"] is not None for pair in result["pairs"])
    for site in TRIO[:2]:
        own = [pair["score"] for pair in result["pairs"] if site in (pair["a"], pair["b"])]
        assert [pair["score"] for pair in kept_result(mixed, site, result["study"])["pairs"]] == own
        assert mixed.rho(site, result["study"]) == 0.5


def test_a_released_program_repeats_a_study_and_gets_its_scores(mixed):
    def repeat(client, study):
        status = client.wait(client.repeat(study).id, timeout=240)
        return [pair.score for pair in client.result(status.id).pairs]

    before = [pair["score"] for pair in printed("result-done")["pairs"]]
    assert mixed.released_program(repeat, STUDIES["done"]) == pytest.approx(before, abs=1e-4)


def test_a_released_program_resumes_cancels_lists_and_hears_of_errors(mixed):
    def manage(client, studies, schema, roster):
        from kinscore import InputError

        resumed = client.wait(client.resume(studies["partial"]).id, timeout=240)
        cancelled = client.cancel(client.submit(schema, sites=["Cedar", "Dale"]).id)
        again = client.submit(schema, sites=["Ashby", "Brook", "Cedar"], rows=100, request_id="done")
        try:
            unknown = client.status("unknown").state
        except InputError:
            unknown = "InputError"
        return {
            "states": [resumed.state, cancelled.state, unknown],
            "same request": again.id,
            "listed": set(studies.values()) <= {study.id for study in client.studies()},
            "online": [site.name for site in client.sites() if site.online],
            "published": client.publish_roster(roster) > 1,
        }

    assert mixed.released_program(manage, STUDIES, mixed.schema, mixed.folder / "authority/roster.json") == {
        "states": ["done", "cancelled", "InputError"],
        "same request": STUDIES["done"],
        "listed": True,
        "online": list(SITES),
        "published": True,
    }


def test_the_released_command_reads_a_stored_result(mixed):
    shown = mixed.json("operator", "study", "result", STUDIES["done"])
    assert differences(printed("result-done"), shown, PROSE) == []


def test_the_studies_that_were_running_at_the_upgrade_finish(mixed):
    mixed.kinscore("Dale", "site", "approve", STUDIES["waiting"], "--yes")
    assert [mixed.wait(STUDIES[name]).state for name in ("interrupted", "waiting")] == ["done", "done"]


def test_a_study_that_names_no_sample_uses_real_rows_beside_a_released_agent_and_says_so(mixed):
    submitted = mixed.client.submit(mixed.schema, sites=TRIO[:2], rows=100)
    assert submitted.sample == "real"
    assert "real rows, which rho does not cover" in submitted.notice
    assert mixed.wait(submitted.id).state == "done"


def test_a_study_on_stand_ins_never_falls_back(mixed):
    submitted = mixed.client.submit(mixed.schema, sites=TRIO[:2], sample="stand-in")
    assert (submitted.sample, "Those pairs stay missing" in submitted.notice) == ("stand-in", True)
    assert "Upgrade it" in mixed.wait(submitted.id).reason
    assert not [entry for site in TRIO[:2] for entry in mixed.audit(site, "sent", submitted.id)]


def test_one_site_that_accepts_only_stand_ins_keeps_the_study_on_them(tmp_path):
    with Recording(tmp_path, ["Ashby"]) as recording:
        config = tmp_path / "Brook" / "site.toml"
        config.write_text(config.read_text().replace("[policy]", '[policy]\nsamples = ["stand-in"]'))
        status = recording.wait(recording.start().client.submit(recording.schema, sites=TRIO).id)
        assert (status.sample, status.state, status.pairs_done) == ("stand-in", "partial", 1)
        assert not recording.audit("Ashby", "sent", status.id)


def test_a_released_agent_itself_refuses_the_terms_of_a_study_on_stand_ins(mixed):
    """So it is safe even from a coordinator that invites it all the same."""

    def read_terms(_, settings):
        from kinscore.errors import RefusedError
        from kinscore_site.policy.terms import Terms
        from kinscore_wire.v1 import study_pb2

        terms = study_pb2.Terms(study="s", frame_study="s", sites=["a", "b"])
        terms.settings.ParseFromString(bytes.fromhex(settings))
        try:
            Terms.read(terms, trust=None)
        except RefusedError as error:
            return str(error)

    settings = settings_to_wire(Settings.for_study("stand-in")).SerializeToString().hex()
    assert "terms are not valid: mode" in mixed.released_program(read_terms, settings)
