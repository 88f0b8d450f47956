from tests.execution.conftest import gate

__all__ = ["gate"]
