"""Which HTTP CONNECT proxy a connection takes. No message here repeats a URL, which may hold a password."""

import base64
import ipaddress
import os
import urllib.request
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import unquote_to_bytes, urlsplit

from kinscore.errors import InputError

_FORM = "a proxy is written http://host:port or http://user:password@host:port, with any / ? # escaped"


class HttpProxy(NamedTuple):
    address: str
    authorization: str | None

    @classmethod
    def parse(cls, url: str) -> Self:
        with suppress(ValueError):
            parts = urlsplit(url)
            bare = parts.path in ("", "/") and not (parts.query or parts.fragment)
            if parts.scheme == "http" and parts.hostname and bare and url.split() == [url]:
                host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
                user = unquote_to_bytes(parts.netloc.rpartition("@")[0])
                # 443 is the port that gRPC takes for a proxy that names none.
                return cls(f"{host}:{parts.port or 443}", base64.b64encode(user).decode() or None)
        raise ValueError(_FORM)


def proxy_for(host: str, stated: str | None) -> HttpProxy | None:
    """A stated proxy always applies. Otherwise the variables that gRPC knows do, in either case."""
    if stated:
        return HttpProxy.parse(stated)
    variables = urllib.request.getproxies_environment()
    exempt = os.environ.get("no_grpc_proxy", variables.get("no", ""))  # noqa: SIM112
    if _is_listed(host, f"localhost,127.0.0.0/8,::1,{exempt}") or exempt == "*":
        return None
    for scheme in ("grpc", "https", "http"):
        if url := variables.get(scheme):
            try:
                return HttpProxy.parse(url if "://" in url else f"http://{url}")
            except ValueError as error:
                raise InputError(f"The variable {scheme}_proxy cannot be used: {error}.") from None
    return None


def _is_listed(host: str, entries: str) -> bool:
    for entry in entries.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip().strip("[]"), strict=False):
                return True
    return bool(urllib.request.proxy_bypass_environment(host, {"no": entries}))  # type: ignore[attr-defined]
