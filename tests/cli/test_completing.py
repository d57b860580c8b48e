from pathlib import Path

import pytest
from typer.testing import CliRunner

from kinscore.errors import InputError
from kinscore_cli.main import app
from kinscore_site.config import SiteConfig
from kinscore_site.policy.catalogue import Catalogue

SCHEMA = 'columns = { dose = { low = 0, high = 9 }, ward = { categories = ["Nord", "Süd"] } }'
CLEAN = "dose,ward\n" + "".join(f"{at / 8},{['Nord', 'Süd'][at % 2]}\n" for at in range(60))
GERMAN = "Export\n" + CLEAN.replace(",", ";").replace(".", ",") + "Summe;221,25\n"
OLDER = '# The owner\'s note.\nformat = 1\nseparator = ";"\nfooter = true\n\n[columns.ward]\nname = "ward"\n'


def site(*arguments):
    result = CliRunner().invoke(app, ["site", *arguments])
    return f"{result.output} {result.exception}"


def opened():
    return Catalogue(Path(), "a").open(SiteConfig.load(Path()).datasets["default"])


@pytest.fixture
def init(tmp_path, monkeypatch):
    def init(content, *options):
        Path("study.toml").write_text(SCHEMA, encoding="utf-8")
        Path("rows.csv").write_bytes(content)
        site(
            "init",
            "a",
            "--coordinator",
            "localhost:1",
            "--schema",
            "study.toml",
            "--data",
            "rows.csv",
            *options,
        )

    monkeypatch.chdir(tmp_path)
    return init


def test_an_older_mapping_is_completed_by_the_command_that_the_refusal_names(init):
    Path("ours.toml").write_text("format = 1\n")
    init(CLEAN.encode(), "--mapping", "ours.toml")
    clean = next(opened().dataset.batches()).x.tolist()
    Path("ours.toml").write_text(OLDER)
    Path("rows.csv").write_bytes(GERMAN.encode("cp1252"))
    assert "`kinscore site complete`" in site("check")
    with pytest.raises(InputError, match="`kinscore site complete`"):
        opened()
    said = site("complete")
    assert "new snapshot" in said and "read as cp1252" in said and "is read as 1.234" in said
    completed = Path("ours.toml").read_text(encoding="utf-8")
    assert completed.endswith(OLDER)
    with pytest.raises(InputError, match="open question"):
        opened()
    Path("ours.toml").write_text("\n".join(line for line in completed.split("\n") if line[:5] != "check"))
    assert next(opened().dataset.batches()).x.tolist() == clean


def test_a_clean_export_needs_no_mapping_and_keeps_its_snapshot(init):
    init(CLEAN.encode())
    before = opened().snapshot
    assert "lacks nothing" in site("complete")
    assert (opened().snapshot, list(Path().glob("mapping*"))) == (before, [])


def test_a_new_site_gets_a_private_mapping_where_its_file_needs_one(init):
    init(CLEAN.replace(",", "\t").encode())
    assert opened().dataset.rows == 60
    assert Path("mapping-default.toml").stat().st_mode & 0o077 == 0
