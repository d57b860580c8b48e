"""Score how alike the data of several sites is."""

import warnings
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kinscore.api import compare, simulate
    from kinscore.api.models import predict, validate
    from kinscore.data.mapping import SiteMapping
    from kinscore.data.schema import Schema
    from kinscore.data.source import SqlSource
    from kinscore.errors import InputError, KinscoreError, RefusedError
    from kinscore.model import Model
    from kinscore.result import PairResult, Result

__all__ = [
    "InputError",
    "KinscoreError",
    "Model",
    "PairResult",
    "RefusedError",
    "Result",
    "Schema",
    "SiteMapping",
    "SqlSource",
    "compare",
    "predict",
    "simulate",
    "validate",
]

# On a processor without AVX2, Polars warns and then kills the process. Its warning says what to install.
warnings.filterwarnings("error", "Missing required CPU features", RuntimeWarning, "polars")

# Loaded on first use, so that the command starts fast and a coordinator never imports a reader.
_HOMES = {
    "InputError": "errors",
    "KinscoreError": "errors",
    "Model": "model",
    "PairResult": "result",
    "RefusedError": "errors",
    "Result": "result",
    "Schema": "data.schema",
    "SiteMapping": "data.mapping",
    "SqlSource": "data.source",
    "compare": "api",
    "predict": "api.models",
    "simulate": "api",
    "validate": "api.models",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
