from tests.engine.conftest import model  # noqa: F401
