"""What the coordinator and the agents turn away."""

import ssl
import urllib.request
from datetime import timedelta
from functools import partial

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from kinscore.errors import InputError, RefusedError
from kinscore.limits import MAX_SITES
from kinscore.settings import Settings
from kinscore_coordinator import Client
from kinscore_coordinator.calls import access
from kinscore_coordinator.studies import runner, study_run
from kinscore_site.policy import peers
from kinscore_wire.codec import settings_to_wire
from kinscore_wire.link import tls
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Authority, Request
from kinscore_wire.pki.certificates import key_pem
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1 import letters_pb2
from kinscore_wire.v1 import operator_pb2 as pb
from kinscore_wire.v1.operator_pb2_grpc import OperatorServiceStub
from kinscore_wire.v1.site_pb2 import AttendRequest
from kinscore_wire.v1.site_pb2_grpc import SiteServiceStub
from tests import tampering
from tests.federation import COORDINATOR, Federation, until
from tests.postgres import free_port

CALL = {"metadata": tls.METADATA, "timeout": 30}
DIRECT = [("grpc.enable_http_proxy", 0)]


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    config = {"metrics": f"127.0.0.1:{free_port()}"}
    with Federation(tmp_path_factory.mktemp("refusals"), coordinator=config) as fed:
        fed.metrics = config["metrics"]
        yield fed.start(COORDINATOR)


def enrol(authority, folder, name, role, lifetime=timedelta(days=1)):
    (credential,) = authority.sign([Request.load(identity.create(folder, name, role))], role, lifetime)
    (folder / identity.CREDENTIAL).write_text(credential.model_dump_json())
    return Identity.load(folder)


def dial(fed, me):
    trusted = Identity.load(fed.operator).credential.authority.encode()
    own = (key_pem(me.key), me.credential.certificate.encode()) if me else ()
    return grpc.secure_channel(fed.address, grpc.ssl_channel_credentials(trusted, *own), DIRECT)


