"""The OpenAPI document and Swagger UI. Both are public: they describe routes, and hold no rows.

Ninja's own page needs a CDN or "ninja" in INSTALLED_APPS, so this one serves Ninja's files itself.
"""

from pathlib import Path

import ninja
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import get_token
from django.utils.cache import patch_cache_control
from django.utils.html import format_html, json_script
from django.views.decorators.http import require_safe
from django.views.static import serve
from ninja.responses import Response

from .ninja_api import api

ASSETS = ("swagger-ui.css", "swagger-ui-bundle.js", "swagger-ui-init.js", "favicon.svg")
_ASSET_ROOT = Path(ninja.__file__).parent / "static" / "ninja"
_SETTINGS = {"url": "openapi.json", "deepLinking": True, "validatorUrl": None}
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="docs/favicon.svg">
<link rel="stylesheet" href="docs/swagger-ui.css">
</head>
<body data-api-csrf="true" data-csrf-token="{token}">
{settings}
<div id="swagger-ui"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script src="docs/swagger-ui-init.js"></script>
</body>
</html>
"""


@require_safe
def openapi(request: HttpRequest) -> HttpResponse:
    return Response(api.get_openapi_schema(path_prefix=request.path.removesuffix("openapi.json")))


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    settings = json_script(_SETTINGS, "swagger-settings")
    html = format_html(_PAGE, title=api.title, token=get_token(request), settings=settings)
    return HttpResponse(html)


@require_safe
def asset(request: HttpRequest, name: str) -> HttpResponseBase:
    response = serve(request, name, str(_ASSET_ROOT))
    patch_cache_control(response, max_age=60 * 60)
    return response
