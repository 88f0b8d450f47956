"""The tests' site, under ASGI or as a WSGI server, with keep-alives that a test can wait for."""

import gc
import sys
from importlib import import_module

from django.core.servers import basehttp
from django.core.wsgi import get_wsgi_application

application = import_module("tests.asgi").application
import_module("thena_django.api.streams.events").KEEP_ALIVE_SECONDS = 0.3
import_module("thena_django.runtime.back_pressure").STALL_SECONDS = 1.5
gc.disable()  # What a closed connection held must come back without it.

if __name__ == "__main__":
    basehttp.run("127.0.0.1", int(sys.argv[1]), get_wsgi_application(), threading=True)
