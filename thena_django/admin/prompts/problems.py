"""What has changed in the code or the settings under a version."""

from collections.abc import Iterator

from django.http import HttpRequest
from django.utils.translation import gettext as _

from ...models import PromptVersion
from ...models.access import visible_to
from ...prompts.agents import editable_agents
from ...prompts.published import has_lost_provider
from ...prompts.validation import has_factory, provider_problem
from ..generic.troubles import Trouble
from .scope import Scope, has_permission

_MAX_ON_DASHBOARD = 3


def has_code_changed(scope: Scope, version: PromptVersion) -> bool:
    # One with no text of its own follows the code.
    return bool(scope.agent and version.text) and version.base_text != scope.base_text


def provider_trouble(scope: Scope, version: PromptVersion) -> str:
    if not (scope.agent and version.provider):
        return ""
    if has_factory(scope.agent):
        text = _("The code now chooses this agent's provider, so “%s” is not used.")
    elif has_lost_provider(version):
        text = _("The provider “%s” has left the site's settings, so the agent's own is used.")
    else:
        return provider_problem(scope.agent, version.provider)
    return text % version.provider


def troubles_of(scope: Scope, version: PromptVersion) -> Iterator[Trouble]:
    url = scope.url_of(version)
    if text := provider_trouble(scope, version):
        yield Trouble(f"provider-{version.pk}", f"{version}: {text}", url, "failed")
    if has_code_changed(scope, version):
        text = _("The code's prompt has changed since this version was written.")
        yield Trouble(f"code-{version.pk}", f"{version}: {text}", url)


def prompt_troubles(request: HttpRequest) -> list[Trouble]:
    """Return the first troubles of the live versions that the user may see, for the dashboard."""
    if not (has_permission(request, "view") and (agents := editable_agents())):
        return []
    live = PromptVersion.objects.filter(is_live=True, agent__in=agents).order_by("tenant", "agent")
    scopes = {name: Scope(request, live, name, "") for name in agents}
    found = {each.pk: list(troubles_of(scopes[each.agent], each)) for each in live}
    # Only now, as the policy may be slow to say which tenants are the user's.
    if not (troubled := [pk for pk, troubles in found.items() if troubles]):
        return []
    seen = visible_to(request.user, live.filter(pk__in=troubled)).values_list("pk", flat=True)
    return [trouble for pk in seen for trouble in found[pk]][:_MAX_ON_DASHBOARD]
