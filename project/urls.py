from django.apps import apps
from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.shortcuts import redirect
from django.templatetags.static import static
from django.urls import include, path

urlpatterns = [
    path("", include("project.clinic.urls")),
    path("thena/", include("thena_django.urls")),
    path("accounts/login/", LoginView.as_view(), name="login"),
    path("accounts/logout/", LogoutView.as_view(), name="logout"),
    path("favicon.ico", lambda request: redirect(static("clinic/icon.svg"))),
    path("admin/", admin.site.urls),
]
if apps.is_installed("project.simulator"):
    urlpatterns += [path("simulator/", include("project.simulator.urls"))]
