"""Who may call what. Name and role come from the certificate, and are checked on every call."""

import logging
import re
import time
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias

import grpc

from kinscore.errors import RefusedError
from kinscore_coordinator.joining.mailbox import Mailbox
from kinscore_coordinator.metrics import Metrics
from kinscore_wire.link import tls
from kinscore_wire.pki.certificates import PARTY_ROLES, Holder, Role
from kinscore_wire.program.audit import AuditLog

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
CALLS_A_SECOND, BURST = 50.0, 200.0
_log = logging.getLogger(__name__)


def metadata(context: Context, key: str) -> str:
    return next((str(value) for name, value in context.invocation_metadata() or () if name == key), "")


class AccessControl:
    def __init__(self, mailbox: Mailbox, audit: AuditLog, metrics: Metrics) -> None:
        self._mailbox, self._trust, self._audit, self._metrics = mailbox, mailbox.me.trust, audit, metrics
        self._allowance: dict[str, tuple[float, float]] = {}

    async def caller(self, context: Context) -> Holder:
        """The holder of the connection's certificate, in force or not."""
        try:
            return self._trust.identify(b"".join(context.auth_context().get("x509_pem_cert", ())))
        except RefusedError as error:
            await self.refuse(context, "unknown", "connect", str(error), grpc.StatusCode.UNAUTHENTICATED)

    async def admit(self, context: Context, call: str, *roles: Role, versioned: bool = True) -> Holder:
        holder = await self.caller(context)
        if not self._within_rate(holder):
            # Not audited, or a flood of calls would become a flood of writes.
            self._metrics.refusals.inc()
            reason = f"The limit is {CALLS_A_SECOND:g} calls a second, in bursts of {BURST:g}."
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, reason)
        await self.check(context, holder, call, *roles)
        spoken = metadata(context, tls.PROTOCOL_KEY)
        if versioned and spoken != str(tls.PROTOCOL):
            reason = tls.mismatch(tls.PROTOCOL, int(spoken) if re.fullmatch("[0-9]{1,8}", spoken) else 0)
            await self.refuse(context, holder.name, call, reason, grpc.StatusCode.FAILED_PRECONDITION)
        if holder.role in PARTY_ROLES:
            with suppress(OSError):
                self._mailbox.note(holder)
        return holder

    async def check(self, context: Context, holder: Holder, call: str, *roles: Role) -> None:
        try:
            self._trust.check(holder, *roles)
        except RefusedError as error:
            await self.refuse(context, holder.name, call, str(error))

    async def refuse(
        self,
        context: Context,
        who: str,
        call: str,
        reason: str,
        code: grpc.StatusCode = grpc.StatusCode.PERMISSION_DENIED,
    ) -> NoReturn:
        self.note_refusal(who, call, reason)
        await context.abort(code, reason)

    def note_refusal(self, who: str, call: str, reason: str) -> None:
        self._metrics.refusals.inc()
        _log.warning("refused", extra={"who": who, "call": call, "reason": reason})
        with suppress(OSError):
            self._audit.record("refused", who=who, call=call, reason=reason)

    def _within_rate(self, holder: Holder) -> bool:
        now = time.monotonic()
        tokens, then = self._allowance.get(holder.fingerprint, (BURST, now))
        tokens = min(BURST, tokens + (now - then) * CALLS_A_SECOND)
        self._allowance[holder.fingerprint] = (tokens - 1 if tokens >= 1 else tokens, now)
        return tokens >= 1
