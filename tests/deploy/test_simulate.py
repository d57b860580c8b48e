"""What deploy/simulate.py decides before it starts a container."""

import subprocess

import pytest

from deploy.simulate import TAKE_GUESSES, find_sites, make_parser
from kinscore.data.questions import Question, as_checks


@pytest.fixture
def sites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def sites(files, *options):
        for name in files:
            (tmp_path / name).touch()
        return find_sites(make_parser().parse_args([".", *options]))

    return sites


def test_hidden_files_notes_the_schema_and_mappings_are_not_sites(sites):
    files = ["b.csv", "a.xlsx", ".DS_Store", "README.md", "schema.toml", "b.toml"]
    found = sites(files, "--schema", "schema.toml", "--mapping", "b=b.toml")
    assert [(site.name, site.mapping and site.mapping.name) for site in found] == [
        ("a", None),
        ("b", "b.toml"),
    ]


def test_files_that_differ_only_in_their_extension_keep_it(sites):
    assert [site.name for site in sites(["a.csv", "a.tsv"], "--no-label")] == ["a.csv", "a.tsv"]


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        (["a.csv"], ["--label", "y"], "at least two sites"),
        (["a.csv", "b.csv"], [], "Give either --schema"),
        (["a.csv", "b.csv"], ["--schema", "absent.toml"], "absent.toml is not a file"),
        (["a.csv", "b.csv", "c.toml"], ["--label", "y", "--mapping", "c=c.toml"], "the sites are a, b"),
    ],
)
def test_wrong_options_are_named(sites, files, options, cause):
    with pytest.raises(ValueError, match=cause):
        sites(files, *options)


def test_only_the_safe_guesses_of_a_schema_are_taken(tmp_path):
    checks = as_checks([Question("age", "Is 0 a gap?", safe=True), Question("sick", "Is 2 a death?")])
    safe, unsafe = (f'check = "{text}"\n' for text in checks.values())
    (tmp_path / "schema.toml").write_text(safe + unsafe)
    script = TAKE_GUESSES.replace("/tmp/", "").replace("/exchange/", "")
    subprocess.run(["sh", "-euc", script], cwd=tmp_path, check=True)
    assert [(tmp_path / name).read_text() for name in ("guesses", "schema.toml")] == [safe, unsafe]
