import time

from django.apps import apps

PATIENCE = 30


def eventually(condition, patience=PATIENCE):
    """Wait for what another thread or process will store, and return it."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} never held"
        time.sleep(0.02)
    return value


def reaches(handle, status):
    """The run's row, once it has that status."""
    runs = apps.get_model("thena_django", "Run").objects
    return eventually(runs.filter(pk=handle.run_id, status=status).first)
