from django.urls import path

from . import views

app_name = "clinic"
urlpatterns = [
    path("", views.page, {"template_name": "clinic/reception.html"}, name="reception"),
    path("leaflets/", views.page, {"template_name": "clinic/leaflets.html"}, name="leaflets"),
]
