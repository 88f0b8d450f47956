"""One agent's versions for the site or for one tenant, as a member of staff reaches them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.utils.translation import gettext as _

from ...engine.definition.agent import Agent
from ...engine.support.values import clean_identifier
from ...models import PromptVersion
from ...models.access import is_restricted, visible_tenants
from ...prompts.agents import base_text, code_prompt, editable_agents
from ...prompts.published import live_version
from ..generic import display
from ..generic.model_admin import ThenaAdmin


@dataclass(frozen=True)
class Scope:
    request: HttpRequest
    #: Every version that the user may see, of any agent or tenant.
    visible: QuerySet[PromptVersion]
    name: str
    tenant: str

    @classmethod
    def asked_for(cls, admin: ThenaAdmin, request: HttpRequest) -> "Scope":
        """Return the scope that the address names, or raise if it is out of the user's reach."""
        admin.require_view_permission(request)
        name, tenant = (clean_identifier(request.GET.get(key, "")) for key in ("agent", "tenant"))
        scope = cls(request, admin.get_queryset(request), name, tenant)
        is_hidden = tenant and is_restricted(request.user) and tenant not in own_tenants(request)
        if is_hidden or not (scope.agent or scope.with_the_sites.exists()):
            raise Http404(_("There is no such %s.") % _("agent"))
        return scope

    @classmethod
    def with_version(
        cls, admin: ThenaAdmin, request: HttpRequest, pk: str
    ) -> tuple["Scope", PromptVersion]:
        admin.require_view_permission(request)
        visible = admin.get_queryset(request)
        if (version := find_version(visible, pk)) is None:
            raise Http404(_("There is no such %s.") % admin.opts.verbose_name)
        return cls(request, visible, version.agent, version.tenant), version

    @cached_property
    def agent(self) -> type[Agent] | None:
        """None if it has left the code, or no longer sets `editable_prompt`."""
        return editable_agents().get(self.name)

    @cached_property
    def code(self) -> str:
        return code_prompt(self.agent) if self.agent else ""

    @cached_property
    def base_text(self) -> str:
        return base_text(self.agent) if self.agent else ""

    @property
    def versions(self) -> QuerySet[PromptVersion]:
        return self.visible.filter(agent=self.name, tenant=self.tenant).order_by("-number")

    @property
    def with_the_sites(self) -> QuerySet[PromptVersion]:
        """Its versions and then the site's, which a tenant gets when it has none live."""
        versions = self.visible.filter(agent=self.name, tenant__in={self.tenant, ""})
        return versions.order_by("-tenant", "-number")

    @cached_property
    def in_use(self) -> PromptVersion | None:
        return live_version(self.name, tenant=self.tenant)

    @property
    def live(self) -> PromptVersion | None:
        return self.in_use if self.in_use and self.in_use.tenant == self.tenant else None

    @property
    def label(self) -> str:
        return self.tenant or _("Whole site")

    def text_of(self, version: PromptVersion | None) -> str:
        return version.text if version and version.text else self.code

    def name_of(self, version: PromptVersion | None) -> str:
        if version is None:
            return _("The code's prompt")
        if version.tenant == self.tenant:
            return _("Version %s") % version.number
        if not version.tenant:
            return _("The site's version %s") % version.number
        return f"{version.tenant}: {_('Version %s') % version.number}"

    def name_of_target(self, version: PromptVersion | None) -> str:
        """Name what a rollback returns to. With no version, a tenant follows the site."""
        is_sites = self.tenant and version is None
        return _("The same as the whole site") if is_sites else self.name_of(version)

    def may(self, verb: str) -> bool:
        """Return whether the user may "draft", "publish" or "roll_back" here."""
        is_theirs = bool(self.tenant) or not is_restricted(self.request.user)
        return is_theirs and has_permission(self.request, verb)

    def require(self, verb: str) -> None:
        if not self.may(verb):
            raise PermissionDenied

    def query(self, **more: Any) -> str:
        tenant = {"tenant": self.tenant} if self.tenant else {}
        return urlencode({"agent": self.name, **tenant, **more})

    def url(self, view: str, **more: Any) -> str:
        return f"{display.admin_url(self.request, PromptVersion, view)}?{self.query(**more)}"

    def url_of(self, version: PromptVersion, view: str = "change") -> str:
        return display.admin_url(self.request, PromptVersion, view, version.pk)

    def draft_url(self, **more: Any) -> str:
        """Return where to begin a draft, or "". The form offers the tenants that are the user's."""
        may_draft = self.agent and has_permission(self.request, "draft")
        return self.url("add", **more) if may_draft else ""


def own_tenants(request: HttpRequest) -> set[str]:
    """Return the tenants whose prompts a user under the access policy may change."""
    return visible_tenants(request.user) - {""}


def has_permission(request: HttpRequest, verb: str) -> bool:
    return request.user.has_perm(f"thena_django.{verb}_promptversion")


def find_version(versions: QuerySet[PromptVersion], pk: str) -> PromptVersion | None:
    try:
        return versions.filter(pk=pk).first()
    except ValueError:
        return None


def version_badge(version: PromptVersion) -> str:
    if version.is_live:
        return display.badge("completed", _("In use"))
    if version.is_draft:
        return display.badge("running", _("Draft"), "pencil")
    return display.badge("queued", _("No longer in use"), "dash")
