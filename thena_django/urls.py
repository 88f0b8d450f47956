from django.urls import include, path

app_name = "thena_django"
urlpatterns = [
    path("api/v1/", include("thena_django.api.urls")),
    path("chat/", include("thena_django.chat.urls")),
    path("webhooks/", include("thena_django.messaging.urls")),
]
