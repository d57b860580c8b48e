"""The TOML documents that people write: schemas and mappings."""

import re
import textwrap
import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kinscore.errors import InputError, explain

MAX_BYTES = 16 * 2**20
MAX_KEY_PARTS = 8
MAX_TABLES = 400_000
"""Lists count as tables. A schema of 100,000 columns has 200,000 to 400,000."""
MAX_VALUES = 1_000_000
_MOST_EXPLAINED = 2_000
_WORD_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\"]|"(?!""))*+"*|'
    r"'''(?:[^']|'(?!''))*+'*|"
    r'"(?:\\.|[^\\"\n])*+"?|'
    r"'[^'\n]*+'?|#[^\n]*+|[\w-]++",
    re.DOTALL,
)


def _check_size(text: str, origin: str) -> None:
    """Before parsing, whose time and memory grow with the square of a key's parts."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{origin} is larger than the limit of {MAX_BYTES // 2**20} MB. Shorten it.")
    outline, words = _WORD_OR_COMMENT.subn("w", text, count=4 * MAX_VALUES)
    outline = outline.replace(" ", "").replace("\t", "")
    if ".w" * MAX_KEY_PARTS in outline:
        raise InputError(f"{origin} has a key of more than the limit of {MAX_KEY_PARTS} parts. Correct it.")
    # Only a number has a dot and is followed by neither another dot, "=" nor "]".
    tables = sum(map(outline.count, (".w=", ".w]", "[", "{"))) + outline.replace("w.", "w..").count(".w.")
    if tables > MAX_TABLES or words == 4 * MAX_VALUES or sum(map(outline.count, "=,")) > MAX_VALUES:
        raise InputError(
            f"{origin} has more than the limit of {MAX_TABLES:,} tables and lists, or of {MAX_VALUES:,} "
            "values. Leave out columns or categories."
        )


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
            raise InputError(f"{origin}: {explain(error)[:_MOST_EXPLAINED]}.") from None


class Entry(Part):
    """A part about which a draft may have a question."""

    check: str | None = Field(default=None, exclude=True)
    """The question, until a person deletes it. It is no part of the meaning, so no dump or digest has it."""


class Document(Part):
    format: Literal[1] = 1

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                text = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, as TOML requires.") from None
        return cls.from_toml(text, str(path))

    @classmethod
    def from_toml(cls, text: str, origin: str) -> Self:
        _check_size(text, origin)
        try:
            values = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{origin} is not valid TOML: {error}.") from None
        if values.get("format", 1) != 1:
            raise InputError(f"{origin} has a format other than 1. Upgrade kinscore to read it.")
        return cls.checked(values, origin)


def comment(text: str) -> str:
    """Any text as lines of TOML comment."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 100))
