import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from kinscore.errors import InputError
from kinscore_cli.joining.source import offered_source
from kinscore_cli.main import app
from kinscore_cli.questions import confirm


def test_a_site_set_up_on_a_query_reads_it_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("ward.db")) as database, database:
        database.execute("CREATE TABLE stays (age)")
        database.executemany("INSERT INTO stays VALUES (?)", [[age] for age in range(100)])
    (tmp_path / "study.toml").write_text("columns.age = { low = 0, high = 110 }")
    source = ["--url", "sqlite:///ward.db", "--query", 'SELECT "age" FROM stays\nWHERE age >= 18']
    init = ["site", "init", "a", "--coordinator", "localhost:1", "--schema", "study.toml", "--dir", "site"]
    assert CliRunner().invoke(app, [*init, *source]).exit_code == 0
    monkeypatch.chdir("site")
    assert "82 rows" in CliRunner().invoke(app, ["site", "check"]).output


def test_half_a_source_or_two_are_refused(tmp_path):
    for given, message in [
        ((None, "sqlite://", None), "needs a --query"),
        ((None, None, "SELECT 1"), "Give --url"),
        ((tmp_path, "sqlite://", "SELECT 1"), "either"),
        ((None, "no URL", "SELECT 1"), "not of the form"),
    ]:
        with pytest.raises(InputError, match=message):
            offered_source(*given)


def test_a_site_whose_people_repeat_is_asked_at_its_set_up_and_by_any_later_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{at},{at % 70}\n" for at in range(100)]
    (tmp_path / "study.toml").write_text("columns.age = { low = 0, high = 110 }")
    for site, times in (("late", 1), ("early", 2)):
        (tmp_path / "a.csv").write_text("mrn,age\n" + "".join(rows * times))
        init = f"site init a --coordinator localhost:1 --schema study.toml --data a.csv --dir {site}"
        assert CliRunner().invoke(app, init.split()).exit_code == 0
    for site, way_out in (("late", "site complete"), ("early", "open question")):
        refusal = str(CliRunner().invoke(app, ["site", "check", "--dir", site]).exception)
        assert '"mrn" repeat' in refusal and way_out in refusal
    confirm(next(tmp_path.glob("early/mapping*.toml")), None)
    assert "100 rows" in CliRunner().invoke(app, ["site", "check", "--dir", "early"]).output
