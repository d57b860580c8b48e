"""Joining and staying current through a real coordinator."""

import csv
import shutil
import socket
import sqlite3
import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import grpc
import pytest
from grpc_health.v1 import health_pb2

from kinscore.data.schema import Schema
from kinscore_coordinator import Client
from kinscore_wire.joining import admitting
from kinscore_wire.joining.invitation import Invitation
from kinscore_wire.link import tls
from kinscore_wire.pki import identity
from kinscore_wire.pki.certificates import Request, TlsKeys
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1 import enrolment_pb2, operator_pb2, site_pb2
from tests.commands import Command, sit_down
from tests.federation import COORDINATOR, Federation, until
from tests.postgres import free_port


@pytest.fixture(scope="module")
def fed(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("joining"), ["a", "b"]) as fed:
        fed.start()
        assert (
            authority(fed, "publish", "--coordinator", fed.address, "--schema", fed.schema_path).status == 0
        )
        yield fed


class Ended(NamedTuple):
    status: int
    output: str


def run(fed, *arguments):
    with Command(*arguments, prepare=partial(sit_down, fed.folder)) as command:
        return Ended(*command.finish())


def authority(fed, *arguments):
    return run(fed, "federation", *arguments, "--dir", "authority")


def join(fed, name, folder):
    return run(fed, "site", "join", f"{name}.invitation", "--data", fed.files["a"], "--dir", folder)


def allowed_calls(fed, keys):
    """Try every method of every service with an empty message."""
    allowed, files = set(), (enrolment_pb2, operator_pb2, site_pb2, health_pb2)
    services = [service for file in files for service in file.DESCRIPTOR.services_by_name.values()]
    with tls.dial(grpc.secure_channel, fed.address, None, keys) as channel:
        for method in (method for service in services for method in service.methods):
            call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
            try:
                list(call(iter([b""]), metadata=tls.METADATA, timeout=30))
            except grpc.RpcError as error:
                if "and this needs" in error.details() or error.code() == grpc.StatusCode.UNIMPLEMENTED:
                    continue
            allowed.add(method.name)
    return allowed


def test_an_invitation_may_only_enrol_and_the_authority_only_fetch_and_publish(fed):
    authority(fed, "invite", "../St Märy")
    invitation = Invitation.load(fed.folder / "..%2FSt%20Märy.invitation", "site")
    assert allowed_calls(fed, TlsKeys(invitation.authority, invitation.key, invitation.certificate)) == {
        "Enrol"
    }
    _, keys = fed.authority.temporary_keys("simulation", "authority", timedelta(hours=1))
    assert allowed_calls(fed, keys) == {"Fetch", "Publish"}
    assert not allowed_calls(fed, Identity.load(fed.operator).tls_keys) & {"Enrol", "Fetch", "Publish"}


def test_a_second_use_of_an_invitation_is_refused_and_both_ends_are_told(fed):
    authority(fed, "invite", "c")
    assert join(fed, "c", "c").status == join(fed, "c", "c").status == 0
    assert "Admitted c" in authority(fed, "admit").output
    assert "c is a member" in join(fed, "c", "c").output
    roster = fed.authority.roster
    for ended in (join(fed, "c", "copy"), authority(fed, "admit")):
        assert (ended.status, "stolen" in ended.output) == (1, True)
    assert fed.authority.roster == roster
    assert "No request waits" in authority(fed, "admit").output
    refused = run(fed, "site", "run", "--dir", "copy")
    assert (refused.status, "not admitted" in refused.output) == (1, True)
    assert "is in force" in authority(fed, "revoke", "c").output
    assert [site.name for site in fed.client.sites()] == ["a", "b"]


def test_a_site_joins_with_a_query(fed):
    with (
        fed.files["a"].open() as file,
        closing(sqlite3.connect(fed.folder / "ward.db")) as database,
        database,
    ):
        names, *rows = csv.reader(file)
        database.execute(f"CREATE TABLE stays ({', '.join(names)})")
        database.executemany(f"INSERT INTO stays VALUES ({', '.join('?' * len(names))})", rows)
    authority(fed, "invite", "q")
    start = ["site", "join", "q.invitation", "--dir", "q", "--url", "sqlite:///ward.db", "--query"]
    for _ in range(2):
        ended = run(fed, *start, "SELECT * FROM stays")
        assert (ended.status, f"{len(rows):,} rows" in ended.output) == (0, True)
    assert "already offers other data" in run(fed, *start, "SELECT * FROM stays LIMIT 60").output
    authority(fed, "admit")
    authority(fed, "revoke", "q")


