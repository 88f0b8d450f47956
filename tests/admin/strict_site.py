"""A demanding site: a strict Content Security Policy, and a second AdminSite under a prefix."""

from django.contrib import admin
from django.contrib.contenttypes.models import ContentType
from django.urls import path

from thena_django.admin import RunAdmin, register_on
from thena_django.models import Run

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "media-src 'self'; "
    "form-action 'self'; base-uri 'none'"
)


def content_security_policy(get_response):
    def middleware(request):
        # One server outlives many tests, each of which numbers the content types afresh.
        ContentType.objects.clear_cache()
        response = get_response(request)
        response["Content-Security-Policy"] = POLICY
        return response

    return middleware


class Office(admin.AdminSite):
    def has_permission(self, request):
        return super().has_permission(request) and request.user.username != "banned"


class OfficeRunAdmin(RunAdmin):
    list_display = (*RunAdmin.list_display, "tenant")


office = Office(name="office")
office.register(Run, OfficeRunAdmin)
register_on(office)

annex = admin.AdminSite(name="annex")
annex.register(Run, RunAdmin)

urlpatterns = [
    path("admin/", admin.site.urls),
    path("clinic/office/", office.urls),
    path("annex/", annex.urls),
]
