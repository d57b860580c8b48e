"""site.toml: where the coordinator is, which data the site offers, and its policy."""

from pathlib import Path
from typing import Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, model_validator

from kinscore.errors import RefusedError
from kinscore.rows import Dataset
from kinscore.settings import SampleKind
from kinscore_wire.link.tls import Address, Proxy
from kinscore_wire.program import files

CONFIG = "site.toml"


class _Section(BaseModel):
    # A misspelt limit must not silently fall back to its default.
    model_config = ConfigDict(frozen=True, extra="forbid")


class UnfitDataError(RefusedError):
    """A refusal that depends on the data. Its message stays at the site."""


class Policy(_Section):
    samples: tuple[SampleKind, ...] = ("stand-in",)
    modes: tuple[Literal["masked", "blind"], ...] = ("masked", "blind")
    approval: Literal["manual", "automatic"] = "manual"
    max_rho_per_study: float = Field(default=0.5, gt=0)
    max_rho_total: float = Field(default=2.0, ge=0)
    max_rows_exposed: int = Field(default=2000, ge=0)
    max_results: int = Field(default=200, ge=0)
    min_rows: int = Field(default=50, ge=1)
    max_altered_share: float = Field(default=0.1, ge=0, le=1)
    show_columns: bool = False
    show_class_mix: bool = False
    simulation: bool = False
    """Allows an infinite rho and a seeded sample. Only this file can set it."""

    def check_data(self, dataset: Dataset, *, count: bool = True) -> None:
        """Without `count`, the answer does not depend on how many rows there are."""
        if count and dataset.rows < self.min_rows:
            raise UnfitDataError(f"The data set has fewer rows than the policy's least, {self.min_rows}.")
        if dataset.altered_share > self.max_altered_share:
            raise UnfitDataError(
                "More of the data lies outside the schema's bounds or categories than the policy allows."
            )


class Offer(_Section):
    """A data set that the site offers. Relative paths start at the site's folder."""

    schema_path: Path = Field(alias="schema")
    path: Path | None = None
    url: str | None = None
    query: str | None = None
    query_seconds: float | None = Field(default=None, gt=0)
    mapping: Path | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.path is None) == (self.url is None) or (self.url is None) != (self.query is None):
            raise ValueError("give either path, or url and query")
        return self


class SiteConfig(_Section):
    format: Literal[1]
    coordinator: Address
    proxy: Proxy | None = None
    by_folder: bool = False
    deadline_seconds: float = Field(default=900, gt=0, allow_inf_nan=False)
    policy: Policy = Policy()
    datasets: dict[str, Offer] = {}

    @classmethod
    def load(cls, folder: Path) -> Self:
        return files.read_config(
            folder / CONFIG, cls, "Run `kinscore site join` or `kinscore site init`, or give --dir."
        )

    def commented(self) -> str:
        values = self.model_dump(
            mode="python", include={"coordinator", "proxy", "by_folder", "deadline_seconds"}
        )
        values |= self.policy.model_dump()
        lines = {
            name: " ".join(tomli_w.dumps({name: value}).split())
            for name, value in values.items()
            if value is not None
        }
        lines.setdefault("proxy", '# proxy = "http://proxy.example.org:3128"')
        offers = self.model_dump(mode="json", by_alias=True, exclude_none=True)["datasets"]
        return _TEMPLATE.format(**lines, datasets=tomli_w.dumps({"datasets": offers}) if offers else "")


_TEMPLATE = """\
# This site's settings. The agent reads them again for every task, so an edit needs no restart.
format = 1

# The agent dials out to this address, and listens on no port.
{coordinator}
# An HTTP CONNECT proxy. Without one, the variables https_proxy and no_proxy apply.
{proxy}
# With no network, the site's letters travel in a folder: `kinscore site exchange FOLDER`.
{by_folder}
# The longest wait for one message of a task.
{deadline_seconds}

[policy]
# The peers are those of approved-roster.json, by name and key. `kinscore site approve --roster` changes it.

# "stand-in": the rows that are compared are drawn from this site's noised statistics, so rho covers them.
# "real": a sample of real rows is compared, which rho does not cover. No message can override this list.
{samples}

# "masked" is fast, but the coordinator sees the cosine between every two sampled rows of a pair, and their
#   classes. It can work out part of those rows from that, and nearly all if it knows a few of them.
# "blind" keeps all of that secret-shared and opens only the result. It moves far more data.
# With real rows, keep only "blind" if the coordinator's owner must not learn them.
{modes}

# "manual": a person runs `kinscore site approve` for each study. "automatic": the limits below decide.
{approval}

# The zCDP budget for noised statistics. The total is for this site's lifetime, over all its data sets.
# `kinscore site grant` adds to the three totals, with an audit entry.
{max_rho_per_study}
{max_rho_total}
# These two cap what real rows give away: the rows that ever enter a sample, and the pairs scored on them.
{max_rows_exposed}
{max_results}

# Refuse to take part with fewer rows than this, in the data or in a real sample,
{min_rows}
# or where a larger share of one column's cells is out of the schema's bounds or categories.
{max_altered_share}

# Whether the operator may see which columns differ (only if the other site of the pair agrees too).
{show_columns}
# Whether results print this site's noised class mix, such as its death or default rate. This does not
# hide it: the coordinator and every other site of a study always learn it, and the operator can estimate
# how far it lies from another site's.
{show_class_mix}

# Allows studies with no noise and a predictable sample. Never set it for real data.
{simulation}

# One section for each data set on offer, with the schema that the federation agreed on:
#   [datasets.NAME]
#   schema = "schema.toml"
#   path = "patients.csv"       # or:  url = "postgresql+psycopg://..."  and  query = "SELECT ..."
#   query_seconds = 1800        # optional: the time limit of the query, or of a SQLite file
#   mapping = "mapping.toml"    # optional: this site's own column names, codes and units
{datasets}"""
