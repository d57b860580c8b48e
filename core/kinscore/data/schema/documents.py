"""The TOML documents that people write: schemas and mappings."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from kinscore.errors import InputError, explain


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
"""A cell's content, which TOML may give as a number or a truth value."""


class Part(BaseModel):
    """A table of a document. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, values: dict[str, Any], origin: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{origin}: {explain(error)}.") from None


class Document(Part):
    format: Literal[1] = 1

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            text = Path(path).read_text(encoding="utf-8-sig")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, as TOML requires.") from None
        return cls.from_toml(text, str(path))

    @classmethod
    def from_toml(cls, text: str, origin: str) -> Self:
        try:
            values = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{origin} is not valid TOML: {error}.") from None
        if values.get("format", 1) != 1:
            raise InputError(f"{origin} has a format other than 1. Upgrade kinscore to read it.")
        return cls.checked(values, origin)
