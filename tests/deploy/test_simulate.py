"""What deploy/simulate.py decides before it starts a container."""

import pytest

from deploy.simulate import find_sites, make_parser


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
