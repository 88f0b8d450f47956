"""The admin's menu: the pages of daily work first, and the raw tables in a section apart."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext as _

_APP = "thena_django"
#: Any other model of the app is a raw table.
_PAGES = (
    *("Inbox", "Dashboard", "Approval", "Run", "Conversation", "Notice", "SavedReply"),
    *("Dataset", "Document", "MemoryEntry", "MissingAnswer", "Playground", "PromptVersion"),
    *("Replay", "EvalCase", "LedgerEntry", "Worker", "ApiKey"),
)


def arrange_menu(app_list: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return what `AdminSite.get_app_list` gave, with this app's section in order and split."""
    return [section for app in app_list for section in _sections_of(app)]


def _sections_of(app: dict[str, Any]) -> list[dict[str, Any]]:
    if app["app_label"] != _APP:
        return [app]
    rows = {row["object_name"]: row for row in app["models"]}
    pages = app | {"models": [rows.pop(name) for name in _PAGES if name in rows]}
    name = _("%s: raw tables") % app["name"]
    tables = app | {"name": name, "app_label": f"{_APP}_tables", "models": [*rows.values()]}
    return [section for section in (pages, tables) if section["models"]]


def arrange_menu_of(site: admin.AdminSite) -> None:
    """Have the site call `arrange_menu`, unless it has a `get_app_list` of its own.

    Django sorts a menu by name, and has no hook for an app: `get_app_list` is the site's.
    """
    by_name = site.get_app_list
    if getattr(by_name, "__func__", None) is not admin.AdminSite.get_app_list:
        return

    def get_app_list(request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return arrange_menu(by_name(request, app_label))

    site.get_app_list = get_app_list  # type: ignore[method-assign]
