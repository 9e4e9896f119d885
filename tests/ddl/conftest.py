import pytest

from redoline.runtime import waiting
from tests.engines.conftest import copies  # noqa: F401


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(waiting, "_POLL_SECONDS", 0.01)
