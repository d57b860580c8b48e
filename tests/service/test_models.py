import json

from typer.testing import CliRunner

from kinscore_cli.main import app


def test_a_site_writes_its_own_model_and_the_federations_without_sending_anything(federation):
    fed = federation(["a", "b"])
    fed.start().run(rows=50)
    for name in list(fed.processes):
        fed.kill(name)
    sent = fed.audit("a", "sent")

    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    def model(name, *options):
        path = fed.folder / f"{name}{len(options)}.json"
        run("site", "model", "--dir", fed.folders[name], "--out", path, *options)
        assert path.stat().st_mode & 0o077 == 0
        return json.loads(path.read_text())

    own, shared = model("a"), model("a", "--shared")
    assert (own["covered_by_rho"], own["member"], own["peers"]) == (False, "a", ["b"])
    assert shared == model("b", "--shared")
    assert shared["covered_by_rho"]
    assert "fitted_to" not in shared
    assert fed.audit("a", "sent") == sent
    rows = len(fed.files["b"].read_text().splitlines())
    assert len(run("predict", fed.folder / "a0.json", fed.files["b"]).splitlines()) == rows
    assert json.loads(run("validate", fed.folder / "a0.json", fed.files["b"], "--json"))["auc"] > 0.6
