"""`simulate`, `compare` and `demo`, run as a user runs them."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.federation import kinscore, until, write_site

HEADER = "age,pulse,ward,sick\n"


@pytest.fixture
def files(tmp_path):
    return [write_site(tmp_path / f"{name}.csv", seed) for seed, name in enumerate(["east", "west"])]


def result_of(*arguments):
    run = kinscore(*arguments, "--json")
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def scores(result):
    return {(pair["a"], pair["b"]): pair["score"] for pair in result["pairs"]}


def test_without_noise_a_simulation_of_real_sites_agrees_with_compare(shared_data):
    arguments = [*sorted((shared_data / "lending").glob("*.csv"))[:3], "--label", "Class", "--seed", "7"]
    private, expected = result_of("simulate", *arguments, "--rho", "inf"), result_of("compare", *arguments)
    assert (private["format"], private["mode"], expected["mode"]) == (1, "masked", "open")
    assert [site["rows"] for site in private["sites"]] == [1324, 731, 421]
    assert scores(private) == pytest.approx(scores(expected), abs=1e-4)


def test_agents_that_share_a_process_each_answer_for_their_own_file(tmp_path):
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    files = [write_site(tmp_path / f"{seed}.csv", seed, rows=60 + seed) for seed in range(6)]
    arguments = [*files, "--label", "sick", "--json"]
    command = [*one_core, sys.executable, "-m", "kinscore_cli", "simulate", *arguments, "--rho", "inf"]
    private, expected = json.loads(subprocess.check_output(command)), result_of("compare", *arguments)
    assert scores(private) == pytest.approx(scores(expected), abs=1e-4)
    for site, alone in zip(private["sites"], expected["sites"], strict=True):
        assert site["model"]["member"] == site["name"] == alone["name"]
        assert site["comparison"]["alone"]["rows"] == alone["rows"]
        assert site["shared_model"]["intercept"] == pytest.approx(
            alone["shared_model"]["intercept"], abs=1e-4
        )


def test_one_seed_gives_different_noise(files):
    first, second = (result_of("simulate", *files, "--label", "sick", "--seed", "1") for _ in range(2))
    assert first["pairs"][0]["class_distances"] != second["pairs"][0]["class_distances"]
    assert [site["rho"] for site in first["sites"]] == [0.5, 0.5]
    assert "drafted" in first["warnings"][0]


def test_the_demo_is_labelled_as_synthetic_and_says_what_it_cost(tmp_path):
    run = kinscore("demo", "--report", tmp_path / "page.html", "--csv", tmp_path / "pairs.csv")
    words = " ".join(run.stdout.lower().split())
    assert run.returncode == 0
    assert all(phrase in words for phrase in ("synthetic", "rho 0.5", "epsilon", "times in 100"))
    assert len((tmp_path / "pairs.csv").read_text().splitlines()) == 7
    assert "<html" in (tmp_path / "page.html").read_text()


def test_each_file_is_opened_by_one_process_of_its_own(files, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "def note(event, details):\n"
        "    if event == 'open' and str(details[0]).endswith('.csv'):\n"
        "        os.write(2, f'opened {os.path.basename(details[0])} {os.getpid()} "
        "{os.getppid()}\\n'.encode())\n"
        "sys.addaudithook(note)\n"
    )
    run = kinscore("simulate", *files, "--label", "sick", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    opened = {tuple(line.split()[1:]) for line in run.stderr.splitlines() if line.startswith("opened")}
    assert sorted(name for name, _, _ in opened) == ["east.csv", "west.csv"]
    assert len({pid for _, pid, _ in opened}) == 2
    assert str(os.getpid()) not in {parent for _, _, parent in opened}


def test_files_of_one_name_a_file_twice_and_odd_names_all_become_sites(tmp_path):
    (tmp_path / "north").mkdir(), (tmp_path / "south").mkdir()
    north, south = write_site(tmp_path / "north/data.csv", 0), write_site(tmp_path / "south/data.csv", 1)
    odd = write_site(tmp_path / f"Zürich [red] <b>{'x' * 70}.csv", 2)
    result = result_of("simulate", north, south, north, odd, "--label", "sick", "--rho", "inf")
    assert [site["name"] for site in result["sites"]] == [
        "north/data",
        "south/data",
        "north/data-2",
        odd.stem,
    ]
    assert scores(result)["north/data", "north/data-2"] < 0.002


@pytest.mark.parametrize(
    ("content", "arguments", "words"),
    [
        (None, ["--label", "sik"], ["east.csv", '"sick"']),
        (None, ["--label", "sick", "--rho", "-1"], ["rho", "positive"]),
        (None, ["--label", "sick", "--rows", "10001"], ["rows", "10000"]),
        (None, ["--label", "sick", "--report", "nowhere/page.html"], ["nowhere/page.html"]),
        ("", ["--label", "sick"], ["west.csv", "empty"]),
        (HEADER + "50,inf,north,yes\n60,70,east,no\n", ["--label", "sick"], ["west.csv", "pulse"]),
    ],
    ids=["label", "rho", "rows", "report", "empty", "infinity"],
)
def test_bad_input_is_named_and_leaves_nothing_behind(files, tmp_path, content, arguments, words):
    if content is not None:
        files[1].write_text(content)
    (tmp_path / "scratch").mkdir()
    run = kinscore("simulate", *files, *arguments, env=os.environ | {"TMPDIR": str(tmp_path / "scratch")})
    assert (run.returncode, run.stdout) == (2, "")
    assert all(word in run.stderr for word in words), run.stderr
    assert "Traceback" not in run.stderr
    assert not list((tmp_path / "scratch").iterdir())


def test_a_column_that_one_site_lacks_is_left_out_with_a_warning(files):
    rows = [line.split(",") for line in files[1].read_text().splitlines()]
    files[1].write_text("\n".join(",".join([age, *rest]) for age, _, *rest in rows))
    result = result_of("simulate", *files, "--label", "sick", "--rho", "inf")
    assert any("pulse" in warning and "west.csv" in warning for warning in result["warnings"])
    assert scores(result) == pytest.approx(scores(result_of("compare", *files, "--label", "sick")), abs=1e-4)


def _is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", ["Ctrl-C", "SIGQUIT", "SIGTERM", "SIGKILL", "an agent dies"])
def test_a_stop_leaves_no_process_and_no_key(tmp_path, stop):
    files = [write_site(tmp_path / f"{seed}.csv", seed, rows=1000) for seed in range(3)]
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "kinscore_cli", "simulate", *files, "--label", "sick", "--mode", "blind"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        until(lambda: list(scratch.glob("*/site-2/running.lock")))
        children = psutil.Process(run.pid).children()
        assert len(children) == 4
        if stop in ("Ctrl-C", "SIGQUIT"):
            os.killpg(run.pid, signal.SIGINT if stop == "Ctrl-C" else signal.SIGQUIT)
        elif stop == "an agent dies":
            children[-1].kill()
        else:
            run.send_signal(getattr(signal, stop))
        errors = run.communicate(timeout=60)[1]
    assert (
        run.returncode
        == {"Ctrl-C": 130, "SIGQUIT": 131, "SIGTERM": 143, "SIGKILL": -9, "an agent dies": 1}[stop]
    )
    assert "Traceback" not in errors
    until(lambda: all(map(_is_gone, children)))
    assert not list(scratch.iterdir())


def test_a_stop_that_falls_inside_a_finaliser_still_stops():
    program = """
import signal, time
from kinscore_cli.simulation.processes import nursery

class Interrupted:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

with nursery():
    Interrupted()
    time.sleep(20)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (130, "")
