"""Sites with no network, whose letters an operator carries."""

import shutil
from functools import partial

import pytest

from kinscore.errors import InputError
from kinscore.study.steps import FRAME_ROUNDS
from kinscore_site.by_folder import TRIPS
from kinscore_site.spending.ledger import Amounts, OlderLedgerError
from kinscore_wire.letters import folder as folders
from kinscore_wire.pki.identity import Identity
from tests.commands import command, sit_down
from tests.federation import Federation

PAID = Amounts(rho=0.5)


@pytest.fixture(scope="module")
def fed(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("folders"), by_folder="c") as fed:
        fed.start().exchange("c")
        fed.carry()
        yield fed


def run(fed, *arguments, typed=""):
    return command(*arguments, prepare=partial(sit_down, fed.folder, typed))


def letter(fed, way, name="c"):
    return folders.path_of(fed.stick, name, way)


def spent(fed, name="c"):
    return fed.site(name).ledger.spent().rho


def test_a_site_by_folder_has_its_result_on_the_third_trip_and_nothing_leaves_unasked(fed):
    fed.set_policy("c", approval="manual")
    before, study = spent(fed), fed.submit()
    exchange = "site", "exchange", "stick", "--dir", fed.folders["c"]
    carry = "operator", "carry", "stick", "--dir", fed.operator
    assert "c: 1 letter to answer" in run(fed, *carry)[1]
    assert "What it costs" in run(fed, *exchange, typed="y\n")[1]
    run(fed, *carry)
    assert "by folder" in run(fed, "study", "status", study, "--dir", fed.operator)[1]

    written, sent = letter(fed, "from-site").read_bytes(), fed.audit("c", "sent")
    status, said = run(fed, *exchange, "--numbers", typed="n\n")
    assert (status, "Nothing was written" in said, "counts" in said) == (1, True, True)
    assert (letter(fed, "from-site").read_bytes(), fed.audit("c", "sent")) == (written, sent)
    assert "for the coordinator (noised): the summary" in run(fed, *exchange, "--yes")[1]
    run(fed, *carry)
    assert fed.client.status(study).state == "done"

    assert "Its result has come" in run(fed, *exchange)[1]
    assert (len(fed.site("c").result(study).pairs), spent(fed)) == (2, before + 0.5)
    assert run(fed, "site", "result", "--dir", fed.folders["c"])[0] == 0
    fed.set_policy("c", approval="automatic")


