from tests.engine.conftest import model

__all__ = ["model"]
