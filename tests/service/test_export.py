import json
import math

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from kinscore.errors import InputError
from kinscore_cli.commands.site import app
from tests.federation import write_site


def exported(fed, name, *options):
    """The rows that `site export` writes, what they say of themselves, and what it printed."""
    path = fed.folder / f"{name} [1].parquet"
    arguments = ["export", "--dir", str(fed.folders[name]), "--out", str(path), *options]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert path.stat().st_mode & 0o077 == 0
    with path.open("rb") as file:
        about = json.loads(pl.read_parquet_metadata(file)["kinscore"])
    return pl.read_parquet(path, glob=False), about, printed


def test_exports_hold_each_sites_rows_in_the_one_pooled_scale(federation):
    policy = {"simulation": True} | dict.fromkeys(("max_rho_per_study", "max_rho_total"), math.inf)
    fed = federation(["a", "b"], label="pulse", policy=policy)
    with pytest.raises(InputError, match="No study has given this site a finished frame"):
        exported(fed, "a")
    study = fed.start().run(sample="real", rho=math.inf, rows=100).id
    for name in list(fed.processes):
        fed.kill(name)

    sent = fed.audit("a", "sent")
    (a, about, _), (b, other, _) = exported(fed, "a"), exported(fed, "b", study)
    source = pl.concat([pl.read_csv(path) for path in fed.files.values()])
    age = source["age"].to_numpy()
    assert pl.concat([a, b])["age"].to_numpy() == pytest.approx((age - age.mean()) / age.std(), abs=0.01)
    assert about | {"site": "b"} == other
    assert (about["study"], about["target"], about["classes"]) == (study, "pulse", None)
    restored = a[about["features"]].to_numpy() * about["scale"] + about["centre"]
    assert restored[:, 0] == pytest.approx(age[:150])
    assert np.array_equal(
        restored[:, about["features"].index("ward=east")] > 0.5, source["ward"][:150] == "east"
    )
    assert a["pulse"].to_numpy() == pytest.approx(source["pulse"][:150].to_numpy(), abs=5)
    assert fed.audit("a", "sent") == sent and len(fed.audit("a", "rows exported")) == 1

    write_site(fed.files["a"], seed=5, rows=120)
    with pytest.raises(InputError, match="exists"):
        exported(fed, "a")
    rows, _, printed = exported(fed, "a", "--force")
    assert len(rows) == 120 and "changed since the study" in printed
