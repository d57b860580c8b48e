"""The deployment page's Docker commands, on a real engine. `make check-containers` runs this file.

The classes are the stages of one federation's life, so they run in order. No check dials anything but the
project's own containers.
"""

import json
import os
import re
import socket
import sys
import time

import psutil
import pytest

from kinscore_cli.demo_data import write_hospitals
from tests.deploy.containers import ROOT, Project, until

SITES = ("ashby", "brook", "cedar")
OUTAGE_SECONDS = 3
pytestmark = pytest.mark.timeout(3600)

DIAL = """
import errno, json, socket, sys
def dial(host, port):
    with socket.socket() as attempt:
        attempt.settimeout(20)
        return errno.errorcode.get(attempt.connect_ex((host, int(port))), "connected")
print(json.dumps([dial(*address.split(":")) for address in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("containers"))
    try:
        project.docker("compose", "build")
        yield project
    finally:
        project.remove()


def spent(project):
    return [project.site(site, "status")["spent"] for site in (*SITES, "dale")]


def assert_finishes_and_is_paid_once(project, study, site):
    status = project.study("status", study, "--wait")
    assert (status["state"], status["pairs_done"]) == ("done", 3), status
    assert [entry["rho"] for entry in project.site(site, "status")["studies"] if entry["study"] == study] == [
        0.5
    ]


def address(project, service, network):
    networks = project.inspect(project.container(service))["NetworkSettings"]["Networks"]
    return networks[f"{project.name}_{network}"]["IPAddress"]


def test_the_first_up_scores_four_hospitals_and_the_second_spends_nothing(project):
    with project.up(project.documented("cd deploy")):
        (study,) = project.study("list")["studies"]
        result, before = project.study("result", study["id"]), spent(project)
        dale = project.container("dale")
        assert project.docker("exec", dale, "ls", "/sys/class/net").split() == ["lo"]
        assert len(project.site("dale", "result")["pairs"]) == 3
    printed = project.docker("logs", project.container("study"))
    assert all(site.title() in printed for site in (*SITES, "dale"))
    assert printed.count("Dale: 1 letter to answer") == 3
    scores = {(pair["a"], pair["b"]): pair["score"] for pair in result["pairs"]}
    # Ashby and Brook draw from one population.
    assert len(scores) == 6
    assert scores["Ashby", "Brook"] < min(scores["Ashby", "Cedar"], scores["Brook", "Cedar"])
    assert [amounts["rho"] for amounts in before] == [0.5] * 4
    for name in project.containers("--all"):
        assert project.inspect(name)["State"]["ExitCode"] == 0, f"{name} did not stop cleanly"

    project.not_run.remove("docker compose up")
    with project.up("docker compose up"):
        assert [again["id"] for again in project.study("list")["studies"]] == [study["id"]]
        assert project.study("result", study["id"]) == result
        assert spent(project) == before


def test_the_report_can_be_fetched(project):
    project.run("bash", "-ec", project.documented("compose cp"))
    assert "Cedar" in (project.folder / "report.html").read_text()


class TestFaults:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def running(cls, project):
        with project.up(project.documented("STUDY=second")):
            assert len(project.study("list")["studies"]) == 2
            for site in SITES:
                grant = ["site", "grant", "--officer", "check", "--reason", "faults", "--rho", "10"]
                project.docker("exec", project.container(site), "kinscore", *grant)
            yield

    def test_a_study_finishes_after_a_sites_network_is_cut_and_restored(self, project):
        study, link = (
            project.study_frozen_at("brook", 2),
            (f"{project.name}_brook", project.container("brook")),
        )
        project.docker("network", "disconnect", *link)
        project.thaw("brook")
        time.sleep(OUTAGE_SECONDS)
        assert project.study("status", study)["state"] == "running"
        project.docker("network", "connect", *link)
        assert_finishes_and_is_paid_once(project, study, "brook")

    @pytest.mark.parametrize(("party", "messages"), [("ashby", 3), ("coordinator", 6)])
    def test_a_study_finishes_after_a_party_is_killed(self, project, party, messages):
        study = project.study_frozen_at(party, messages)
        project.kill(project.container(party))
        project.docker("start", project.container(party))
        until(
            lambda: (
                project.run(
                    "docker",
                    "exec",
                    project.container("coordinator"),
                    "kinscore",
                    "coordinator",
                    "health",
                    check=False,
                ).returncode
                == 0
            )
        )
        assert_finishes_and_is_paid_once(project, study, "ashby")

    def test_a_study_finishes_after_the_database_is_killed(self, project):
        study, database = project.study_frozen_at("coordinator", 2), project.container("database")
        project.kill(database)
        project.thaw("coordinator")
        time.sleep(OUTAGE_SECONDS)
        project.docker("start", database)
        ready = ["docker", "exec", database, "pg_isready", "--username", "kinscore", "--dbname", "postgres"]
        until(lambda: project.run(*ready, check=False).returncode == 0)
        assert_finishes_and_is_paid_once(project, study, "cedar")


class TestWithTheCluster:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def running(cls, project):
        with project.up(project.documented("STUDY=third")):
            yield

    def test_a_sites_one_network_holds_only_the_coordinator_and_has_no_way_out(self, project):
        for site in SITES:
            (name,) = project.inspect(project.container(site))["NetworkSettings"]["Networks"]
            network = project.inspect(name)
            members = {member["Name"] for member in network["Containers"].values()}
            assert members == {project.container(site), project.container("coordinator")}
            assert network["Internal"]
            _, *routes = project.docker(
                "exec", project.container(site), "cat", "/proc/net/route"
            ).splitlines()
            gateways = {
                socket.inet_ntoa(int(route.split()[2], 16).to_bytes(4, sys.byteorder)) for route in routes
            }
            # An older engine still sets a default route, but nobody has its gateway's address. That holds
            # for the host too, whose interfaces are ours if the engine runs on this machine.
            held = {member["IPv4Address"].partition("/")[0] for member in network["Containers"].values()}
            held |= {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
            assert gateways
            assert not gateways & held
            on_the_bridge = psutil.net_if_addrs().get(f"br-{network['Id'][:12]}", ())
            assert socket.AF_INET not in {entry.family for entry in on_the_bridge}

    def test_a_site_reaches_the_coordinator_and_no_other_container(self, project):
        scheduler = f"{address(project, 'scheduler', 'cluster')}:8786"
        own = f"{address(project, 'coordinator', 'ashby')}:7443"
        others = [f"{address(project, party, 'brook')}:7443" for party in ("brook", "coordinator")]
        first, *rest = project.python("ashby", DIAL, own, scheduler, *others)
        assert first == "connected"
        assert set(rest) <= {"ENETUNREACH", "EHOSTUNREACH"}
        assert project.python("coordinator", DIAL, scheduler) == ["connected"]

    def test_no_container_is_root_keeps_a_capability_or_can_write_to_its_root(self, project):
        running = project.containers()
        assert len(running) == 9
        for name in running:
            status, mounts = (
                project.docker("exec", name, "cat", f"/proc/1/{file}") for file in ("status", "mounts")
            )
            facts = dict(re.findall(r"(?m)^(\w+):\s+(\w+)", status))
            assert (facts["Uid"] != "0", int(facts["CapBnd"], 16), facts["NoNewPrivs"]) == (True, 0, "1"), (
                name
            )
            assert re.search(r"(?m)^\S+ / \S+ ro,", mounts), name
            assert not project.inspect(name)["HostConfig"]["PortBindings"]

    def test_each_volume_belongs_to_its_party_and_the_shared_one_holds_no_key(self, project):
        def find(service, *arguments):
            return project.docker("exec", project.container(service), "find", *arguments).split()

        for service in (*SITES, "dale", "coordinator", "scheduler"):
            assert set(find(service, ".", "-printf", "%U:%G ")) == {"10001:10001"}
            assert find(service, ".", "-maxdepth", "0", "-printf", "%m") == ["700"]
            assert set(find(service, ".", "-name", "*.pem", "-printf", "%m ")) == {"600"}
        assert set(find("database", "/var/lib/postgresql/data", "-printf", "%u ")) == {"postgres"}
        assert find("brook", ".", "-name", "*.csv") == ["./patients.csv"]
        assert not find("coordinator", ".", "-name", "*.sqlite"), "the studies are in PostgreSQL"
        shared = project.docker("exec", project.container("brook"), "sh", "-c", "cat /exchange/*")
        assert ("CERTIFICATE" in shared, "PRIVATE KEY" in shared) == (True, False)
        assert project.run(
            "docker", "exec", project.container("brook"), "touch", "/exchange/x", check=False
        ).returncode

    def test_a_study_finishes_after_the_workers_that_hold_its_solves_are_killed(self, project):
        workers = [project.container("worker", replica) for replica in (1, 2)]
        project.docker("pause", *workers)
        study = project.submit()

        def shares_sent():
            entries = project.site("ashby", "audit")["entries"]
            return (study, "site's share") in {(entry.get("study"), entry.get("kind")) for entry in entries}

        until(shares_sent)
        status = project.study("status", study)
        assert (status["state"], status["pairs_done"]) == ("running", 0)
        for worker in workers:
            project.kill(worker)
        project.docker("start", workers[0])
        assert_finishes_and_is_paid_once(project, study, "ashby")

    def test_a_site_joins_from_the_image_as_the_page_says(self, project):
        name, data = f"{project.name}-site", project.folder / "data"
        data.mkdir(mode=0o755)
        write_hospitals(data)[0].rename(data / "patients.csv")
        project.docker("cp", f"{project.container('ashby')}:/exchange/schema.toml", data)
        # A draft is its owner's alone, and the image's user must be able to read this copy.
        (data / "schema.toml").chmod(0o644)
        base = f"--build-arg BASE={os.environ['PYTHON_IMAGE']}" if "PYTHON_IMAGE" in os.environ else ""
        build = project.documented("docker build").replace("-t kinscore", f"{base} -t {name}")
        commands = project.documented("docker run")
        for written, meant in {
            r"kinscore-site:": f"{name}:",
            r"/srv/kinscore:": f"{data}:",
            r"--read-only": f"--read-only --pull never --network {project.name}_operator",
            r"kinscore\.example\.org": "coordinator",
            r"(\$site|cat) kinscore": rf"\1 {name}",
            r"--name site": f"--name {name}",
            r"-it site": f"-i {name}",
        }.items():
            commands, count = re.subn(written, meant, commands)
            assert count, written
        sign = "cat >/tmp/r.csr; kinscore federation sign /tmp/r.csr >&2; cat /tmp/r.credential.json"
        answer = f"docker compose run --rm -T --no-deps authority '{sign}'"
        answer += f" <st-mary.csr >{data}/st-mary.credential.json"
        joined = f"until docker logs {name} 2>&1 | grep -q '\"connected\"'; do sleep 1; done"
        commands = re.sub(r"# Once .*", answer, commands).replace("docker exec", f"{joined}\ndocker exec")
        try:
            project.run("bash", "-ec", build, cwd=ROOT)
            project.run("bash", "-ec", commands)
            assert {"name": "st-mary", "online": True}.items() <= project.study("sites")["sites"][-1].items()
        finally:
            for removal in (["rm", "--force"], ["volume", "rm"], ["rmi"]):
                project.docker(*removal, name, check=False)


def test_down_deletes_everything(project):
    project.end_operator()
    assert project.leftovers(project.name)
    project.run("bash", "-ec", project.documented("down --volumes"))
    assert not project.leftovers(project.name)


class TestOwnFiles:
    NAMES = ("-North $HOME", "St Mary's, Zürich")

    @pytest.fixture
    def simulate(self, project, tmp_path):
        """Files that only their owner can read, under names that a shell or Compose could misread."""
        (tmp_path / "deploy").symlink_to(ROOT / "deploy")
        files = write_hospitals(tmp_path / "made")
        (tmp_path / "my-sites").mkdir(mode=0o700)
        for name, path in zip(self.NAMES, files, strict=False):
            path.rename(tmp_path / "my-sites" / f"{name}.csv").chmod(0o600)

        def volumes():
            return set(re.findall(r"kinscore-[0-9a-f]{8}_\S+", project.docker("volume", "ls", "-q")))

        def simulate(command):
            before = volumes()
            done = project.run("bash", "-c", command, cwd=tmp_path, check=False)
            assert volumes() <= before
            return done

        return simulate

    def test_a_folder_becomes_a_federation_that_leaves_its_report_and_nothing_else(
        self, project, simulate, tmp_path
    ):
        done = simulate(project.documented("simulate.py"))
        assert done.returncode == 0, done.stderr
        out = tmp_path / "kinscore-simulation"
        assert {path.name for path in out.iterdir()} == {"report.html", "result.json"}
        result = json.loads((out / "result.json").read_text())
        rows = dict(zip(self.NAMES, (6000, 200), strict=True))
        # The counts are noised.
        assert {site["name"]: site["rows"] for site in result["sites"]} == pytest.approx(rows, abs=30)
        assert len(result["pairs"]) == 1
        assert "Zürich" in (out / "report.html").read_text()

    def test_a_wrong_label_is_named_and_leaves_nothing(self, simulate, tmp_path):
        done = simulate("deploy/simulate.py my-sites --label readmited")
        assert (done.returncode, "readmited" in done.stderr) == (1, True)
        assert not list((tmp_path / "kinscore-simulation").iterdir())


def test_every_docker_command_of_the_page_was_run(project):
    assert project.not_run == []
