from importlib.util import find_spec

import numpy as np
import pytest
from typer.testing import CliRunner

import kinscore
from kinscore.data.schema import Schema
from kinscore.errors import InputError
from kinscore_cli.commands import embed, federation, schema
from kinscore_cli.questions import confirm


def run(app, line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def two_sites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name, scale in (("a", 1), ("b", 100)):
        rows = (f"P{at},{scale * (1.5 + at / 100)},{at % 7},{at % 2}\n" for at in range(40))
        (tmp_path / f"{name}.csv").write_text("mrn,height,visits,dead\n" + "".join(rows))


def test_sites_draft_apart_merge_and_check(tmp_path):
    for name in "ab":
        drafted = run(schema.app, f"draft {name}.csv --label dead --out {name}.toml")
        assert '"mrn": identifiers' in drafted.stderr
    assert (tmp_path / "a.toml").read_text().startswith("# DRAFT: a person must review")
    merged = run(schema.app, "merge a.toml b.toml")
    assert '"height" has very unlike bounds' in merged.stderr
    (tmp_path / "study.toml").write_text(merged.stdout)
    checked = run(schema.app, "check a.csv --schema study.toml")
    assert checked.exit_code == 0
    assert Schema.load("study.toml").digest() in checked.stdout and "can be scored: 40 rows" in checked.stdout


def test_check_goes_through_every_file_and_exits_with_2(tmp_path):
    run(schema.app, "draft a.csv --label dead --out a.toml")
    (tmp_path / "c.csv").write_text("height,dead\n1.6,0\ntall,0\n1.7,0\n")
    checked = run(schema.app, "check absent.csv c.csv a.csv --schema a.toml")
    assert checked.exit_code == 2
    for text in (
        "absent.csv: No such file",
        'no column "visits"',
        '"tall" is not a number',
        "a.csv can be scored",
    ):
        assert text in checked.stdout


def test_a_reviewed_draft_is_not_replaced_by_accident(tmp_path):
    (tmp_path / "a.toml").write_text("reviewed")
    with pytest.raises(InputError, match="--force"):
        run(schema.app, "draft a.csv --label dead --out a.toml")
    assert (tmp_path / "a.toml").read_text() == "reviewed"


@pytest.mark.skipif(not all(map(find_spec, ("torch", "timm"))), reason="the embed extra is not installed")
def test_a_trained_encoder_reaches_another_site_as_a_file(tmp_path, monkeypatch):
    np.savez("public.npz", x=np.random.default_rng(0).random((20, 6)), y=[0, 1] * 10)
    run(schema.app, "draft public.npz --out draft.toml")
    train = "train public.npz --schema draft.toml --epochs 1 --dimensions 3 --out study.toml"
    with pytest.raises(InputError, match="no privacy budget covers them"):
        run(embed.app, train)
    assert run(embed.app, f"{train} --public").exit_code == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another site"))
    assert run(schema.app, "check public.npz --schema study.toml").exit_code == 2
    assert (
        run(embed.app, "add encoder.safetensors").stdout.strip() == Schema.load("study.toml").embedding.digest
    )
    checked = run(schema.app, "check public.npz --schema study.toml")
    assert (checked.exit_code, "(3 features)" in checked.stdout) == (0, True)


def test_one_site_drafts_and_another_maps(tmp_path):
    run(schema.app, "draft a.csv --label dead --out study.toml")
    (tmp_path / "b.csv").write_text((tmp_path / "b.csv").read_text().replace("visits,dead", "n_visit,Died"))
    assert 'no column "visits"' in run(schema.app, "check b.csv --schema study.toml").stdout
    mapped = run(schema.app, "map b.csv --schema study.toml --out b.toml")
    assert "Matched 2 columns, and left 1" in mapped.stderr and "from cm to m" in mapped.stderr
    assert run(schema.app, "check b.csv --schema study.toml --mapping b.toml").exit_code == 2
    confirm(tmp_path / "b.toml", "height")
    checked = run(schema.app, "check b.csv --schema study.toml --mapping b.toml")
    assert (checked.exit_code, "Fix:" in checked.stdout) == (0, False)


def test_a_draft_is_private_says_so_and_leaves_stray_words_to_the_site_s_mapping(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(path.read_text().replace("visits", "vis\x1b[2J\x9bits").replace(",1.53,", ",see letter,"))
    drafted = run(schema.app, "draft a.csv --label dead --out a.toml")
    draft, mapping = tmp_path / "a.toml", tmp_path / "a.mapping.toml"
    assert "see letter" not in draft.read_text() + drafted.stderr and "see letter" in mapping.read_text()
    printed = run(schema.app, "draft a.csv --label dead").stdout
    assert (drafted.stderr + printed).replace("\n", "").isprintable()
    assert Schema.from_toml(printed, "") == Schema.load(draft)
    assert [each.stat().st_mode & 0o077 for each in (draft, mapping)] == [0, 0]
    confirm(mapping, "height")
    assert run(schema.app, "check a.csv --schema a.toml --mapping a.mapping.toml").exit_code == 0
    run(federation.app, "init x --dir authority")
    for command in ("invite b --coordinator hub:1", "publish"):
        with pytest.raises(InputError, match=r"a\.toml is a draft"):
            run(federation.app, f"{command} --schema a.toml --dir authority")


def test_a_draft_s_open_question_is_told_again_by_compare_or_stops_it(tmp_path):
    rows = "".join(f"{at % 17},{at % 2},{at % 3 // 2},{100 + 7 * at}\n" for at in range(60))
    (tmp_path / "c.csv").write_text("age,censor,relapse,days\n" + rows)
    run(schema.app, "draft c.csv --label relapse --drop days --out safe.toml")
    run(schema.app, "draft c.csv --label censor --time days --horizon 300 --out unsafe.toml")
    sites = {"a": "c.csv", "b": "c.csv"}
    assert "looks like a further outcome" in str(kinscore.compare(sites, schema="safe.toml").warnings)
    with pytest.raises(InputError, match="Which is it here"):
        kinscore.compare(sites, schema="unsafe.toml")
