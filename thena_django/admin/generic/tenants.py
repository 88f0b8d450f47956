"""The tenants that a form offers, so that nobody has to spell one."""

from typing import Any

from ...conf import get_settings
from ...models import Conversation, MemoryEntry, Run
from ...models.access import visible_to

#: No index finds tenants, so they are looked for among so many of the latest rows.
_RECENT_ROWS = 5_000


def known_tenants(user: Any) -> list[str]:
    """Return, sorted, the tenants of the rows that the user may reach. "" stands for none."""
    latest_runs = Run.objects.order_by("-pk").values("pk")[:_RECENT_ROWS]
    conversations = visible_to(user, Conversation.objects.order_by("-last_active_at"))
    names = set(conversations.values_list("tenant", flat=True)[:_RECENT_ROWS])
    for rows in (Run.objects.filter(pk__in=latest_runs), MemoryEntry.objects.lasting()):
        names.update(visible_to(user, rows).order_by().values_list("tenant", flat=True).distinct())
    settings = get_settings()
    if settings.ACCESS_POLICY is None or user.is_superuser:  # A policy judges only stored rows.
        for inbox in settings.INBOXES.values():
            names.add(inbox.TENANT)
            names.update(number.TENANT for number in inbox.NUMBERS.values() if number.TENANT)
    return sorted(names)
