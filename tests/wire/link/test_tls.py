"""How a party reaches the coordinator: through a proxy or not, and at an address in any spelling."""

import base64
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from benchmarks.relay import Relay
from kinscore.errors import InputError, RefusedError
from kinscore_coordinator.config import OperatorConfig
from kinscore_wire.link import tls
from kinscore_wire.link.proxies import proxy_for
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import Request
from kinscore_wire.pki.identity import Identity


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for scheme in ("grpc", "https", "http", "no", "no_grpc"):
        for name in (f"{scheme}_proxy", f"{scheme}_proxy".upper()):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serving(authority, tmp_path):
    @contextmanager
    def serve(host, listen="127.0.0.1"):
        request = Request.load(identity.create(tmp_path / "hub", "hub", "coordinator", [host]))
        (credential,) = authority.sign([request], "coordinator", timedelta(days=1))
        (tmp_path / "hub" / identity.CREDENTIAL).write_text(credential.model_dump_json())
        me, server = Identity.load(tmp_path / "hub"), grpc.server(ThreadPoolExecutor(1))
        health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
        port = server.add_secure_port(f"{listen}:0", tls.server_credentials(lambda: me))
        server.start()
        try:
            yield port
        finally:
            server.stop(0).wait()

    return serve


def call(me, address, proxy=None):
    with tls.dial(grpc.secure_channel, address, proxy, me.tls_keys) as channel:
        health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)


def test_a_stated_proxy_wins_over_no_proxy_and_gets_its_password(serving, member, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving("127.0.0.1") as port, Relay(port, proxy=True) as relay:
        call(member("a"), f"127.0.0.1:{port}", f"http://me:p%40ss@127.0.0.1:{relay.port}")
    assert relay.requests[0].startswith(f"CONNECT 127.0.0.1:{port} ")
    assert f"Basic {base64.b64encode(b'me:p@ss').decode()}\r\n" in relay.requests[0]


def test_through_a_proxy_the_coordinators_own_name_is_verified(serving, member, monkeypatch):
    me = member("a")
    with serving("hub.invalid") as port, Relay(port, proxy=True) as relay:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@127.0.0.1:{relay.port}")
        call(me, "hub.invalid:7443")
        with pytest.raises(grpc.RpcError, match="Hostname Verification") as caught:
            call(me, "other.invalid:7443")
    assert relay.requests[0].startswith("CONNECT hub.invalid:7443 ")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "variables", "taken"),
    [
        ("hub.example.org", {"HTTPS_PROXY": "big:1"}, "big:1"),
        ("hub.example.org", {"HTTPS_PROXY": "big:1", "https_proxy": "http://[::2]:2/"}, "[::2]:2"),
        ("hub.example.org", {"HTTPS_PROXY": "big:1", "NO_PROXY": "a.org, .example.org"}, None),
        ("hub.example.org", {"https_proxy": "big:1", "no_proxy": "ample.org"}, "big:1"),
        ("hub.example.org", {"http_proxy": "big:1", "no_proxy": "*"}, None),
        ("hub", {"https_proxy": "big:1", "grpc_proxy": "own:2", "no_proxy": "other"}, "own:2"),
        ("hub", {"https_proxy": "big:1", "no_grpc_proxy": "hub", "no_proxy": "other"}, None),
        ("10.1.2.3", {"https_proxy": "big:1", "no_proxy": "10.0.0.0/8"}, None),
        ("::1", {"https_proxy": "big:1"}, None),
    ],
)
def test_the_variables_choose_the_proxy(monkeypatch, host, variables, taken):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    proxy = proxy_for(host, None)
    assert (proxy and proxy.address) == taken


@pytest.mark.parametrize("url", ["socks5://me:hunter2@p:1", "http://me:hunter2/x@p:1", "http://me:hunter2"])
def test_no_error_shows_a_proxys_password(url, tmp_path, monkeypatch):
    (tmp_path / "operator.toml").write_text(f'format = 1\ncoordinator = "hub:1"\nproxy = "{url}"\n')
    monkeypatch.setenv("HTTPS_PROXY", url)
    for read in (lambda: OperatorConfig.load(tmp_path), lambda: proxy_for("hub", None)):
        with pytest.raises(InputError, match="a proxy is written") as caught:
            read()
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("certified", "dialled"),
    [
        ("[2001:DB8::1]", "2001:0db8:0:0:0:0:0:0001"),
        ("2001:db8::a", "2001:DB8::A"),
        ("::ffff:1.2.3.4", "::FFFF:102:304"),
    ],
)
def test_an_ipv6_address_verifies_in_any_spelling(serving, member, certified, dialled):
    """The relay stands in for the network, so the machine needs no IPv6."""
    with serving(certified) as port, Relay(port, proxy=True) as relay:
        call(member("a"), f"[{dialled}]:7443", f"http://127.0.0.1:{relay.port}")
        assert relay.connections == 1


@pytest.mark.parametrize(("days", "cause"), [(-3, "begins on"), (4000, "expired on")])
def test_a_wrong_clock_is_named_before_tls_can_hide_it(member, monkeypatch, days, cause):
    class Wrong(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=days)

    me = member("a")
    monkeypatch.setattr(tls, "datetime", Wrong)
    with pytest.raises(RefusedError, match=f"{cause}.*clock shows"):
        tls.dial(grpc.secure_channel, "127.0.0.1:7443", None, me.tls_keys)
