import sqlite3

import pandas as pd
import pytest

from kinscore.settings import Settings
from kinscore.study.disclosures import leaving
from kinscore_site.config import Offer, SiteConfig
from kinscore_site.review import joining_page, study_page, to_html
from kinscore_site.review.wording import ANNEX
from kinscore_wire.codec import settings_to_wire
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1.study_pb2 import Terms


def text(page):
    return " ".join(f"{heading} {' '.join(points)}" for heading, points in page)


def before_the_annex(page):
    return text(page[: [heading for heading, _ in page].index(ANNEX)])


def offer_query(fed, query):
    with sqlite3.connect(fed.folder / "ward.sqlite") as ward:
        pd.read_csv(fed.files["a"]).to_sql("visits", ward, index=False, if_exists="replace")
    offer = Offer(schema=fed.schema_path, url=f"sqlite:///{fed.folder}/ward.sqlite", query=query)
    config = SiteConfig.load(fed.folders["a"]).model_copy(update={"datasets": {"data": offer}})
    (fed.folders["a"] / "site.toml").write_text(config.commented())


def test_the_page_names_the_source_the_query_and_the_cohorts_size_and_what_changed_since_its_approval(fed):
    offer_query(fed, "SELECT * FROM visits")
    site = fed.site("a")
    site.approve_policy(site.scope, "The privacy office")
    assert "The cohort is 150 rows" in text(joining_page(site.folder))
    offer_query(fed, "SELECT * FROM visits\nWHERE age < 50 AND ward <> '<b>'")
    page, younger = joining_page(site.folder), (pd.read_csv(fed.files["a"]).age < 50).sum()
    for words in ("ward.sqlite", "visits WHERE age < 50", f"is {younger} rows", "differs in its query"):
        assert words in before_the_annex(page)
    assert "<b>" not in to_html(page)
    assert "age &lt; 50" in to_html(page)


@pytest.mark.parametrize("samples", [["stand-in"], ["stand-in", "real"]])
def test_the_page_lists_all_that_can_leave_and_warns_of_real_rows_only_where_they_can(fed, samples):
    fed.set_policy("a", samples=samples, max_rho_total=2.0, max_rows_exposed=60)
    plain = before_the_annex(joining_page(fed.folders["a"]))
    assert all(entry.what in plain for entry in leaving(["masked", "blind"], samples))
    # The normal distribution at 0.5 and at 1.
    assert "at most 70 times in 100" in plain
    assert "at most 85 times in 100" in plain
    # And at 1 - 2.326 and at 2 - 2.326.
    assert plain.index("at most 10 in 100") < plain.index("at most 38 in 100") < plain.index("Whose data")
    assert ("at most 60 of the 150 rows (40%)" in plain) == ("REAL ROWS" in plain) == ("real" in samples)


def test_data_that_cannot_be_read_still_gives_a_page_with_no_cell_in_it(fed):
    fed.files["a"].write_text("age,pulse,ward,sick\n" + "Smith-1947,70,north,no\n" * 60)
    page = text(joining_page(fed.folders["a"]))
    assert "SIZE IS UNKNOWN" in page
    assert "Smith" not in page


@pytest.mark.parametrize(
    ("sample", "stated", "expected"),
    [
        ("real", {"purpose": "Plan a trial", "keep_days": 30}, ["Plan a trial", "30 days", "75 of the 150"]),
        ("stand-in", {}, ["states no purpose", "states no period", "No real row leaves"]),
    ],
)
def test_a_studys_page_shows_its_purpose_its_period_and_its_sample(fed, sample, stated, expected):
    terms = Terms(
        study="s",
        frame_study="s",
        operator=Identity.load(fed.operator).holder.der,
        schema_digest=fed.schema.digest(),
        settings=settings_to_wire(Settings.for_study(sample, mode="masked", rows=75)),
        sites=["a", "b"],
        **stated,
    )
    site = fed.site("a")
    site.ledger.enter("s", terms.SerializeToString(), "pending")
    page = text(study_page(site, site.entry("s")))
    assert all(words in page for words in expected)
    assert "before you agree" not in page
    pd.read_csv(fed.files["a"]).eval("pulse = pulse * (1 + 9 * (index < 12))").to_csv(
        fed.files["a"], index=False
    )
    assert 'column "pulse"' in text(study_page(site, site.entry("s"))).partition("before you agree")[2]
