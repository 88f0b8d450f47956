from django.contrib import admin
from django.urls import include, path
from ninja import NinjaAPI

from thena_django import run, start

api = NinjaAPI()


@api.get("/now")
def answer_now(request):
    return run("desk", "identify", session_id="now", user=request.user).reply


@api.get("/later")
def answer_later(request):
    return start("desk", "identify", session_id="later", user=request.user).run_id


urlpatterns = [
    path("office/", admin.site.urls),
    path("api/", api.urls),
    path("bots/ours/", include("thena_django.urls")),
]
