import json
import math
import shutil
import sqlite3

import pytest

from kinscore.errors import InputError, RefusedError
from kinscore_site.config import Policy
from kinscore_site.site import Site
from kinscore_site.spending import recovery
from kinscore_site.spending.backup import back_up
from kinscore_site.spending.ledger import LEDGER, Amounts, Ledger, OlderLedgerError
from kinscore_site.spending.marks import Mark
from kinscore_wire.v1.site_pb2 import Standing
from tests import tampering
from tests.commands import command


def pay(site, study, step="moments 0", positions=()):
    site.ledger.enter(study, b"terms", "approved")
    site.ledger.pay(study, "data", "frame", {step: b"x"}, rho=0.5, positions=positions, policy=Policy())


def spend(site, study):
    pay(site, study)
    site.audit_payment(study)


def standing(site, mark):
    return Standing(mark=mark.signed(site.identity))


def restored(site, backup):
    """The site with the ledger of the backup, and its own audit log."""
    site.ledger.close()
    for file in site.folder.glob(f"{LEDGER}*"):
        file.unlink()
    shutil.copy(backup / LEDGER, site.folder)
    return Site(site.folder)


def test_an_older_ledger_is_refused_until_it_is_raised_to_the_audit_log(fed, tmp_path):
    site = fed.site("a")
    spend(site, "first")
    back_up(site, tmp_path / "backup")
    spend(site, "second")
    site = restored(site, tmp_path / "backup")
    with pytest.raises(OlderLedgerError, match=r"older than its audit log.*forgotten rho 0\.5\."):
        recovery.check_folder(site)
    assert [recovery.reconcile(site, None) for _ in range(2)] == [Mark(1, 0.5), Mark()]
    recovery.check_folder(site)
    assert site.ledger.spent() == Amounts(1.0)


def test_a_lost_release_is_not_drawn_again_for_free_though_the_totals_agree(fed, tmp_path):
    site = fed.site("a")
    spend(site, "study")
    back_up(site, tmp_path / "backup")
    pay(site, "study", "moments 1")
    held, site = site.ledger.mark(), Site(tmp_path / "backup")
    with pytest.raises(OlderLedgerError, match="left with the coordinator"):
        recovery.check_standing(site, standing(site, held), fresh=True)
    # The coordinator now withholds the mark.
    assert recovery.reconcile(site, Standing(), Amounts(0.5)) == Mark(counter=1)
    with pytest.raises(RefusedError, match="can join a repeat"):
        pay(site, "study", "moments 1")
    assert site.ledger.release("study", "moments 0", "frame") == b"x"
    pay(site, "next study")
    assert site.ledger.spent().rho == 1.0


def copied_aside(site, tmp_path):
    return shutil.copytree(site.folder, tmp_path / "copy")


def copied_back_over(site, tmp_path):
    site.ledger.close()
    return shutil.copytree(copied_aside(site, tmp_path), site.folder, dirs_exist_ok=True)


def backed_up(site, tmp_path):
    back_up(site, tmp_path / "backup")
    return tmp_path / "backup"


@pytest.mark.parametrize("restore", [copied_aside, copied_back_over, backed_up])
def test_a_restored_folder_spends_nothing_until_the_coordinators_mark_confirms_it(fed, tmp_path, restore):
    site = fed.site("a")
    spend(site, "first")
    site = Site(restore(site, tmp_path))
    assert "restored, copied or moved" in recovery.warning(site)
    with pytest.raises(RefusedError, match="spends nothing"):
        pay(site, "second")
    for held, fresh in ((Standing(), True), (standing(site, site.ledger.mark()), False)):
        with pytest.raises(OlderLedgerError, match="--spent RHO"):
            recovery.check_standing(site, held, fresh=fresh)
    recovery.check_standing(site, standing(site, site.ledger.mark()), fresh=True)
    pay(site, "second")


def test_with_no_coordinator_only_a_person_confirms_a_restored_total(fed, tmp_path):
    spend(fed.site("a"), "first")
    folder = backed_up(fed.site("a"), tmp_path)
    code, said = command("site", "reconcile", "--dir", folder)
    assert (code, "not behind" in said) == (2, False)
    site = Site(folder)
    recovery.reconcile(site, None, Amounts(1.5))
    pay(site, "second")
    assert (site.ledger.spent(), site.ledger.is_sealed("first")) == (Amounts(2.0), True)


@pytest.mark.parametrize(("approval", "state"), [("manual", "pending"), ("automatic", "declined")])
def test_a_restore_does_not_bring_back_a_study_that_a_person_stopped(fed, tmp_path, approval, state):
    fed.set_policy("a", approval=approval)
    site = fed.site("a")
    spend(site, "study")
    folder = backed_up(site, tmp_path)
    site.audit.record("study declined", study="study")
    site = Site(folder) if approval == "manual" else restored(site, folder)
    recovery.check_standing(site, standing(site, site.ledger.mark()), fresh=True)
    assert site.entry("study").state == state


