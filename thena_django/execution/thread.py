"""A thread for tools to start."""

import threading
from contextlib import suppress
from contextvars import copy_context

from ..engine.errors import Aborted
from ..engine.state.scope import current_scope
from ..runtime.connections import close_connections
from .host import get_run_scope


class Thread(threading.Thread):
    """A `threading.Thread` that sees the ambient values and the context of the code that starts it.

    It enters `RUN_SCOPE`, and closes its database connections when it ends.
    """

    def start(self) -> None:
        context, run = copy_context(), self.run

        def run_in_scope() -> None:
            try:
                with suppress(Aborted), get_run_scope()():
                    try:
                        run()
                    finally:
                        if scope := current_scope.get():
                            scope.cleanups.run_late()
            finally:
                close_connections()

        # On the instance, so that it also wraps the `run` of a subclass.
        self.run = lambda: context.run(run_in_scope)  # type: ignore[method-assign]
        super().start()
