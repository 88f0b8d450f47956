from django.urls import path

from . import views

app_name = "simulator"
urlpatterns = [
    path("", views.page, name="phone"),
    path("<slug:contact>/", views.page, name="phone"),
    path("<slug:contact>/screen", views.screen, name="screen"),
    path("<slug:contact>/files/<str:message_id>", views.file, name="file"),
    path("<slug:contact>/<slug:action>", views.act, name="act"),
]
