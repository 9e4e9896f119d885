from tests.engines.conftest import copies  # noqa: F401
