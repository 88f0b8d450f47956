from django.urls import path

from . import views

app_name = "clinic"
urlpatterns = [
    path("", views.ReceptionChat.as_view(), name="reception"),
    path("leaflets/", views.LeafletChat.as_view(), name="leaflets"),
]
