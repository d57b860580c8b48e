"""The question that a study asks of an approved schema: its outcome, its columns and its cohort."""

import numpy as np
import polars as pl

from kinscore.data.schema import Schema
from kinscore_site.review import joining_page
from tests.commands import command
from tests.federation import write_site


def test_a_second_outcome_in_a_cohort_takes_one_command_and_an_open_question_costs_nothing(
    federation, tmp_path
):
    files = {name: write_site(tmp_path / f"{name}.csv", seed, rows=400) for seed, name in enumerate("abc")}
    for path in files.values():
        pl.read_csv(path).with_columns(died=np.random.default_rng(0).integers(0, 2, 400)).write_csv(path)
    fed = federation(files)
    text = fed.schema.to_toml().replace("check = ", "# ") + "\n[cohort]\nage = { from = 50 }\n"
    fed.schema_path.write_text(text)
    assert [outcome.name for outcome in Schema.load(fed.schema_path).outcomes] == ["died"]
    config = fed.folders["c"] / "site.toml"
    config.write_text(
        config.read_text().replace("[datasets.data]", '[datasets.data]\nmapping = "mapping.toml"')
    )
    (fed.folders["c"] / "mapping.toml").write_text('[columns.pulse]\ncheck = "Is 99 a code?"\nmissing = [99]')
    fed.start()

    asked = ["--schema", fed.schema_path, "--label", "died", "--drop", "ward", "--dir", fed.operator]
    status, study = command("study", "submit", *asked)
    assert status == 0
    ended = fed.wait(study.split()[-1])
    result = fed.client.result(ended.id)
    assert [(pair.a, pair.b) for pair in result.pairs if pair.score is not None] == [("a", "b")]
    assert (result.label, result.methods.predictors) == ("died", ("age", "pulse"))
    assert result.methods.cohort == "age is 50 or more"
    assert fed.site("c").ledger.spent().rho == 0
    status, said = command("site", "check", "--dir", fed.folders["c"])
    assert status == 2 and "Is 99 a code?" in said
    page = str(joining_page(fed.folders["a"]))
    assert "where age is 50 or more" in page and "as its label: died" in page
