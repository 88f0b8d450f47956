import secrets
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandParser
from django.utils import timezone

from thena_django.memory import MemoryScope
from thena_django.models import Run

from ...history import add_history
from ...models import Doctor, Slot

DAYS_AHEAD = 14
KNOWLEDGE = Path(__file__).parents[2] / "knowledge"
#: Each doctor's specialty and the times at which their slots start.
DOCTORS = {
    "Dr. Helena Costa": ("General practice", ["09:00", "10:00", "11:00", "14:00", "15:00"]),
    "Dr. Rafael Lima": ("Cardiology", ["09:30", "10:30", "14:30", "16:00"]),
    "Dr. Yumi Tanaka": ("Dermatology", ["10:00", "11:30", "15:30", "16:30"]),
}
ABOUT = {
    "Dr. Helena Costa": "Follows diabetes and asthma. Speaks Spanish.",
    "Dr. Rafael Lima": "Treats hypertension and arrhythmia.",
    "Dr. Yumi Tanaka": "Treats acne, eczema and psoriasis. Speaks Japanese.",
}


class Command(BaseCommand):
    help = "Add the demo's doctors, two weeks of slots and its knowledge base. Safe to repeat."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--admin", metavar="USERNAME", help="Also make this superuser, and print its password."
        )
        parser.add_argument(
            "--history",
            action="store_true",
            help="Also add a made-up week of conversations and test cases, if there are no runs.",
        )

    def handle(self, *args: Any, admin: str | None, history: bool, **options: Any) -> None:
        for name, (specialty, times) in DOCTORS.items():
            defaults = {"specialty": specialty, "about": ABOUT[name]}
            doctor, _ = Doctor.objects.get_or_create(name=name, defaults=defaults)
            self._add_slots(doctor, times)
        free = Slot.objects.free().count()
        self.stdout.write(f"The clinic has {Doctor.objects.count()} doctors and {free} free slots.")
        call_command("thena_ingest", "clinic", KNOWLEDGE, prune=True, keep_edits=True, verbosity=0)
        call_command("thena_index", "clinic", verbosity=0)
        passages = MemoryScope(dataset="clinic").entries().count()
        self.stdout.write(f"Its knowledge base has {passages} passages.")
        if history and not Run.objects.exists():
            self.stdout.write(f"Its made-up week has {add_history()} runs.")
        if admin:
            self._add_admin(admin)

    def _add_slots(self, doctor: Doctor, times: list[str]) -> None:
        today, zone = timezone.localdate(), timezone.get_current_timezone()
        starts = [
            datetime.combine(today + timedelta(days), time.fromisoformat(each), zone)
            for days in range(1, DAYS_AHEAD + 1)
            for each in times
        ]
        slots = [Slot(doctor=doctor, starts_at=start) for start in starts]
        Slot.objects.bulk_create(slots, ignore_conflicts=True)

    def _add_admin(self, username: str) -> None:
        self.stdout.write(f"Username: {username}")
        if User.objects.filter(username=username).exists():
            self.stdout.write(
                f"Its password is as before. To set another: manage.py changepassword {username}"
            )
            return
        password = secrets.token_hex(10)
        User.objects.create_superuser(username, password=password)
        self.stdout.write(f"Password: {password}")
