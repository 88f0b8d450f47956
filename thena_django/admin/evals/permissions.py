"""Who may start a replay: it also takes the permission to view what it replays."""

from django.http import HttpRequest

from ...models import Replay
from ..generic.display import admin_url


def may_replay_runs(request: HttpRequest) -> bool:
    return _may_replay(request, "thena_django.view_run")


def may_replay_cases(request: HttpRequest) -> bool:
    return _may_replay(request, "thena_django.view_evalcase")


def _may_replay(request: HttpRequest, permission: str) -> bool:
    is_allowed = request.user.has_perms(["thena_django.add_replay", permission])
    return is_allowed and bool(admin_url(request, Replay, "add"))
