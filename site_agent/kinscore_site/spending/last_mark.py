"""Ask the coordinator for the spending mark that it holds of this site."""

import grpc

from kinscore.errors import KinscoreError
from kinscore_site.site import Site
from kinscore_site.spending.marks import Mark
from kinscore_wire.link import tls
from kinscore_wire.v1.site_pb2 import LastMarkRequest
from kinscore_wire.v1.site_pb2_grpc import SiteServiceStub


async def last_mark(site: Site, channel: grpc.aio.Channel) -> Mark:
    try:
        signed = await SiteServiceStub(channel).LastMark(LastMarkRequest(), metadata=tls.METADATA, timeout=60)
    except grpc.aio.AioRpcError as error:
        raise KinscoreError(f"The coordinator did not give this site's mark ({tls.cause(error)}).") from None
    return Mark.verified(signed, site.identity)


async def dial_for_mark(site: Site) -> Mark:
    config, keys = site.config, site.identity.tls_keys
    async with tls.dial(grpc.aio.secure_channel, config.coordinator, config.proxy, keys) as channel:
        return await last_mark(site, channel)