def failure(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code(), caught.value.details()


@pytest.mark.parametrize("who", ["no TLS", "no certificate", "foreign", "expired"])
def test_the_handshake_fails_without_a_good_certificate(idle, tmp_path, who):
    me = None
    if who == "foreign":
        me = enrol(Authority.create(tmp_path / "other", "simulation"), tmp_path, "x", "operator")
    if who == "expired":
        me = enrol(idle.authority, tmp_path, "old", "operator", timedelta(seconds=-5))
    with grpc.insecure_channel(idle.address, DIRECT) if who == "no TLS" else dial(idle, me) as channel:
        code, _ = failure(lambda: OperatorServiceStub(channel).Status(pb.StudyRequest(), **CALL))
    assert code == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize(
    "call", ["Submit", "Result", "Status", "Cancel", "Resume", "ListStudies", "CarryOut"]
)
def test_a_site_cannot_act_as_an_operator(idle, call):
    with dial(idle, Identity.load(idle.folders["a"])) as channel:
        method = getattr(OperatorServiceStub(channel), call)
        code, _ = failure(lambda: list(method(pb.ListRequest(), **CALL)))
    assert code == grpc.StatusCode.PERMISSION_DENIED
    assert {"who": "a", "call": call}.items() <= idle.audit(COORDINATOR, "refused")[-1].items()


def test_an_operator_cannot_act_as_a_site_nor_a_site_take_a_task_that_is_not_its_own(idle):
    with dial(idle, Identity.load(idle.operator)) as channel:
        _, reason = failure(lambda: next(SiteServiceStub(channel).Attend(AttendRequest(), **CALL)))
        assert "role operator" in reason
    with dial(idle, Identity.load(idle.folders["a"])) as channel:
        assert "No such task" in failure(lambda: next(SiteServiceStub(channel).Work(iter(()), **CALL)))[1]


@pytest.mark.parametrize(("spoken", "behind"), [("1", "the caller"), ("99", "the coordinator")])
def test_a_party_of_another_protocol_is_told_who_must_upgrade(idle, spoken, behind):
    with dial(idle, Identity.load(idle.folders["a"])) as channel:
        attend = SiteServiceStub(channel).Attend(
            AttendRequest(), metadata=((tls.PROTOCOL_KEY, spoken),), timeout=30
        )
        assert failure(lambda: next(attend))[1].endswith(
            f"{spoken}, so kinscore must be upgraded at {behind}."
        )


@pytest.mark.parametrize("end", ["expired", "revoked"])
def test_an_open_stream_ends_when_its_certificate_does(idle, tmp_path, end):
    me = enrol(idle.authority, tmp_path, end, "site", timedelta(seconds=4 if end == "expired" else 600))
    with dial(idle, me) as channel:
        notices = SiteServiceStub(channel).Attend(AttendRequest(roster=me.trust.signed_roster), **CALL)
        assert next(notices).HasField("welcome")
        if end == "revoked":
            idle.authority.revoke(end)
            idle.client.publish_roster(idle.authority.roster_path)
        code, reason = failure(lambda: list(notices))
    assert code == grpc.StatusCode.PERMISSION_DENIED
    assert f"of {end} {'expired' if end == 'expired' else 'is revoked'}" in reason
    assert idle.audit(COORDINATOR, "refused")[-1]["reason"] == reason


def _allow_ten_calls():
    access.CALLS_A_SECOND, access.BURST = 1e-6, 10


def test_calls_past_the_rate_are_refused_for_that_caller_alone(federation, tmp_path):
    fed = federation().start(COORDINATOR, tamper={COORDINATOR: _allow_ten_calls})
    with dial(fed, enrol(fed.authority, tmp_path / "hasty", "hasty", "operator")) as channel:
        status = partial(OperatorServiceStub(channel).Status, pb.StudyRequest(), **CALL)
        codes = [failure(status)[0].name for _ in range(12)]
    assert codes == ["INVALID_ARGUMENT"] * 10 + ["RESOURCE_EXHAUSTED"] * 2
    assert fed.client.studies() == []


def test_a_submission_past_the_limits_is_refused_with_the_limit(idle):
    settings = settings_to_wire(Settings())
    settings.rows = 10**9
    with dial(idle, Identity.load(idle.operator)) as channel:
        submit = OperatorServiceStub(channel).Submit
        assert (
            "10000" in failure(lambda: submit(pb.SubmitRequest(request_id="1", settings=settings), **CALL))[1]
        )
        code, _ = failure(lambda: submit(pb.SubmitRequest(schema_toml="#" * (5 << 20)), **CALL))
        assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
    with pytest.raises(InputError, match=f"at most {MAX_SITES} sites"):
        idle.submit(sites=[str(number) for number in range(MAX_SITES + 1)])
    with pytest.raises(InputError, match="nowhere is not a site"):
        idle.submit(sites=["a", "nowhere"])


def test_health_and_metrics_are_served_over_mutual_tls_only(idle, tmp_path):
    me = Identity.load(idle.operator)
    with dial(idle, me) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
    assert answer.status == health_pb2.HealthCheckResponse.SERVING

    def scrape(folder):
        context = ssl.create_default_context(cadata=me.credential.authority)
        if folder:
            (tmp_path / "own.pem").write_text(Identity.load(folder).credential.certificate)
            context.load_cert_chain(tmp_path / "own.pem", folder / identity.KEY)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        return (
            urllib.request.build_opener(*handlers).open(f"https://{idle.metrics}/metrics", timeout=30).read()
        )

    assert b"kinscore_studies_running 0.0" in scrape(idle.operator)
    for folder in (None, idle.folders["a"]):
        with pytest.raises(OSError):
            scrape(folder)


def test_a_site_revoked_in_the_middle_of_a_study_is_cut_off(federation, tmp_path):
    fed, flag = federation(), tmp_path / "held"
    fed.start(tamper={"c": partial(tampering.at_step_named, "contribute", partial(tampering.hold, flag))})
    study = fed.submit()
    until(flag.exists)
    fed.authority.revoke("c")
    (fed.folders[COORDINATOR] / "roster.json").write_bytes(fed.authority.roster_path.read_bytes())
    flag.unlink()
    assert "revoked" in fed.wait(study).reason
    assert [(pair.a, pair.b) for pair in fed.client.result(study).pairs] == [("a", "b")]


def test_an_operator_cannot_see_cancel_resume_or_repeat_the_study_of_another(federation, tmp_path):
    fed = federation().start(COORDINATOR)
    study, other = fed.submit(), tmp_path / "other"
    enrol(fed.authority, other, "other", "operator")
    (other / "operator.toml").write_bytes((fed.operator / "operator.toml").read_bytes())
    with Client(other) as client:
        for call in (client.status, client.result, client.cancel, client.resume, client.repeat):
            with pytest.raises(RefusedError, match="who submitted"):
                call(study)
        assert client.studies() == []
    assert [status.state for status in fed.client.studies()] == ["running"]


def test_a_revoked_operator_is_refused_on_its_open_channel(federation):
    fed = federation().start(COORDINATOR)
    fed.authority.revoke(Identity.load(fed.operator).holder.name)
    fed.client.publish_roster(fed.authority.roster_path)
    with pytest.raises(RefusedError, match="revoked"):
        fed.client.studies()


def test_agents_leave_a_revoked_coordinator(federation):
    fed = federation(["a", "b"]).start()
    fed.authority.revoke(Identity.load(fed.folders[COORDINATOR]).holder.name)
    (fed.folders["a"] / "roster.json").write_bytes(fed.authority.roster_path.read_bytes())
    fed.submit()
    until(lambda: any("is revoked" in line.get("cause", "") for line in fed.log("a")))
    assert not fed.audit("a", "study asked")


def _skip_the_check_at_the_invitation():
    peers.Peers.check_site = lambda self, name: None


def test_a_peer_key_that_the_site_has_not_approved_gets_nothing(federation, tmp_path):
    fed = federation(["a", "b"])
    fed.authority.revoke("b")
    fed.add({"b": fed.files["b"]})
    fed.site("b").ledger.confirm()
    fed.start(tamper={"a": _skip_the_check_at_the_invitation})
    assert "for other sites or keys than this site has approved" in fed.run().reason
    assert not [entry for entry in fed.audit("a", "sent") if entry["to"] == "b"]


def _change(request):
    request.share.masked_rows.content = tampering.flip_a_bit(request.share.masked_rows.content)


def _replay(request, seen=[]):  # noqa: B006
    seen.append(letters_pb2.Request.FromString(request.SerializeToString()))
    request.pool.moments[0].CopyFrom(seen[0].pool.moments[0])


def _reroute(request, seen=[]):  # noqa: B006
    seen.append(letters_pb2.Request.FromString(request.SerializeToString()))
    request.contribute.masked_basis.CopyFrom(seen[0].contribute.masked_basis)


@pytest.mark.parametrize(
    ("party", "fault", "reason", "witness"),
    [
        (COORDINATOR, (tampering.alter_request, "share", _change), "changed on its way", "a"),
        (COORDINATOR, (tampering.alter_request, "pool", _replay), "another step", "a"),
        ("b", (tampering.alter_reply, "site_share", tampering.drop_a_row), "of shape", COORDINATOR),
        ("b", (tampering.alter_reply, "summary", tampering.with_nan), "NaN", COORDINATOR),
    ],
    ids=["changed", "replayed", "wrong shape", "NaN"],
)
def test_a_bad_letter_is_refused_and_logged(federation, party, fault, reason, witness):
    fed = federation(["a", "b"])
    status = fed.start(tamper={COORDINATOR: _try_briefly} | {party: partial(_briefly, *fault)}).run()
    assert (status.state, status.pairs_done) == ("failed", 0)
    assert reason in status.reason
    assert any(reason in entry["reason"] for entry in fed.audit(witness, "refused"))


def _try_briefly():
    study_run._LEAST_SECONDS_OF_TRIES, runner._LONGEST_PAUSE = 0, 0.1


def _briefly(fault, *arguments):
    _try_briefly()
    fault(*arguments)


def test_a_letter_for_another_site_is_refused_and_the_right_one_is_asked_for_again(federation):
    fed = federation().start(
        tamper={COORDINATOR: partial(tampering.alter_request, "contribute", _reroute, 3)}
    )
    assert fed.run().state == "done"
    assert any("another reader" in entry["reason"] for name in "abc" for entry in fed.audit(name, "refused"))
