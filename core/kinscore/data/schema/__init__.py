"""The public agreement on what a study's rows hold. It names no file and imports no reader."""

from kinscore.data.schema.model import Schema

__all__ = ["Schema"]
