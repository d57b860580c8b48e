import pytest

from tests.federation import Federation


@pytest.fixture
def fed(tmp_path):
    """Two sites' folders. Nothing runs."""
    with Federation(tmp_path, ["a", "b"]) as federation:
        yield federation
