"""The addresses of the chats. Their names are in the namespace "thena_django:chat"."""

from django.urls import include, path

from ..websockets import socket_view
from . import views
from .socket import serve_socket

app_name = "chat"
urlpatterns = [
    path("<slug:chat>/transcript", views.transcript, name="transcript"),
    path("<slug:chat>/socket", socket_view(serve_socket), name="socket"),
    path("<slug:chat>/csrf", views.csrf, name="csrf"),
    path("<slug:chat>/begin", views.begin, name="begin"),
    path("<slug:chat>/files/<int:file_id>", views.file, name="file"),
    path("<slug:chat>/runs/<uuid:run_id>/rating", views.rate, name="rating"),
    path("<slug:chat>/messages", views.send, name="messages"),
    path("<slug:chat>/runs/<uuid:run_id>/stop", views.stop, name="stop"),
    path("<slug:chat>/", include("thena_django.chat.front_ends.urls")),
]
