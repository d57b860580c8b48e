"""Record a used federation with the last release's code, into `recorded/2`.

    python=$(python -m tests.release.environment)
    $python -m pip install torch safetensors xlsxwriter
    $python -m tests.release.record

The recording stands for what users have stored. Never make it again to get a test to pass.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, closing, redirect_stdout
from datetime import timedelta
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from kinscore.data.schema import Schema
from kinscore_cli.main import main
from kinscore_coordinator import Client
from kinscore_wire import admissions, authority, certificates
from tests.postgres import free_port
from tests.release.environment import COMMIT, ROOT
from tests.release.keys import key_of, strip_key, write_key

RECORDED = Path(__file__).parent / "recorded" / "2"
FILES = {"Ashby": "rows.csv", "Brook": "rows.csv", "Cedar": "rows.parquet", "Dale": "rows.xlsx"}
TRIO = ["Ashby", "Brook", "Cedar"]
WITH_VISITS = ["Ashby", "Cedar"]
OTHER_LABELS = {
    "event": ["--label", "died", "--time", "days", "--horizon", 300, "--drop", "cost"],
    "amount": ["--label", "cost", "--drop", "died", "--drop", "days"],
    "unlabelled": ["--no-label", "--drop", "died", "--drop", "days", "--drop", "cost"],
}
CENTURY = timedelta(days=36_500)

BROOK_MAPPING = """\
format = 1
separator = ";"
decimal = ","
encoding = "cp1252"
day_first = true

[columns.pulse]
name = "Puls"
missing = ["n.b."]

[columns.weight]
name = "Körpergewicht"
unit = "lb"
scale = 0.4536

[columns.sick]
values = { ja = "yes", nein = "no" }
"""
DYING_COORDINATOR = """\
import os
from kinscore_cli.main import main
from kinscore_coordinator.store import Store

save = Store.save

async def save_and_die(self, *changed, **others):
    await save(self, *changed, **others)
    if any(getattr(record, "frame_rounds", 0) == 1 for record in changed):
        os._exit(0)

Store.save = save_and_die
main()
"""


def kinscore(*arguments):
    """Run a command in this process, where the keys and the certificates' dates are patched."""
    sys.argv = ["kinscore", *map(str, arguments)]
    with redirect_stdout(StringIO()) as printed:
        try:
            main()
        except SystemExit as end:
            # `study result` exits with 1 where a pair is missing.
            assert not end.code or arguments[:2] == ("study", "result"), arguments
    return printed.getvalue()


def patients(seed, rows=160):
    rng = np.random.default_rng(seed)
    sick = rng.random(rows) < 0.4
    pulse = rng.normal(75 + 10 * sick + 3 * seed, 9).round(1)
    return pl.DataFrame(
        {
            "age": rng.normal(55 + 8 * sick, 8).round().astype(int),
            "pulse": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, pulse)).fill_nan(None),
            "weight": rng.normal(78, 11, rows).round(1),
            "ward": rng.choice(["north", "south", "east"], rows),
            "admitted": np.datetime64("2020-01-01") + rng.integers(700, size=rows),
            "sick": np.where(sick, "yes", "no"),
        }
    )


def visits(seed, rows=200):
    rng = np.random.default_rng(10 + seed)
    age, pulse = rng.normal(60, 10, rows), rng.normal(75 + 2 * seed, 9, rows)
    death, lost = rng.exponential(600 * np.exp((60 - age) / 15)), rng.uniform(100, 1500, rows)
    return pl.DataFrame(
        {
            "age": age.round().astype(int),
            "pulse": pulse.round(1),
            "cost": (30 * age + 5 * pulse + rng.normal(0, 200, rows)).round(2),
            "days": np.ceil(np.minimum(death, lost)).astype(int),
            "died": (death < lost).astype(int),
        }
    )


def write_data():
    for name in FILES:
        Path(name).mkdir(mode=0o700)
    patients(0).write_csv("Ashby/rows.csv")
    german = patients(1).select(
        "age",
        pl.col("pulse").cast(str).str.replace(".", ",", literal=True).fill_null("n.b.").alias("Puls"),
        pl.format("{} lb", (pl.col("weight") / 0.4536).round().cast(int)).alias("Körpergewicht"),
        "ward",
        pl.col("admitted").dt.strftime("%d.%m.%Y"),
        pl.col("sick").replace({"yes": "ja", "no": "nein"}),
    )
    Path("Brook/rows.csv").write_text(german.write_csv(separator=";"), encoding="cp1252")
    Path("Brook/mapping.toml").write_text(BROOK_MAPPING, encoding="utf-8")
    patients(2).write_parquet("Cedar/rows.parquet")
    patients(3).write_excel("Dale/rows.xlsx")
    drafted = [f"{name}/{file}" for name, file in FILES.items() if name != "Brook"]
    kinscore("schema", "draft", *drafted, "--label", "sick", "--out", "schema.toml")
    with Path("schema.toml").open("a") as schema:
        schema.write('\n[columns.admitted]\nkind = "date"\nlow = 2020-01-01\nhigh = 2021-12-31\n')
    for seed, name in enumerate(WITH_VISITS):
        visits(seed).write_csv(f"{name}/visits.csv")
    for name, options in OTHER_LABELS.items():
        files = (f"{site}/visits.csv" for site in WITH_VISITS)
        kinscore("schema", "draft", *files, *options, "--out", f"{name}.toml")


