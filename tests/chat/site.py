"""A site with the widget on a page of hostile CSS, for tests that serve it under a strict CSP."""

from django.contrib import admin, auth
from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import include, path
from django.utils import translation

HOSTILE = """
html { font-size: 62.5%; }
* { box-sizing: content-box !important; font: italic 2.4rem/3 cursive !important;
    color: #b0b !important; letter-spacing: 4px !important; text-transform: uppercase !important;
    text-align: right !important; text-shadow: 2px 2px #0f0 !important; cursor: wait !important; }
body * { margin: 12px !important; padding: 9px !important; border: 3px dotted red !important;
    transform: rotate(1deg) !important; opacity: .6 !important; overflow: hidden !important; }
body > ::before { content: "!"; }
button, textarea, svg, section, .panel, .bubble { display: none !important; }
h1 { position: fixed; inset: auto 0 0; z-index: 9999; background: #ff0; }
"""
PAGE = """{% load thena %}<!DOCTYPE html><html lang="en"><title>Shop</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="stylesheet" href="/hostile.css" nonce="{{ request.csp_nonce }}"><h1>A shop</h1>
{% thena_chat "support" inline=request.GET.inline %}</html>"""


def shop(request):
    with translation.override(request.GET.get("language", "en")):
        return HttpResponse(Template(PAGE).render(RequestContext(request)))


def nonces_only(get_response):
    """The strictest kind of policy, with its nonce where django-csp puts it."""

    def middleware(request):
        request.csp_nonce = "once"
        response = get_response(request)
        response["Content-Security-Policy"] = (
            "default-src 'none'; script-src 'nonce-once'; style-src 'nonce-once'; "
            "connect-src 'self'; img-src 'self'; require-trusted-types-for 'script'"
        )
        return response

    return middleware


def sign_in(request, name):
    auth.login(request, auth.get_user_model().objects.get_or_create(username=name)[0])
    return HttpResponse("In")


def sign_out(request):
    auth.logout(request)
    return HttpResponse("Out")


urlpatterns = [
    path("", shop),
    path("hostile.css", lambda request: HttpResponse(HOSTILE, content_type="text/css")),
    path("in/<name>", sign_in),
    path("out", sign_out),
    path("admin/", admin.site.urls),
    path("thena/", include("thena_django.urls")),
]
