"""What a site says when it cannot do a step."""

import logging
import traceback
from contextlib import suppress

from kinscore.errors import InputError, KinscoreError, ProtocolError, RefusedError
from kinscore_site.config import UnfitDataError
from kinscore_site.site import Site
from kinscore_wire.v1.site_pb2 import Failure

_log = logging.getLogger(__name__)
UNFIT = (
    "The site's data or settings did not pass its checks. `kinscore site check` shows its administrator why."
)
"""One sentence for every cause, since a cause that depends on the data would tell of it outside rho."""


def failure(site: Site, study: str, step: str, error: Exception) -> Failure:
    """Only our own wording leaves the site or enters a log: another error's text may quote a cell."""
    where = None
    if isinstance(error, InputError | UnfitDataError):
        reason = UNFIT
    elif isinstance(error, KinscoreError):
        reason = str(error)
    elif isinstance(error, OSError):
        reason = f"The site cannot use its disk: {error.strerror}."
    else:
        reason = "The agent met an unexpected error. Its log says which, and where."
        where = "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
    refused = isinstance(error, RefusedError | InputError)
    details = {"study": study[:64], "task": step, "reason": reason}
    _log.warning(
        "task refused" if refused else "task failed", extra=details | ({"where": where} if where else {})
    )
    with suppress(OSError):
        site.audit.record("refused" if refused or isinstance(error, ProtocolError) else "failed", **details)
    return Failure(reason=reason, refused=refused)
