import asyncio
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ...conf import get_settings
from ...models import NoticeDelivery
from ...notices.poller import send_due_notices


class Command(BaseCommand):
    help = (
        "Look once for dead workers and expiring approvals, and send the notices that are due. "
        "Run it from cron, so that staff are told even when every other process is down."
    )

    def handle(self, *args: Any, **options: Any) -> None:
        if not get_settings().NOTICES:
            raise CommandError("THENA['NOTICES'] names no destination.")
        asyncio.run(send_due_notices())
        failing = NoticeDelivery.objects.unfinished().with_problem()
        if names := sorted(failing.values_list("destination", flat=True).distinct()):
            raise CommandError(f"Notices are not reaching: {', '.join(names)}.")
