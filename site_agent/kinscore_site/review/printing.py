"""A page as HTML to print and sign. It loads nothing."""

from kinscore.text import plain
from kinscore_site.review.wording import ANNEX, Page


def to_html(page: Page) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("kinscore_site.review", "."),
        autoescape=True,
        finalize=plain,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(page=page, annex=ANNEX)
