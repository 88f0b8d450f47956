from django.core.asgi import get_asgi_application

from thena_django.routing import router

application = router(get_asgi_application())
