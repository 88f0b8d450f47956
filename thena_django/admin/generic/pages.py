"""Pages that have no table, yet belong in the admin's menu, which lists only models."""

from typing import Any

from django.apps.registry import Apps
from django.db import models
from django.http import HttpRequest
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from .model_admin import ThenaAdmin


def menu_entry(name: str, label: Any) -> type[models.Model]:
    """Make a model that only puts a page in the menu.

    It is in a registry of its own, so that it gets no migration, table or permission.
    """
    options = {
        "apps": Apps(),
        "app_label": "thena_django",
        "managed": False,
        "verbose_name": label,
        "verbose_name_plural": label,
    }
    members = {
        "__module__": __name__,
        "Meta": type("Meta", (), options),
        "id": models.IntegerField(primary_key=True),
    }
    return type(name, (models.Model,), members)


Dashboard = menu_entry("Dashboard", _("dashboard"))
Dataset = menu_entry("Dataset", _("datasets"))
Inbox = menu_entry("Inbox", _("inbox"))
Playground = menu_entry("Playground", _("playground"))


class PageAdmin(ThenaAdmin):
    """An admin for a page with no table. `changelist_view` is the page."""

    permission: str

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm(self.permission)

    def get_urls(self) -> list[URLPattern]:
        wanted = {url.name for url in self.get_own_urls()} | {self._url_name("changelist")}
        return [url for url in super().get_urls() if url.name in wanted]