def edit(path, *changes):
    text = Path(path).read_text()
    for old, new in changes:
        assert old in text, (path, old)
        text = text.replace(old, new)
    Path(path).write_text(text)


def provision(address):
    certificates.create_key = write_key
    # So that no certificate is out of date on any clock that will run the tests.
    authority._CLOCK_SKEW = CENTURY / 4
    signer = authority.Authority.create(Path("authority"), "Recorded", 5 * CENTURY)
    kinscore("coordinator", "init", "--host", "127.0.0.1", "--listen", address, "--dir", "coordinator")
    edit("coordinator/coordinator.toml", ("approval_days = 14", f"approval_days = {5 * CENTURY.days}"))
    kinscore("operator", "init", "operator", "--coordinator", address, "--dir", "operator")
    for name in (*FILES, "Elm"):
        kinscore(
            "site", "init", name, "--coordinator", address, "--dir", name, *["--automatic"] * (name in TRIO)
        )
    for name, file in FILES.items():
        with Path(name, "site.toml").open("a") as config:
            config.write(f'[datasets.patients]\nschema = "../schema.toml"\npath = "{file}"\n')
            config.write('mapping = "mapping.toml"\n' * (name == "Brook"))
            for label in OTHER_LABELS if name in WITH_VISITS else ():
                config.write(f'[datasets.{label}]\nschema = "../{label}.toml"\npath = "visits.csv"\n')
        if name in TRIO:
            edit(f"{name}/site.toml", ('samples = [ "stand-in", ]', 'samples = ["stand-in", "real"]'))
    for name in ("Ashby", "Brook"):
        edit(
            f"{name}/site.toml",
            *((f"{key} = false", f"{key} = true") for key in ("show_columns", "show_class_mix")),
        )
    for role, names in (
        ("coordinator", ["coordinator"]),
        ("operator", ["operator"]),
        ("site", [*FILES, "Elm"]),
    ):
        requests = [authority.Request.load(Path(name, "request.csr")) for name in names]
        for name, credential in zip(names, signer.sign(requests, role, 5 * CENTURY), strict=True):
            Path(name, "credential.json").write_text(credential.model_dump_json(indent=1))
    kinscore("federation", "revoke", "Elm", "--dir", "authority")
    shutil.rmtree("Elm")
    shutil.copy("authority/roster.json", "coordinator")
    for name in FILES:
        kinscore("site", "grant", "--officer", "officer", "--reason", "tests", "--rho", 20, "--dir", name)


def invite(address):
    """One invitation that stays open, and an officer's approval."""
    signer = authority.Authority(Path("authority"))
    kinscore(
        "federation", "publish", "--coordinator", address, "--schema", "schema.toml", "--dir", "authority"
    )
    with patch.object(certificates, "new_key", lambda: key_of("invitation")):
        admissions.invite(signer, {"Fir": Path("Fir.invitation")}, "site", 4 * CENTURY)
    strip_key(Path("Fir.invitation"))
    kinscore("site", "approve", "--policy", "--officer", "The privacy office", "--yes", "--dir", "Cedar")


