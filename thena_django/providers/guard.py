"""The switch that keeps a test suite from calling, and paying for, a real model."""

from ..engine.errors import FatalError


class RealModelForbidden(FatalError):
    """A real model was called while `forbid_real_models` was on."""


class RealModelGuard:
    is_forbidden = False

    def check(self, model: str) -> None:
        """Call this before each request to a real model."""
        if self.is_forbidden:
            raise RealModelForbidden(
                f"The model {model!r} was called, but real models are forbidden. "
                "Script its answers with thena_django.testing.ScriptedProvider."
            )


real_models = RealModelGuard()
