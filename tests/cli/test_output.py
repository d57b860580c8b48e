import pytest
from typer.testing import CliRunner

from kinscore.errors import InputError
from kinscore_cli.main import app

INPUTS = {
    "a.csv": "age\n30\n40\n",
    "b.csv": "age\n50\n60\n",
    "study.toml": "columns.age = { low = 0, high = 110 }",
    "ours.toml": "columns.age.scale = 1",
}


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def a_site_and_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in INPUTS.items():
        (tmp_path / name).write_text(text)
    run("site init a --coordinator localhost:1 --data a.csv --schema study.toml --mapping ours.toml --dir a")


@pytest.mark.parametrize("option", ["--csv", "--report"])
@pytest.mark.parametrize("target", ["a.csv", "study.toml", "ours.toml"])
@pytest.mark.parametrize(
    "command",
    [
        "site result --dir a",
        "compare a.csv b.csv --schema study.toml --mapping a=ours.toml",
        "simulate a.csv b.csv --schema study.toml --mapping a=ours.toml",
    ],
)
def test_a_result_never_replaces_the_data_the_schema_or_a_mapping(tmp_path, command, target, option):
    with pytest.raises(InputError, match="is one of the inputs"):
        run(f"{command} {option} {target}")
    assert (tmp_path / target).read_text() == INPUTS[target]


def test_an_export_is_not_written_under_the_name_of_another_format():
    with pytest.raises(InputError, match=r"rows\.csv would hold Parquet"):
        run("site export --out rows.csv --dir a")