def test_an_invited_operators_study_waits_for_one_approval_at_each_site(fed):
    authority(fed, "invite", "second", "--role", "operator")
    assert "kinscore operator join" in join(fed, "second", "wrong").output
    assert run(fed, "operator", "join", "second.invitation", "--dir", "second").status == 0
    assert "has not admitted" in run(fed, "study", "sites", "--dir", "second").output
    authority(fed, "admit")
    with Client(fed.folder / "second") as client:
        study = client.submit(fed.schema).id
        until(lambda: [member.state for member in client.status(study).members] == ["pending"] * 2)
        for name in "ab":
            assert not [entry for entry in fed.audit(name, "sent") if entry["study"] == study]
            assert "Joins: second" in run(fed, "site", "approve", "--yes", "--dir", fed.folders[name]).output
        assert client.wait(study, timeout=180).state == "done"


def test_a_new_schema_serves_no_study_until_a_person_approves_it(fed):
    first, path = fed.run().id, fed.folder / "new.toml"
    path.write_text(fed.schema.to_toml().replace('"south"', '"south", "west"'))
    authority(fed, "publish", "--schema", path)
    a, b = (fed.site(name) for name in "ab")
    until(lambda: a.schemas.waiting(a.config) and b.schemas.waiting(b.config))
    study = fed.client.submit(path).id
    until(lambda: [member.state for member in fed.client.status(study).members] == ["pending"] * 2)
    assert "approve --schema" in run(fed, "site", "approve", "--yes", "--dir", a.folder).output
    assert list(a.config.datasets) == ["data"]
    for site in (a, b):
        assert "west" in run(fed, "site", "approve", "--schema", "--yes", "--dir", site.folder).output
    assert fed.wait(study).state == fed.wait(fed.client.repeat(first).id).state == "done"
    assert fed.audit("a", "schema approved")[0]["digest"] == Schema.load(path).digest()


def test_a_newcomer_is_added_after_a_second_schema_and_the_operators_renewal(federation):
    fed = federation(["a", "b"]).start()
    operator = Identity.load(fed.operator).holder
    request = Request(operator.name, "operator", operator.key, ())
    (brief,) = fed.authority.sign([request], "operator", timedelta(seconds=8))
    (fed.operator / identity.CREDENTIAL).write_text(brief.model_dump_json())
    with Client(fed.operator) as client:
        study = client.submit(fed.schema).id
    authority(fed, "publish", "--coordinator", fed.address, "--schema", fed.schema_path)
    (fed.folder / "new.toml").write_text(fed.schema.to_toml().replace('"south"', '"south", "west"'))
    authority(fed, "invite", "late", "--schema", "new.toml")
    join(fed, "late", "late")
    authority(fed, "admit")
    until(lambda: datetime.now(UTC) > brief.holder.expires)
    approve = partial(run, fed, "site", "approve", "--yes", "--dir")
    with Command("site", "run", "--dir", fed.folder / "late"):
        fed.client.resume(study, add=["late"])
        until(lambda: [m.state for m in fed.client.status(study).members] == ["pending"] * 3)
        assert "Approved schema 1" in approve("late", "--schema").output
        for folder in (fed.folders["a"], fed.folders["b"], "late"):
            until(lambda folder=folder: f"Approved {study}" in approve(folder).output)
        assert fed.wait(study).pairs_done == 3


