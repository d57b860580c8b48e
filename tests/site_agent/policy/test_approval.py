import math
import shutil

import pytest

from kinscore.errors import InputError
from kinscore_site.config import Offer, Policy
from kinscore_site.policy.approval import _STRICTER, Approval, Cohort, Scope
from kinscore_site.review import joining_page
from kinscore_site.site import Site
from kinscore_site.spending import recovery
from kinscore_site.spending.backup import back_up
from kinscore_site.spending.ledger import Amounts

ADULTS = Cohort(schema_digest="1", source="postgresql://db/ward", query="SELECT * FROM visits WHERE age > 17")


def scope(cohorts=None, **policy):
    return Scope(policy=Policy(**policy), cohorts={"data": ADULTS} if cohorts is None else cohorts)


@pytest.mark.parametrize(
    ("setting", "strict", "loose"),
    [
        ("samples", ["stand-in"], ["real", "stand-in"]),
        ("modes", ["blind"], ["blind", "masked"]),
        ("approval", "manual", "automatic"),
        ("max_rho_per_study", 0.5, 0.6),
        ("max_rho_total", 2, math.inf),
        ("max_rows_exposed", 0, 1),
        ("max_results", 5, 6),
        ("min_rows", 50, 49),
        ("max_altered_share", 0.1, 0.2),
        ("show_columns", False, True),
        ("show_class_mix", False, True),
        ("simulation", False, True),
    ],
)
def test_a_looser_setting_needs_a_new_approval_and_a_stricter_one_does_not(setting, strict, loose):
    stricter, looser = scope(**{setting: strict}), scope(**{setting: loose})
    stored = Approval(officer="o", time="t", digest=looser.digest(), scope=looser).to_json()
    assert stricter.beyond(Approval.from_json(stored).scope) == []
    (change,) = looser.beyond(stricter)
    assert change.startswith(setting)
    assert looser.digest() != stricter.digest()


def test_every_setting_of_the_policy_has_a_direction():
    assert set(_STRICTER) == set(Policy.model_fields)


@pytest.mark.parametrize("field", ["schema_digest", "source", "query", "mapping"])
def test_another_cohort_needs_a_new_approval(field):
    (change,) = scope({"data": ADULTS.model_copy(update={field: "other"})}).beyond(scope())
    assert change == f'the data set "data" differs in its {field.removesuffix("_digest")}'


def test_a_data_set_may_be_renamed_or_taken_away_but_not_added():
    assert scope({"renamed": ADULTS}).beyond(scope()) == scope({}).beyond(scope()) == []
    assert scope().beyond(scope({})) == ['the data set "data" is new']


def test_a_password_is_no_part_of_a_cohort_but_a_urls_options_and_a_mappings_sheet_are(fed):
    def cohort(**offer):
        return Cohort.of(fed.folder, Offer(schema=fed.schema_path, **offer))

    first, *others = (
        cohort(url=f"postgresql+psycopg://me{rest}", query="SELECT 1")
        for rest in (":secret@db/ward", ":new@db/ward", "@db/ward?password=secret", "@db/ward?host=other")
    )
    assert [other == first for other in others] == [True, True, False]
    assert first.source == "postgresql://me@db/ward"
    (fed.folder / "mapping.toml").write_text('format = 1\nsheet = "children"\n')
    assert cohort(path="all.xlsx", mapping="mapping.toml").source == "all.xlsx, sheet children"


def test_a_site_that_never_recorded_an_approval_needs_none(fed):
    fed.set_policy("a", show_columns=True)
    assert fed.site("a").unapproved_changes() == []


def test_an_approval_outlives_a_restore_of_an_older_ledger(fed, tmp_path):
    site = fed.site("a")
    back_up(site, tmp_path / "backup")
    site.approve_policy(site.scope, "The privacy office")
    site.ledger.close()
    shutil.copy(tmp_path / "backup/ledger.sqlite", site.folder)
    fed.set_policy("a", show_columns=True)
    site = Site(site.folder)
    recovery.check_folder(site)
    with pytest.raises(InputError, match="show_columns is true, and was false"):
        site.check_approval()


def approved(fed):
    site = fed.site("a")
    (site.folder / "mapping.toml").write_text("format = 1\n")
    offer = Offer(schema=fed.schema_path, path=fed.files["a"], mapping="mapping.toml")
    config = site.config.model_copy(update={"datasets": {"data": offer}})
    (site.folder / "site.toml").write_text(config.commented())
    site.approve_policy(site.scope, "The privacy office")
    return site


def test_a_mapping_that_points_the_outcome_elsewhere_needs_a_new_approval_and_a_comment_does_not(fed):
    site = approved(fed)
    (site.folder / "mapping.toml").write_text('# Checked.\nformat = 1\ncache = "elsewhere"\n')
    assert site.unapproved_changes() == []
    (site.folder / "mapping.toml").write_text('format = 1\n[columns.sick]\nname = "hiv"\n')
    assert site.unapproved_changes() == ['the data set "data" differs in its mapping']
    assert 'sick from "hiv"' in " ".join(point for _, points in joining_page(site.folder) for point in points)


def test_a_grant_after_an_approval_counts_only_with_the_next_one(fed):
    site, policy = approved(fed), Policy(max_rho_total=2)
    seen = site.scope
    site.grant(Amounts(rho=100), "Anyone", "More studies")
    assert "A GRANT OF rho 100 GOES BEYOND" in dict(joining_page(site.folder))["Approval"][0]
    site.approve_policy(seen, "An officer who was shown no grant")
    assert site.ledger.allowed(policy).rho == 2
    site.approve_policy(site.scope, "The privacy office")
    assert site.ledger.allowed(policy).rho == 102
    assert "Nothing goes beyond" in dict(joining_page(site.folder))["Approval"][0]
