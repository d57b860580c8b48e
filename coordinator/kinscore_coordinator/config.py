"""coordinator.toml and operator.toml, and the folders that hold them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from kinscore.errors import InputError
from kinscore_wire.link.tls import Address, Proxy
from kinscore_wire.pki import identity
from kinscore_wire.pki.authority import AUTHORITY_KEY
from kinscore_wire.pki.certificates import PartyRole
from kinscore_wire.program import files

COORDINATOR_CONFIG = "coordinator.toml"
OPERATOR_CONFIG = "operator.toml"
MOST_PATIENCE = 30 * 86_400.0


class _File(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1]


class CoordinatorConfig(_File):
    listen: Address
    database: str | None = None
    metrics: Address | None = None
    cluster: str | None = None
    patience_seconds: float = Field(default=14 * 86_400.0, gt=0, le=MOST_PATIENCE)
    approval_days: float = Field(default=14, gt=0)
    deadline_seconds: float = Field(default=900, gt=0)
    parallel_pairs: int = Field(default=4, ge=1, le=32)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return files.read_config(
            folder / COORDINATOR_CONFIG, cls, "Run `kinscore coordinator init`, or give --dir."
        )

    def commented(self) -> str:
        examples = {
            "database": "postgresql+psycopg://kinscore@db.example.org/kinscore",
            "metrics": "0.0.0.0:9443",
            "cluster": "tls://scheduler.example.org:8786",
        }
        lines = {
            name: tomli_w.dumps({name: value})
            if value is not None
            else "# " + tomli_w.dumps({name: examples[name]})
            for name, value in self.model_dump().items()
        }
        return _TEMPLATE.format(**{name: line.strip() for name, line in lines.items()})


_TEMPLATE = """\
# The coordinator's settings, read when it starts.
format = 1

{listen}
# A SQLAlchemy URL. Without one, the studies are kept in coordinator.sqlite beside this file.
{database}
# Serve Prometheus metrics here, over the same mutual TLS.
{metrics}
# Run the solves on this Dask scheduler instead of this machine. Start with `kinscore cluster init`.
{cluster}

# How long a study waits for a site that is offline and has not answered its terms, unless its operator says
# otherwise. The other sites' pairs are scored meanwhile.
{patience_seconds}
# How long it waits for a person's approval, for a folder, or for a site that has accepted and gone offline.
{approval_days}
# The longest wait for one message of a task. A site may need most of it to read a large data set.
{deadline_seconds}
# Room for blind pairs that run at once. Each takes two, and more with large samples.
{parallel_pairs}
"""


class OperatorConfig(_File):
    coordinator: Address
    proxy: Proxy | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        return files.read_config(
            folder / OPERATOR_CONFIG, cls, "Run `kinscore operator init`, or give --dir."
        )


def check_apart_from_authority(folder: Path) -> None:
    if (folder / AUTHORITY_KEY).exists():
        raise InputError(
            f"{folder} holds the federation's signing key, with which a coordinator could pose as any site. "
            "Give the coordinator a folder of its own, on another machine."
        )


def create_coordinator(folder: Path, name: str, hosts: Sequence[str], config: CoordinatorConfig) -> Path:
    """Set up a coordinator's folder, and return its signing request."""
    check_apart_from_authority(folder)
    return _create(folder, name, "coordinator", hosts, COORDINATOR_CONFIG, config.commented())


def create_operator(folder: Path, name: str, config: OperatorConfig) -> Path:
    """Set up an operator's folder, and return its signing request."""
    text = tomli_w.dumps(config.model_dump(exclude_none=True))
    return _create(folder, name, "operator", (), OPERATOR_CONFIG, text)


def _create(folder: Path, name: str, role: PartyRole, hosts: Sequence[str], file: str, config: str) -> Path:
    def write(aside: Path) -> None:
        files.write_private(aside / file, config.encode())

    return identity.create(folder, name, role, hosts, others=[file], write_others=write)
