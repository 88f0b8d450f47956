"""What every admin of this app shares."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.views.main import PAGE_VAR
from django.core.exceptions import BadRequest, PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from ...models import Run
from ...models.access import reading_tenants_once, visible_to
from ..live.changes import ChangeToken
from ..live.views import is_update, socket_path
from .actions import Action, act_on_one, buttons, list_action
from .display import admin_url
from .pagination import LookaheadList, LookaheadPaginator
from .search import clean_term

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Any]
else:
    ModelAdmin = admin.ModelAdmin

#: An update of a live page needs no header, menu or messages.
_ONLY_REGIONS = "admin/thena_django/regions.html"
#: What Django's own field filters put in an address.
_FILTER_SUFFIXES = ("", "__exact", "__id__exact", "__isnull", "__isempty", "__gte", "__lt")


class ThenaAdmin(ModelAdmin):
    """The base admin: read-only, under the access policy, and quick on a large table."""

    row_actions: Sequence[Action] = ()
    #: Whether the list updates by itself, when `list_token` changes.
    is_live = False
    #: What a link may filter by, besides `list_filter`.
    linked_lookups: Sequence[str] = ()

    change_list_template = "admin/thena_django/list.html"
    list_per_page = 50
    list_max_show_all = 0
    ordering = ["-pk"]
    sortable_by = ()
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    actions_selection_counter = False

    class Media:
        css = {"all": ["thena_django/admin/base.css"]}

    def __init__(self, model: type[Model], admin_site: admin.AdminSite) -> None:
        super().__init__(model, admin_site)
        if self.actions is not None:
            self.actions = [*map(list_action, self.row_actions), *self.actions]

    # Access

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return self.restrict(request, super().get_queryset(request))

    def restrict(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        return visible_to(request.user, rows)

    def get_runs(self, request: HttpRequest) -> QuerySet[Run]:
        """Return the runs of the site's run list, so that a site which narrows it narrows this."""
        if self.admin_site.is_registered(Run):
            return self.admin_site.get_model_admin(Run).get_queryset(request)
        return visible_to(request.user, Run.objects.all())

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        if (row := super().get_object(request, object_id, from_field)) is None:
            self.require_view_permission(request)  # Or the answer would tell which rows exist.
            raise Http404(_("There is no such %s.") % self.opts.verbose_name)
        return row

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def may(self, request: HttpRequest, action: Action) -> bool:
        return bool(getattr(self, f"has_{action.permission}_permission")(request))

    def require_view_permission(self, request: HttpRequest) -> None:
        if not self.has_view_permission(request):
            raise PermissionDenied

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Allow only the lookups of `list_filter` and `linked_lookups`.

        Django allows any column, and `?data__card__startswith=4` would spell out hidden data.
        """
        filters: Any = self.get_list_filter(request) if request else self.list_filter
        known = set(self.linked_lookups)
        for each in filters:
            if isinstance(each, type):
                known.add(getattr(each, "parameter_name", ""))
            else:
                field = each if isinstance(each, str) else each[0]
                known.update(f"{field}{suffix}" for suffix in _FILTER_SUFFIXES)
        return lookup in known

    # Addresses

    def get_urls(self) -> list[URLPattern]:
        urls = [*self.get_own_urls(), *super().get_urls()]
        for url in urls:
            # A request's transaction would hold each run's lock until a whole list was done.
            url.callback = transaction.non_atomic_requests(reading_tenants_once()(url.callback))
        return urls

    def get_own_urls(self) -> list[URLPattern]:
        """Return the URLs that this admin adds.

        Extend this, not `get_urls`: Django's last pattern matches everything.
        """
        urls = [
            self.view_path(
                f"<str:object_id>/{action.name}/",
                partial(act_on_one, self, action),
                action.name,
            )
            for action in self.row_actions
        ]
        if self.is_live:
            urls.append(self.socket_path("socket/", self._checked_list_token, "list_socket"))
        return urls

    def view_path(self, route: str, view: Callable[..., HttpResponse], name: str) -> URLPattern:
        return path(route, self.admin_site.admin_view(view), name=self._url_name(name))

    def socket_path(
        self, route: str, read_token: Callable[..., ChangeToken], name: str
    ) -> URLPattern:
        return socket_path(route, self.admin_site, read_token, self._url_name(name))

    def _url_name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"

    # Pages

    def render_page(
        self, request: HttpRequest, template: str, title: str, context: dict[str, Any]
    ) -> TemplateResponse:
        request.current_app = self.admin_site.name
        site_context = {} if is_update(request) else self.admin_site.each_context(request)
        own = {
            "request": request,
            "base_template": _ONLY_REGIONS if is_update(request) else "admin/base_site.html",
            "title": title,
            "opts": self.opts,
            "list_url": admin_url(request, self.model, "changelist"),
        }
        return TemplateResponse(request, template, site_context | own | context)

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        self._check_input(request)
        own = {
            "title": capfirst(self.opts.verbose_name_plural),
            "is_live": self.is_live,
            "socket_url": admin_url(request, self.model, "list_socket"),
        }
        response = super().changelist_view(request, own | (extra_context or {}))
        if isinstance(response, TemplateResponse) and is_update(request):
            response.template_name = "admin/thena_django/list_update.html"
        return response

    def _check_input(self, request: HttpRequest) -> None:
        """Refuse values that Django would pass to the database, and answer with a 500."""
        if any("\x00" in text for pair in request.GET.lists() for text in (pair[0], *pair[1])):
            raise BadRequest("The query holds a NUL character.")
        selected = request.POST.getlist(ACTION_CHECKBOX_NAME)
        _check_values(self.opts.pk, [*selected, *request.POST.get("confirmed", "").split()])
        for name in self.linked_lookups:
            _check_values(self.opts.get_field(name), request.GET.getlist(name))

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        # Each word is a condition, and a database takes only so many.
        return super().get_search_results(request, queryset, clean_term(search_term))

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[LookaheadList]:
        return LookaheadList

    def get_paginator(  # type: ignore[override]
        self, request: HttpRequest, queryset: QuerySet[Any], per_page: int, **options: Any
    ) -> LookaheadPaginator:
        return LookaheadPaginator(queryset, per_page, request.GET.get(PAGE_VAR, ""))

    def list_token(self, request: HttpRequest) -> ChangeToken:
        """Return a token that changes when the list does.

        Override it in a live list. Without that, the list refreshes every ten seconds.
        """
        return ChangeToken(None)

    def _checked_list_token(self, request: HttpRequest) -> ChangeToken:
        self.require_view_permission(request)
        return self.list_token(request)

    # Rows

    def action_checkbox(self, obj: Model) -> SafeString:
        # Without Django's class, whose script knows only the rows that the page began with.
        return format_html(
            '<input type="checkbox" name="{}" value="{}" aria-label="{}">',
            ACTION_CHECKBOX_NAME,
            str(obj.pk),
            _("Select %s") % self.describe(obj),
        )

    def describe(self, row: Any) -> str:
        """Return the row's name in a message to staff."""
        return str(row)

    def badge_of(self, row: Any) -> str:
        return ""

    def buttons(
        self, request: HttpRequest, row: Any, offered: Sequence[Action], form: str = ""
    ) -> SafeString:
        allowed = [action for action in offered if self.may(request, action)]
        return buttons(request, allowed, row, self.describe(row), form)

    def columns_with_buttons(
        self, request: HttpRequest, actions_for: Callable[[Any], Sequence[Action]]
    ) -> Any:
        """Return the list's columns, and one of buttons if the user may take an action.

        It is for `get_list_display`, as a plain column cannot know who is looking.
        """
        columns = super().get_list_display(request)
        if not any(self.may(request, each) for each in self.row_actions if each.name != "delete"):
            return columns

        @admin.display(description=_("actions"))
        def buttons(row: Any) -> SafeString:
            found = self.buttons(request, row, actions_for(row))
            return format_html('<span class="thena-buttons">{}</span>', found)

        return [*columns, buttons]


def _check_values(field: Any, texts: list[str]) -> None:
    column = getattr(field, "target_field", field)
    try:
        for text in texts:
            column.run_validators(column.to_python(text))
    except ValidationError:
        raise BadRequest(f"That is not a valid {field.name}.") from None
