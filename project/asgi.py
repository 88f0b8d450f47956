import os

from django.core.asgi import get_asgi_application

from thena_django.routing import router

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")

application = router(get_asgi_application())
