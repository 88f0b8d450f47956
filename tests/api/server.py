"""The tests' site, under ASGI or as a WSGI server, with keep-alives that a test can wait for."""

import sys
from importlib import import_module

from django.core.servers import basehttp
from django.core.wsgi import get_wsgi_application

application = import_module("tests.asgi").application
import_module("thena_django.api.streams.events").KEEP_ALIVE_SECONDS = 0.3

if __name__ == "__main__":
    basehttp.run("127.0.0.1", int(sys.argv[1]), get_wsgi_application(), threading=True)
