"""The addresses of the chats. Their names are in the namespace "thena_django:chat"."""

from django.urls import path

from . import views

app_name = "chat"
urlpatterns = [
    path("<slug:chat>/messages", views.send, name="messages"),
    path("<slug:chat>/runs/<uuid:run_id>/stop", views.stop, name="stop"),
]
