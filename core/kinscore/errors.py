"""The one family of errors. A message names the place, the cause and the way out."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class KinscoreError(Exception):
    """Something failed for a reason that the message explains."""


class InputError(KinscoreError, ValueError):
    """A file, schema, config or argument is wrong. The message may quote a cell, so it stays at the site."""


class SolverError(KinscoreError):
    """No solver reached the required marginal error."""


class ProtocolError(KinscoreError):
    """Another party sent something that the protocol does not allow."""


class RefusedError(KinscoreError):
    """A party declined, by its policy or a limit. The message is fit to send to whoever asked."""


def not_text(error: UnicodeEncodeError) -> InputError:
    """For an argument whose bytes are no text. Python passes it on until something has to store it."""
    return InputError(f"{error.object[:64]!a} is not UTF-8 text. Type it again, or copy it from its source.")


def explain(error: ValidationError) -> str:
    """Pydantic's findings as one line."""
    findings = []
    for finding in error.errors():
        place = ".".join(str(part) for part in finding["loc"])
        cause = finding["msg"].removeprefix("Value error, ")
        findings.append(f"{place}: {cause}" if place else cause)
    return "; ".join(findings)
