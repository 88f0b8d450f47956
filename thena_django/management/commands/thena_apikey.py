from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.utils import timezone

from ...db.clock import as_aware
from ...engine.support.values import clean_text
from ...models import ApiKey
from ..terminal import find_user, one_line, table

MAX_NAME_LENGTH = 100


class Command(BaseCommand):
    help = "Make an API key that acts with a user's permissions, and print it as the last line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")
        choice = parser.add_mutually_exclusive_group()
        choice.add_argument("--name", default="", help="what the new key is for")
        choice.add_argument("--list", action="store_true", help="list the user's keys instead")
        choice.add_argument("--revoke", type=int, metavar="ID", help="revoke one of them instead")

    def handle(self, *args: Any, username: str, **options: Any) -> None:
        user = find_user(username)
        if options["list"]:
            self._list(user)
        elif options["revoke"] is not None:
            self._revoke(user, options["revoke"])
        else:
            self._issue(user, clean_text(options["name"]))

    def _issue(self, user: Any, name: str) -> None:
        if not user.is_active:
            raise CommandError(f"{user.get_username()} is inactive, so a key would be refused.")
        if len(name) > MAX_NAME_LENGTH:
            raise CommandError(f"--name may have at most {MAX_NAME_LENGTH} characters.")
        row, key = ApiKey.objects.issue(user, name)
        self.stdout.write(f"Key {row.pk} for {user.get_username()}. It cannot be shown again:")
        self.stdout.write(key)

    def _list(self, user: Any) -> None:
        rows = [["ID", "KEY", "NAME", "CREATED", "LAST USED", "REVOKED"]]
        for key in ApiKey.objects.filter(user=user).order_by("pk"):
            days = map(_day, (key.created_at, key.last_used_at, key.revoked_at))
            rows.append([str(key.pk), f"{key.hint}…", one_line(key.name, 40), *days])
        self.stdout.write(table(rows))

    def _revoke(self, user: Any, pk: int) -> None:
        if not (keys := ApiKey.objects.filter(user=user, pk=pk)).exists():
            raise CommandError(f"{user.get_username()} has no key {pk}. See --list.")
        self.stdout.write(
            f"Revoked key {pk}." if keys.revoke() else f"Key {pk} was revoked before."
        )


def _day(moment: datetime | None) -> str:
    return timezone.localdate(as_aware(moment)).isoformat() if moment else "-"