def use(stack, address):
    """Leave a study in each state, and one for each kind of label."""

    def start(name, program=("-m", "kinscore_cli")):
        role = "coordinator" if name == "coordinator" else "site"
        process = subprocess.Popen([sys.executable, *program, role, "run", "--dir", name])
        stack.callback(process.wait)
        stack.callback(process.terminate)
        return process

    def submit(name, *sites, schema="schema.toml", **terms):
        studies[name] = client.submit(schema, sites=sites, request_id=name, **{"rows": 100} | terms).id
        return studies[name]

    def finish(study, state="done"):
        assert (status := client.wait(study)).state == state, status

    def await_online(*names):
        client.wait(studies["cancelled"])
        while not set(names) <= {site.name for site in client.sites() if site.online}:
            time.sleep(0.5)

    studies, client = {}, stack.enter_context(Client("operator"))
    coordinator = start("coordinator")
    while subprocess.run(
        [sys.executable, "-m", "kinscore_cli", "coordinator", "health", "--dir", "coordinator"]
    ).returncode:
        time.sleep(1)
    invite(address)
    client.cancel(submit("cancelled", "Brook", "Cedar"))
    for name in ("Ashby", "Brook", "Dale"):
        start(name)
    await_online("Ashby", "Brook", "Dale")
    finish(submit("partial", *TRIO, patience=10), "partial")
    start("Cedar")
    finish(submit("done", *TRIO, purpose="Plan a trial"))
    finish(submit("real", *TRIO, sample="real"))
    finish(submit("blind", "Ashby", "Brook", mode="blind", rows=50))
    for name in OTHER_LABELS:
        finish(submit(name, *WITH_VISITS, schema=f"{name}.toml"))
    studies["repeat"] = client.repeat(studies["done"], focus="Cedar").id
    finish(studies["repeat"])
    submit("closed", "Ashby", "Dale")
    submit("waiting", "Ashby", "Dale", patience=3600)
    time.sleep(5)
    client.cancel(studies["closed"])
    time.sleep(5)
    for name in ("partial", "done", "real", "blind", "repeat", *OTHER_LABELS):
        printed = kinscore("study", "result", studies[name], "--json", "--dir", "operator")
        Path(f"printed/result-{name}.json").write_text(printed)
    coordinator.terminate()
    coordinator.wait()
    coordinator = start("coordinator", ("-c", DYING_COORDINATOR))
    await_online(*FILES)
    submit("interrupted", *TRIO)
    assert coordinator.wait() == 0
    return studies


def print_views(studies):
    for name in FILES:
        Path(f"printed/status-{name}.json").write_text(kinscore("site", "status", "--json", "--dir", name))
    kept = [*(("done", name) for name in TRIO), *((study, "Ashby") for study in ("real", *OTHER_LABELS))]
    for study, name in kept:
        printed = kinscore("site", "result", studies[study], "--json", "--dir", name)
        Path(f"printed/result-{study}-at-{name}.json").write_text(printed)
        kinscore(
            "site", "export", studies[study], "--out", f"printed/{study}-at-{name}.parquet", "--dir", name
        )


def train_encoder():
    Path("encoder").mkdir()
    with chdir("encoder"):
        for seed, name in enumerate("ab"):
            rng = np.random.default_rng(seed)
            y = rng.integers(2, size=60)
            x = rng.integers(100, size=(60, 4, 4)) + 100 * y[:, None, None] + 20 * seed
            np.savez_compressed(f"{name}.npz", x=x.astype(np.uint8), y=y)
        kinscore("schema", "draft", "a.npz", "b.npz", "--label", "y", "--out", "schema.toml")
        options = ["--schema", "schema.toml", "--out", "schema.toml", "--force"]
        kinscore("embed", "train", "a.npz", *options, "--dimensions", 2, "--epochs", 5)
        Path("mapping.toml").write_text('format = 1\nweights = "encoder.safetensors"\n')
        mappings = ["--mapping", "a=mapping.toml", "--mapping", "b=mapping.toml"]
        printed = kinscore("compare", "a.npz", "b.npz", "--schema", "schema.toml", *mappings, "--json")
    Path("printed/result-encoder.json").write_text(printed)


def schema_digests():
    Path("schemas").mkdir()
    for name in ("brca", "heart", "images", "weather"):
        example = subprocess.check_output(["git", "-C", ROOT, "show", f"{COMMIT}:examples/{name}.toml"])
        Path(f"schemas/{name}.toml").write_bytes(example)
    paths = [*sorted(Path().glob("*.toml")), Path("encoder/schema.toml"), *sorted(Path("schemas").iterdir())]
    return {str(path): Schema.load(path).digest() for path in paths}


def record():
    os.environ["LOGNAME"] = "administrator"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("printed").mkdir()
        write_data()
        train_encoder()
        provision(address := f"127.0.0.1:{free_port()}")
        with ExitStack() as stack:
            studies = use(stack, address)
        # The audit log notes where an export went, which should not be a path of this machine.
        with patch.object(Path, "absolute", lambda path: path):
            print_views(studies)
        Path("index.json").write_text(json.dumps({"studies": studies, "digests": schema_digests()}, indent=1))
        for ledger in Path().glob("*/ledger.sqlite"):
            with closing(sqlite3.connect(ledger)) as database:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        left_out = shutil.ignore_patterns("*key.pem", "*.lock", "*-wal", "*-shm")
        shutil.copytree(scratch, RECORDED, ignore=left_out)


if __name__ == "__main__":
    record()