def test_reconciling_never_lowers_a_total_nor_seals_a_sound_ledger(fed):
    site = fed.site("a")
    pay(site, "study", positions=[1, 2])
    assert recovery.reconcile(site, standing(site, Mark(1, 0.25, 1, 0))) == Mark()
    pay(site, "study", "moments 1")
    assert site.ledger.spent() == Amounts(0.5, 2, 1)


def test_a_log_of_the_first_release_shows_an_older_ledger_too(fed):
    site = fed.site("a")
    pay(site, "begun")
    for study in ("begun", "unknown"):
        site.audit.record("study asked", study=study, settings=json.dumps({"rows": 100}))
        site.audit.record("budget spent", study=study, rho="0.5", snapshot="2026-01-01")
        site.audit.record("sent", study=study, kind="summary", to="coordinator")
    for peer in "bcb":
        site.audit.record("sent", study="unknown", kind="column moments", to=peer)
    with pytest.raises(OlderLedgerError):
        recovery.check_folder(site)
    recovery.reconcile(site, None)
    recovery.check_folder(site)
    assert (site.ledger.spent(), site.ledger.is_sealed("begun")) == (Amounts(1.0, 200, 3), True)


def test_only_a_mark_that_the_site_signed_counts(fed):
    a, b, mark = fed.site("a").identity, fed.site("b").identity, Mark(3, math.inf, 10, 1)
    signed = mark.signed(a)
    assert (Mark.verified(signed, a), Mark.verified(signed, b)) == (mark, None)
    assert mark.beyond(mark) == Mark()
    signed.mark.rows += 1
    assert Mark.verified(signed, a) is None


def test_a_ledger_that_goes_back_under_a_running_agent_pays_for_nothing(fed):
    site = fed.site("a")
    pay(site, "first")
    sqlite3.connect(site.folder / LEDGER).executescript("DELETE FROM releases; DELETE FROM studies")
    with pytest.raises(OlderLedgerError):
        pay(site, "second")


def test_a_missing_ledger_is_rebuilt_from_a_whole_audit_log_only(fed):
    for name in "ab":
        site = fed.site(name)
        spend(site, "study")
        site.ledger.close()
        (site.folder / LEDGER).unlink()
    site.audit.path.unlink()
    code, said = command("site", "reconcile", "--dir", site.folder)
    assert (code, "cannot stand in" in said, (site.folder / LEDGER).exists()) == (2, True, False)
    code, said = command("site", "reconcile", "--dir", fed.folders["a"])
    assert (code, "--spent RHO" in said) == (2, True)
    assert command("site", "reconcile", "--spent", "0", "--dir", fed.folders["a"])[0] == 0
    assert fed.site("a").ledger.spent() == Amounts(0.5)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (b"not a database" * 99, "cannot be read")]
)
def test_a_ruined_ledger_is_named_with_the_way_back(tmp_path, content, cause):
    (tmp_path / LEDGER).write_bytes(content)
    with pytest.raises(InputError, match=f"{cause}.*site reconcile"):
        Ledger(tmp_path)


def test_a_full_disk_is_named_and_no_restore_is_advised(fed):
    code, said = command("site", "status", "--dir", fed.folders["a"], prepare=tampering.fill_disk)
    assert (code, "File too large" in said, "backup" in said) == (1, True, False)


def test_a_backup_holds_the_folder_without_its_data_and_overwrites_nothing(fed, tmp_path):
    site = fed.site("a")
    config = site.folder / "site.toml"
    shutil.copy(fed.files["a"], site.folder / "rows.csv")
    config.write_text(config.read_text().replace(str(fed.files["a"]), "rows.csv"))
    for left_behind in ("last year.csv", "export.parquet"):
        shutil.copy(fed.files["a"], site.folder / left_behind)
    spend(site, "study")
    back_up(site, tmp_path / "backup")
    assert not [path for path in (tmp_path / "backup").rglob("*") if path.suffix in (".csv", ".parquet")]
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    assert Site(tmp_path / "backup").ledger.spent() == Amounts(0.5)
    assert recovery.gaps_in_log(tmp_path / "backup") == []
    with pytest.raises(InputError, match="never overwritten"):
        back_up(site, tmp_path / "backup")


def test_a_log_that_was_begun_again_or_put_back_does_not_pass_as_intact(fed, tmp_path):
    site = fed.site("a")
    back_up(site, tmp_path / "backup")
    spend(site, "study")
    for file in (site.audit.path, site.audit.head_path):
        shutil.copy(tmp_path / "backup" / file.name, file)
    assert list(site.audit.entries())
    (gap,) = recovery.gaps_in_log(site.folder)
    assert "lacks the payment for study" in gap
    for file in (site.audit.path, site.audit.head_path):
        file.unlink()
    site.audit.record("failed")
    assert "first entry" in recovery.gaps_in_log(site.folder)[0]