def test_renewal_outlasts_every_old_certificate_with_no_file_and_no_restart(federation):
    fed = federation(["a", "b"], coordinator={"metrics": (metrics := f"127.0.0.1:{free_port()}")}).start()
    assert authority(fed, "roll-over").status == 0
    # As in a folder of the release, which kept no copies.
    shutil.rmtree(fed.folder / "authority/credentials")
    assert authority(fed, "renew", "--days", "3000", "--coordinator", fed.address).status == 0
    until(
        lambda: all(
            site.expires and int(site.expires[:4]) > datetime.now(UTC).year + 7 for site in fed.client.sites()
        )
    )
    with Client(fed.operator) as client:
        assert client.wait(client.submit(fed.schema).id, timeout=180).state == "done"
    root = (fed.folder / "authority/authority.pem").read_text()
    for folder in (fed.operator, *fed.folders.values()):
        me = Identity.load(folder)
        assert (me.credential.authority, (me.holder.expires - me.holder.begins).days) == (root, 3000)
    me, context = Identity.load(fed.operator), ssl.create_default_context(cadata=root)
    (fed.folder / "own.pem").write_text(me.credential.certificate)
    context.load_cert_chain(fed.folder / "own.pem", fed.operator / identity.KEY)
    context.set_alpn_protocols(["h2"])
    for address in (fed.address, metrics):
        host, port = address.split(":")
        with context.wrap_socket(socket.create_connection((host, int(port))), server_hostname=host) as link:
            assert link.getpeercert(binary_form=True) == Identity.load(fed.folders[COORDINATOR]).holder.der


def test_a_cancelled_study_is_asked_for_again_only_after_its_cost_is_shown(fed):
    fed.set_policy("a", approval="manual")
    study = fed.client.cancel(fed.submit(rho=0.25)).id
    fed.set_policy("a", approval="automatic")
    before = fed.site("b").ledger.spent().rho
    unanswered = run(fed, "study", "again", study, "--dir", fed.operator)
    assert (unanswered.status, "every site pays rho 0.25" in unanswered.output) == (1, True)
    assert fed.client.studies()[-1].id == study
    assert run(fed, "study", "again", study, "--yes", "--wait", "--dir", fed.operator).status == 0
    assert fed.site("b").ledger.spent().rho == before + 0.25


def test_joining_drafts_the_mapping_and_does_not_run_on_a_guess(fed):
    authority(fed, "invite", "e")
    (fed.folder / "e.csv").write_text(fed.files["a"].read_text().replace("age,pulse", "AGE,x17"))
    ended = run(fed, "site", "join", "e.invitation", "--data", "e.csv", "--run", "--dir", "e")
    assert (ended.status, 'Column "pulse"' in ended.output) == (2, True)
    assert "\ncheck = " in next(fed.folder.glob("e/mapping-*.toml")).read_text()
    authority(fed, "revoke", "e")
    assert "cancelled" in authority(fed, "admit").output


def test_an_authority_restored_from_a_backup_is_stopped(fed):
    shutil.copytree(fed.folder / "authority", fed.folder / "backup")
    authority(fed, "invite", "d")
    join(fed, "d", "d")
    authority(fed, "admit")
    for command in (["admit"], ["revoke", "b"]):
        ended = run(fed, "federation", *command, "--dir", "backup")
        assert (ended.status, "restored from a backup" in ended.output) == (2, True)
    authority(fed, "revoke", "d")


def test_a_site_that_was_admitted_in_time_starts_after_its_invitation_has_ended(fed):
    admitting.invite(fed.authority, {"late": fed.folder / "late.invitation"}, "site", timedelta(seconds=8))
    assert join(fed, "late", "late").status == 0
    assert "Admitted late" in authority(fed, "admit").output
    until(lambda: datetime.now(UTC) > Invitation.load(fed.folder / "late.invitation", "site").expires)
    with Command("site", "run", "--dir", fed.folder / "late"):
        until(lambda: "late" in fed.online())
    authority(fed, "revoke", "late")


def test_a_schema_that_needs_a_new_signature_is_not_called_approved(fed):
    here, path = ("--yes", "--dir", fed.folders["a"]), fed.folder / "third.toml"
    assert run(fed, "site", "approve", "--policy", "--officer", "The privacy office", *here).status == 0
    path.write_text(fed.schema.to_toml().replace('"south"', '"south", "annex"'))
    authority(fed, "publish", "--schema", path)
    site = fed.site("a")
    until(lambda: site.schemas.waiting(site.config))
    said = run(fed, "site", "approve", "--schema", *here).output
    assert ("needs your officer's signature" in said, "Approved schema" in said) == (True, False)
