from django.urls import include, path

app_name = "thena_django"
urlpatterns = [
    path("webhooks/", include("thena_django.messaging.urls")),
]
