from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.asgi import get_asgi_application

from thena_django.routing import router

application = router(ASGIStaticFilesHandler(get_asgi_application()))
