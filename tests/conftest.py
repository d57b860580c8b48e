import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import postgres

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real multi-site data, which is not part of the repository."""
    folder = Path(os.environ.get("KINSCORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("the real data is absent: set KINSCORE_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def postgres_url():
    """A PostgreSQL server of the tests' own, on loopback."""
    with postgres.running() as url:
        yield url
