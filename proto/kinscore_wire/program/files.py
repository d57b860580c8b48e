"""A party's own files: private to their owner, replaced whole or not at all, and versioned."""

import os
import tempfile
import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from kinscore.errors import InputError, explain

Model = TypeVar("Model", bound=BaseModel)


def write_private(path: Path, content: bytes) -> None:
    handle, scratch = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(handle)
        Path(scratch).replace(path)
    finally:
        Path(scratch).unlink(missing_ok=True)


def read(path: Path, hint: str = "") -> bytes:
    """`hint` says how a file that is missing comes to be."""
    try:
        return path.read_bytes()
    except OSError as error:
        if isinstance(error, PermissionError):
            hint = "Run this as the file's owner, or give the file to this user with chown."
        elif not isinstance(error, FileNotFoundError | NotADirectoryError):
            hint = ""
        raise InputError(f"{path}: {error.strerror}. {hint}".rstrip()) from None


def read_config(path: Path, model: type[Model], hint: str) -> Model:
    content = read(path, hint)
    try:
        return model.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}.") from None


def read_json(path: Path, model: type[Model], hint: str = "") -> Model:
    try:
        return model.model_validate_json(read(path, hint))
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or is another kind of file: {explain(error)}.") from None
