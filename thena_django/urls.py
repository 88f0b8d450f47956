from django.urls import URLPattern, URLResolver

app_name = "thena_django"
urlpatterns: list[URLPattern | URLResolver] = []
