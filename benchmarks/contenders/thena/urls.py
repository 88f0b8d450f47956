from django.urls import include, path

urlpatterns = [path("", include("thena_django.urls"))]
