"""The pages' templates. Whatever they print is escaped, and its invisible characters are spelt out."""

from functools import cache
from typing import TYPE_CHECKING

from kinscore import text
from kinscore.report import disclosure, wording

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    def visible(value: object) -> object:
        return text.plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    made = Environment(
        loader=PackageLoader("kinscore.report", "."),
        autoescape=True,
        finalize=visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(number=text.number, percent=text.percent, listing=text.listing)
    made.globals.update(wording=wording, disclosure=disclosure, count=text.count)
    return made
