"""The calls by which a site reads and changes what the coordinator remembers of it."""

import grpc

from kinscore.errors import InputError, KinscoreError
from kinscore_site.site import Site
from kinscore_wire.link import tls
from kinscore_wire.v1.site_pb2 import DeclineRequest, Standing, StandingRequest, WithdrawRequest
from kinscore_wire.v1.site_pb2_grpc import SiteServiceStub

DEADLINE = 60.0


def ask(site: Site) -> Standing:
    with _dial(site) as channel:
        try:
            stub = SiteServiceStub(channel)
            return stub.AskStanding(StandingRequest(), metadata=tls.METADATA, timeout=DEADLINE)
        except grpc.RpcError as error:
            raise KinscoreError(
                f"The coordinator did not give this site's mark: {tls.cause(error)}"
            ) from None


def decline(site: Site) -> None:
    """Tell the coordinator of the studies that the site has stopped."""
    request = DeclineRequest(studies=site.stopped_studies())
    try:
        with _dial(site) as channel:
            SiteServiceStub(channel).Decline(request, metadata=tls.METADATA, timeout=DEADLINE)
    except grpc.RpcError as error:
        raise KinscoreError(tls.cause(error)) from None


def withdraw(site: Site) -> int:
    """Stop taking part, and have the coordinator delete what it holds. Returns in how many studies."""
    site.mark_withdrawn()
    failed = "The agent takes no more tasks, but the coordinator has not deleted anything"
    studies = _tell(site, WithdrawRequest(), failed)
    site.audit.record("deletion confirmed", studies=studies)
    return studies


def rejoin(site: Site) -> None:
    if not site.withdrawn:
        raise InputError(f"{site.name} has not withdrawn.")
    _tell(site, WithdrawRequest(rejoin=True), "The site is still withdrawn")
    site.mark_rejoined()


def _tell(site: Site, request: WithdrawRequest, failed: str) -> int:
    try:
        with _dial(site) as channel:
            return SiteServiceStub(channel).Withdraw(request, metadata=tls.METADATA, timeout=DEADLINE).studies
    except (grpc.RpcError, KinscoreError) as error:
        cause = tls.cause(error) if isinstance(error, grpc.RpcError) else error
        raise KinscoreError(
            f"{failed}: {cause} Run this again when the coordinator can be reached."
        ) from None


def _dial(site: Site) -> grpc.Channel:
    config = site.config
    return tls.dial(grpc.secure_channel, config.coordinator, config.proxy, site.identity.tls_keys)
