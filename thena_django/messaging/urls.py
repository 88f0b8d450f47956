from django.urls import path, re_path

from .inbound.webhook import webhook

urlpatterns = [
    path("<slug:inbox>/", webhook, name="webhook"),
    # No service follows a redirect to the slash, and Evolution can append the event's name.
    re_path(r"^(?P<inbox>[-\w]+)(?:/+[-\w]+)?$", webhook),
]
