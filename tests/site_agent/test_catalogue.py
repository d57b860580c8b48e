import pytest

from kinscore.data.draft.drafting import draft, profile
from kinscore.errors import RefusedError
from kinscore_site.catalogue import Catalogue
from kinscore_site.config import Offer, Policy
from tests.federation import write_site

OFFER = Offer(schema="schema.toml", path="data.csv", mapping="mapping.toml")
DATES = """format = 1
[label]
name = "sick"
classes = ["no", "yes"]
[columns.seen]
kind = "date"
low = 2020-01-01
high = 2021-01-01
"""
VISITS = """format = 1
identifier = "id"
dated_by = "visit"
[label]
name = "sick"
classes = ["no", "yes"]
[columns.x]
kind = "number"
low = 0
high = 9
"""


@pytest.fixture
def catalogue(tmp_path):
    schema, _ = draft([profile("a", write_site(tmp_path / "data.csv", 0), label="sick")])
    (tmp_path / "schema.toml").write_text(schema.to_toml())
    (tmp_path / "mapping.toml").write_text("format = 1")
    return Catalogue(tmp_path, "a")


def test_a_snapshot_follows_the_content_and_the_mapping_but_not_the_files_name(catalogue, tmp_path):
    first = catalogue.open(OFFER).snapshot
    (tmp_path / "data.csv").rename(tmp_path / "renamed.csv")
    renamed = OFFER.model_copy(update={"path": tmp_path / "renamed.csv"})
    assert catalogue.open(renamed).snapshot == first
    (tmp_path / "mapping.toml").write_text("format = 1\n[columns.age]\nscale = 1.1")
    assert catalogue.open(renamed).snapshot != first


def test_a_study_keeps_its_snapshot_while_another_reads_newer_data(catalogue, tmp_path):
    first = catalogue.open(OFFER).snapshot
    write_site(tmp_path / "data.csv", 1, rows=90)
    assert catalogue.open(OFFER, refresh=True).dataset.rows == 90
    assert catalogue.open(OFFER, snapshot=first).dataset.rows == 150


@pytest.mark.parametrize(
    ("schema", "table", "setting"),
    [
        (None, "age;pulse;ward;sick\n50,5;70;north;yes\n51,503;80;east;no\n", 'decimal = ","'),
        (None, "age;pulse;ward;sick\n50,5;70;north;yes\n1 051,503;80;east;no\n", 'decimal = ","'),
        (VISITS, "id;visit;x;sick\n1;1,100;1;yes\n1;2;2;no\n2;1,5;3;no\n", 'decimal = ","'),
        (DATES, "seen,sick\n13/01/2020,yes\n01/02/2020,no\n", "day_first = true"),
    ],
)
def test_one_row_may_not_decide_how_the_others_are_read(catalogue, tmp_path, schema, table, setting):
    if schema:
        (tmp_path / "schema.toml").write_text(schema)
    (tmp_path / "data.csv").write_text(table)
    policy = Policy(min_rows=1, max_altered_share=1)
    with pytest.raises(RefusedError, match=f"must state: {setting.split()[0]}"):
        policy.check_data(catalogue.open(OFFER).dataset)
    (tmp_path / "mapping.toml").write_text(f"format = 1\n{setting}")
    policy.check_data(catalogue.open(OFFER).dataset)
