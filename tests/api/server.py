"""The tests' site for a child process, with keep-alives that a test can wait for."""

from importlib import import_module

from django.contrib.auth import get_user_model


def sync_only(get_response):
    """Like much third-party middleware: it has no async side, and queries on the way out."""

    def middleware(request):
        response = get_response(request)
        get_user_model().objects.exists()
        return response

    return middleware


application = import_module("tests.asgi").application
import_module("thena_django.api.events").KEEP_ALIVE_SECONDS = 0.3
