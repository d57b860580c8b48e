"""The source that a command line offers, as a site's config states it."""

import os
from pathlib import Path

from kinscore.errors import InputError


def offered_source(data: Path | None, url: str | None, query: str | None) -> dict[str, object]:
    """Paths become absolute, as the agent may start in another folder."""
    if query is None:
        if url and url != os.environ.get("KINSCORE_SQL_URL"):
            raise InputError("--url needs a --query that selects the cohort.")
        return {"path": data.absolute()} if data else {}
    if data:
        raise InputError("Give either --data or --query.")
    if not url or not query.strip():
        raise InputError("--query needs a query and a database. Give --url, or set KINSCORE_SQL_URL.")
    from kinscore.data.sources.databases.sql import database_file, parse_url

    parsed = parse_url("--url", url)
    if file := database_file(parsed):
        if not file.is_file():
            raise InputError(f"--url: there is no database file {file}.")
        url = parsed.set(database=str(file.absolute())).render_as_string()
    return {"url": url, "query": query}
