from tests.execution.conftest import gate  # noqa: F401
