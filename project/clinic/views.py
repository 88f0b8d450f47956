"""The clinic's pages. The chat on each is the `thena_chat` tag."""

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from .visitors import identify


def page(request: HttpRequest, template_name: str) -> HttpResponse:
    if (identity := identify(request)) is None:
        if request.user.is_anonymous:
            return redirect_to_login(request.get_full_path())
        return render(request, "clinic/no_patient.html", status=403)
    is_demo = settings.CLINIC_DEMO_PATIENTS
    context = {
        "patient": identity.name,
        "is_demo": is_demo,
        "uses_stand_in": settings.CLINIC_USES_STAND_IN,
        "links_to_admin": is_demo or request.user.has_perm("thena_django.view_run"),
    }
    return render(request, template_name, context)
