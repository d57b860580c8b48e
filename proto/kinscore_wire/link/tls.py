"""Mutual TLS, and the gRPC settings on which both ends must agree."""

import re
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar, cast

import grpc
from cryptography import x509
from pydantic import AfterValidator

from kinscore.errors import RefusedError
from kinscore_wire.link.proxies import HttpProxy, proxy_for
from kinscore_wire.pki.certificates import Holder, TlsKeys, transcript
from kinscore_wire.pki.identity import Identity

_Channel = TypeVar("_Channel")

PROTOCOL = 3
"""Every party of a federation speaks the same. The coordinator checks it on each call."""
PROTOCOL_KEY = "kinscore-protocol"
TASK_KEY = "kinscore-task"
METADATA = ((PROTOCOL_KEY, str(PROTOCOL)),)

_OUT_OF_DATE = re.compile("certificate (is not yet valid|has expired)")
_HUNG_UP = re.compile("failed to connect.*(Socket closed|Connection reset|Broken pipe|_ALERT_)")
"""All that gRPC tells a caller whose certificate the server would not take."""

HEARTBEAT_SECONDS = 15.0
_PING_MS = 20_000
"""A third of the 60 s after which firewalls drop an idle connection."""

_COMMON: list[tuple[str, Any]] = [
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", _PING_MS),
    ("grpc.http2.ping_timeout_ms", _PING_MS),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", 4 << 20),
    # A fixed window, enough for 1 Gbit/s at 30 ms. It bounds what gRPC buffers of a stream that we have
    # stopped reading.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 << 20),
]
SERVER_OPTIONS = [
    *_COMMON,
    # A server that allows fewer pings than its clients send drops them with `too_many_pings`.
    ("grpc.http2.min_ping_interval_without_data_ms", _PING_MS // 4),
    ("grpc.max_concurrent_streams", 128),
    # Otherwise a second coordinator would share the port without a word.
    ("grpc.so_reuseport", 0),
]


def mismatch(coordinator: int, caller: int) -> str:
    behind = "the coordinator" if coordinator < caller else "the caller"
    return (
        f"The coordinator speaks protocol {coordinator} and the caller {caller}, "
        f"so kinscore must be upgraded at {behind}."
    )


def cause(error: grpc.RpcError) -> str:
    """Why a call failed. Not every coordinator that names its protocol also says who must upgrade."""
    details = error.details() or ""
    named = re.match(r"The coordinator speaks protocol ([0-9]{1,8})", details)
    if named:
        return mismatch(int(named[1]), PROTOCOL)
    clock = f"This machine's clock shows {datetime.now(UTC):%Y-%m-%d %H:%M} UTC."
    if _OUT_OF_DATE.search(details):
        return (
            f"The coordinator's certificate is not in force. {clock} If that is wrong, set it. "
            "If not, the coordinator needs a new certificate from the authority."
        )
    if _HUNG_UP.search(details):
        return (
            "The other end closed the connection as it began. A coordinator does so if, by its own clock, "
            f"this party's certificate is not in force, so compare the two clocks. {clock} "
            f"A firewall that inspects TLS does so too. ({details})"
        )
    return details


def check_address(address: str) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})", address, re.ASCII)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"{address!r} is not host:port, such as kinscore.example.org:7443")
    return address


def _check_proxy(url: str) -> str:
    HttpProxy.parse(url)
    return url


Address = Annotated[str, AfterValidator(check_address)]
Proxy = Annotated[str, AfterValidator(_check_proxy)]


def host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def canonical(address: str) -> str:
    """gRPC compares an IPv6 address with a certificate's as text, in the spelling of `inet_ntop`."""
    with suppress(OSError):
        host = socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, host_of(address)))
        return f"[{host}]:{address.rpartition(':')[2]}"
    return address


def dial(
    secure_channel: Callable[[str, grpc.ChannelCredentials, list[tuple[str, Any]]], _Channel],
    address: str,
    proxy: str | None,
    keys: TlsKeys,
) -> _Channel:
    """A channel to the coordinator, made by gRPC's blocking or asynchronous `secure_channel`."""
    _check_clock(keys)
    target = address = canonical(address)
    options = [
        *_COMMON,
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 250),
        ("grpc.max_reconnect_backoff_ms", 5000),
        # gRPC's own choice lets `no_proxy` overrule a stated proxy, and knows no variable in capitals.
        ("grpc.enable_http_proxy", 0),
    ]
    if via := proxy_for(host_of(address), proxy):
        target = via.address
        options += [("grpc.http_connect_server", address), ("grpc.default_authority", address)]
        if via.authorization:
            options.append(("grpc.http_connect_headers", f"Proxy-Authorization:Basic {via.authorization}"))
    return secure_channel(f"dns:///{target}", _client_credentials(keys), options)


def _check_clock(keys: TlsKeys) -> None:
    """The coordinator would hang up on such a certificate, and TLS would give no reason."""
    me, now = Holder.of(x509.load_pem_x509_certificate(keys.certificate.encode())), datetime.now(UTC)
    clock = f"this machine's clock shows {now:%Y-%m-%d %H:%M} UTC"
    if now < me.begins:
        raise RefusedError(
            f"The certificate of {me.name} begins on {me.begins:%Y-%m-%d %H:%M} UTC, and {clock}. "
            "Either this clock or the authority's is wrong. Set it."
        )
    if now > me.expires:
        raise RefusedError(
            f"The certificate of {me.name} expired on {me.expires:%Y-%m-%d}, and {clock}. "
            "If that is wrong, set it. If not, ask the authority for a new invitation or credential."
        )


def client_credentials(identity: Identity) -> grpc.ChannelCredentials:
    return _client_credentials(identity.tls_keys)


def _client_credentials(keys: TlsKeys) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(keys.authority.encode(), keys.key.encode(), keys.certificate.encode())


def server_credentials(current: Callable[[], Identity]) -> grpc.ServerCredentials:
    """`current` is asked at each handshake, so a renewed certificate needs no restart."""
    shown = current()

    def configuration() -> grpc.ServerCertificateConfiguration:
        keys = shown.tls_keys
        pair = keys.key.encode(), keys.certificate.encode()
        return grpc.ssl_server_certificate_configuration([pair], keys.authority.encode())

    def if_renewed() -> grpc.ServerCertificateConfiguration | None:
        nonlocal shown
        before, shown = shown, current()
        return None if shown is before else configuration()

    return grpc.dynamic_ssl_server_credentials(
        configuration(), cast(Any, if_renewed), require_client_authentication=True
    )


def welcome_claim(nonce: bytes, site: str) -> bytes:
    """What the coordinator signs, to show a site which certificate it holds."""
    return transcript("kinscore welcome", nonce, site)