def test_a_folder_that_is_lost_stale_carried_twice_or_half_copied_costs_nothing(fed, capsys):
    before, study = spent(fed), fed.submit()
    fed.trip("c")
    first = {way: letter(fed, way).read_bytes() for way in ("to-site", "from-site")}
    assert "were delivered before" in fed.carry()[0]
    fed.exchange("c")
    shutil.rmtree(fed.stick)
    assert fed.carry() == ["1 letter to answer."]

    whole = letter(fed, "to-site").read_bytes()
    for content, cause in ((whole[: len(whole) // 2], "incomplete"), (b"", "incomplete")):
        letter(fed, "to-site").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            fed.exchange("c")
    letter(fed, "to-site").write_bytes(whole)
    fed.exchange("c")
    fed.exchange("c")
    assert "were read before" in capsys.readouterr().out
    letter(fed, "to-site").write_bytes(first["to-site"])
    with pytest.raises(InputError, match="older than"):
        fed.exchange("c")

    whole = letter(fed, "from-site").read_bytes()
    letter(fed, "from-site").write_bytes(whole[:-1])
    status, said = run(fed, "operator", "carry", "stick", "--dir", fed.operator)
    assert (status, "was not delivered" in said, "incomplete" in said) == (1, True, True)
    letter(fed, "from-site").write_bytes(whole)
    assert fed.carry()[0] == "Delivered 1 reply."
    letter(fed, "from-site").write_bytes(first["from-site"])
    assert "older than" in fed.carry()[0]

    # The receipt is lost too, after the site has erased its key.
    fed.exchange("c")
    shutil.rmtree(fed.stick)
    assert fed.trip("c") == ["Delivered 1 reply.", "Nothing is due."]
    assert (fed.client.status(study).state, spent(fed)) == ("done", before + 0.5)


def test_the_carrier_can_neither_read_nor_change_a_letter(fed):
    study = fed.submit(purpose="A purpose to look for")
    fed.carry()
    fed.exchange("c")
    for way in ("to-site", "from-site"):
        assert not any(text in letter(fed, way).read_bytes() for text in (study.encode(), b"A purpose"))
        forged = folders.read(letter(fed, way), way)
        forged.content = forged.content[:-1] + bytes([forged.content[-1] ^ 1])
        folders.write(fed.stick, "c", way, forged)
    with pytest.raises(InputError, match="changed on its way"):
        fed.exchange("c")
    assert "changed on its way" in fed.carry()[0]
    fed.client.cancel(study)


def test_a_blind_study_is_refused_with_the_reason(fed):
    study = fed.submit(mode="blind", focus="c")
    assert "needs both sites online" in fed.trip("c")[1]
    assert fed.wait(study).state == "failed"


def test_a_restored_site_spends_nothing_until_a_person_has_counted_its_folders(fed):
    home, backup = fed.folders["c"], fed.folder / "backup"
    assert run(fed, "site", "backup", backup, "--dir", home)[0] == 0
    assert not list(backup.glob("study-keys"))
    study = fed.submit()
    fed.trip("c")
    stale = letter(fed, "to-site").read_bytes()
    fed.exchange("c")
    fed.carry()
    total = spent(fed)
    shutil.rmtree(home)
    shutil.copytree(backup, home)

    letter(fed, "to-site").write_bytes(stale)
    with pytest.raises(OlderLedgerError, match="still on its way"):
        fed.exchange("c")
    with pytest.raises(OlderLedgerError, match="older than the mark"):
        fed.trip("c")
    run(fed, "site", "reconcile", "--dir", home)
    with pytest.raises(OlderLedgerError, match="--spent"):
        fed.trip("c")
    assert run(fed, "site", "reconcile", "--spent", total, "--dir", home)[0] == 0
    fed.trip("c")
    assert (spent(fed), fed.site("c").ledger.is_confirmed) == (total, True)
    assert fed.client.status(study).state == "done"


def test_a_site_withdraws_and_rejoins_by_folder(fed):
    here = "--dir", fed.folders["c"]
    assert run(fed, "site", "withdraw", "--yes", *here)[0] == 0
    assert "It has withdrawn" in fed.trip("c")[0]
    withdrawal, says_so = (letter(fed, way).read_bytes() for way in ("from-site", "to-site"))
    assert run(fed, "site", "rejoin", *here)[0] == 0
    fed.exchange("c")
    assert fed.site("c").withdrawn and fed.carry()[0] == "It has rejoined."
    fed.exchange("c")
    letter(fed, "from-site").write_bytes(withdrawal)
    fed.carry()
    assert not (fed.site("c").withdrawn or fed.client.sites()[2].withdrawn)
    (fed.folders["c"] / TRIPS).unlink()
    letter(fed, "to-site").write_bytes(says_so)
    fed.exchange("c")
    fed.carry()
    assert not (fed.site("c").withdrawn or fed.client.sites()[2].withdrawn)


def test_a_site_joins_and_gets_a_renewal_and_a_schema_by_folder(fed):
    authority = "--dir", "authority"
    exchange, home = ("site", "exchange", "own", "--yes", "--dir", "d"), fed.folder / "d"
    carry = partial(fed.carry, fed.folder / "own")
    run(
        fed,
        "federation",
        "invite",
        "d",
        "--coordinator",
        fed.address,
        "--schema",
        fed.schema_path,
        *authority,
    )
    assert (
        run(fed, "site", "join", "d.invitation", "--by-folder", "--data", fed.files["a"], "--dir", "d")[0]
        == 0
    )
    assert "by folder" in run(fed, "site", "run", "--dir", "d")[1]
    assert "request to join" in run(fed, *exchange)[1]
    assert "federation admit" in carry()[0]
    assert "Admitted d" in run(fed, "federation", "admit", *authority)[1]
    carry()
    assert "has admitted this site" in run(fed, *exchange)[1]

    expires = Identity.load(home).holder.expires
    (fed.folder / "new.toml").write_text(fed.schema.to_toml().replace('"south"', '"south", "west"'))
    run(fed, "federation", "renew", "d", "--days", "900", *authority)
    run(fed, "federation", "publish", "--schema", "new.toml", *authority)
    carry()
    assert "Approved schema 2" in run(fed, *exchange)[1]
    assert Identity.load(home).holder.expires > expires


def test_a_study_of_sites_that_all_go_by_folder_takes_each_six_trips(federation):
    fed = federation(by_folder="abc").start()
    for name in "abc":
        fed.exchange(name)
    fed.carry()
    study, trips = fed.submit(), dict.fromkeys("abc", 0)
    # The hub is visited after the others.
    for name in "bca" * FRAME_ROUNDS * 3:
        if "to answer" in fed.client.carry(fed.stick, sites=[name])[-1].remark:
            trips[name] += 1
            fed.exchange(name)
    assert (fed.client.status(study).state, trips) == ("done", dict.fromkeys("abc", FRAME_ROUNDS + 3))
    assert [(fed.site(name).ledger.spent(), len(fed.site(name).result().pairs)) for name in "abc"] == [
        (PAID, 2)
    ] * 3


def two_by_folder(federation):
    """A study in which c and d have their letters to contribute."""
    fed = federation(list("abcd"), by_folder="cd", policy={"show_columns": True}).start()
    for name in "cd":
        fed.exchange(name)
    fed.carry()
    study = fed.submit()
    fed.trip("c", "d")
    return fed, study


def with_columns(result):
    return {pair.a + pair.b for pair in result.pairs if pair.columns is not None}


def test_a_receipt_that_is_written_again_still_holds_the_operators_column_views(federation):
    fed, study = two_by_folder(federation)
    fed.trip("c", "d")
    for name in "cdcd":
        fed.exchange(name)
    fed.carry()
    assert "cd" in with_columns(fed.client.result(study))


def test_column_views_outlast_the_revocation_of_the_hub(federation):
    fed, study = two_by_folder(federation)
    fed.trip("c", "d")
    fed.authority.revoke("a")
    fed.client.publish_roster(fed.authority.roster_path)
    fed.trip("c", "d")
    assert with_columns(fed.site("c").result(study)) == {"bc", "cd"}
    assert "cd" in with_columns(fed.client.result(study))


@pytest.mark.parametrize("has_lost_its_key", [False, True])
def test_a_decline_travels_in_the_folder_and_stops_the_pair_that_waits(federation, has_lost_its_key):
    fed, study = two_by_folder(federation)
    fed.trip("c")
    if has_lost_its_key:
        fed.site("c").keys.erase(study)
    said = run(fed, "site", "approve", study, "--decline", "--yes", "--dir", fed.folders["c"])[1]
    assert "have the folder carried" in said
    fed.trip("c")
    fed.trip("d")
    assert {pair.a + pair.b for pair in fed.client.result(study).pairs} == {"ab", "ac", "ad", "bc", "bd"}


def test_nothing_leaves_under_a_basis_that_a_site_known_to_be_revoked_holds(federation):
    fed, study = two_by_folder(federation)
    fed.authority.revoke("b")
    fed.site("c").trust.adopt(fed.authority.roster_path.read_bytes())
    fed.exchange("c")
    assert (fed.audit("c", "budget spent"), spent(fed)) == ([], 0)
    while fed.client.status(study).state == "running":
        fed.trip("c", "d")
    assert {"ac", "cd"} <= {pair.a + pair.b for pair in fed.client.result(study).pairs}


def test_a_stated_total_stops_new_noise_for_a_paid_study_though_the_ledger_seems_in_place(federation):
    fed, study = two_by_folder(federation)
    site = fed.site("c")
    for decision in ("declined", "approved"):
        site.decide(site.entry(study), decision)
    fed.exchange("c")
    assert run(fed, "site", "reconcile", "--spent", "0.5", "--dir", fed.folders["c"])[0] == 0
    assert (site.ledger.is_sealed(study), site.entry(study).state) == (True, "approved")
