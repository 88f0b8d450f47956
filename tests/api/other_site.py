"""The URLs of a site with a prefix, translated addresses, and an API of its own."""

from django.conf.urls.i18n import i18n_patterns
from django.urls import include, path
from ninja import NinjaAPI

own_api = NinjaAPI()


@own_api.get("/ping")
def ping(request):
    return "pong"


urlpatterns = [
    path("api/", own_api.urls),
    *i18n_patterns(path("agents/", include("thena_django.urls"))),
]
