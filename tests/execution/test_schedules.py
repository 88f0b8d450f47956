"""Recurring runs."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from django.core import checks
from django.utils import timezone

from tests.execution.helpers import in_thread, workflow
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import WorkerThread
from thena_django.conf.schedules import ScheduleSettings
from thena_django.execution.schedules import serve
from thena_django.models import Message, Run, Schedule

pytestmark = pytest.mark.django_db
YEARLY = {"WORKFLOW": "desk", "CRON": "0 9 1 1 *", "TIME_ZONE": "America/Sao_Paulo"}
LONG_AGO = datetime(2020, 6, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def desk():
    workflow(lambda ctx: ctx.data)


def served(known_since=LONG_AGO, **keys):
    return serve("yearly", ScheduleSettings(**YEARLY | keys), known_since)


def test_missed_times_get_one_run_for_the_latest_in_the_schedules_zone():
    following = served(DATA={"team": 1}, TENANT="north", SESSION_ID="digest")
    assert served() == following
    run = Run.objects.get()
    assert (run.data, run.tenant, run.session_id) == ({"team": 1}, "north", "digest")
    assert run.run_at == datetime(following.year - 1, 1, 1, 12, tzinfo=UTC)
    assert not Message.objects.for_contact().exists()


def test_new_or_changed_schedule_makes_up_for_nothing_but_a_restart_does():
    served(timezone.now())
    Schedule.objects.update(served_until=LONG_AGO)
    served(timezone.now(), CRON="0 9 1 2 *")
    assert not Run.objects.exists()
    Schedule.objects.update(served_until=LONG_AGO)
    served(timezone.now(), CRON="0 9 1 2 *")
    assert Run.objects.count() == 1


def test_time_that_is_too_late_or_is_refused_is_skipped_with_a_log_line(caplog, configure):
    served(MAX_DELAY_SECONDS=0.001)
    assert "past its MAX_DELAY_SECONDS" in caplog.text
    Schedule.objects.all().delete()
    configure(MAX_MESSAGE_LENGTH=3)
    served()
    assert "MAX_MESSAGE_LENGTH" in caplog.text
    assert (Run.objects.count(), Schedule.objects.get().served_until.year > 2020) == (0, True)


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 2 * * *", datetime(2030, 3, 10, tzinfo=UTC), [7]),  # 02:30 is skipped.
        ("30 1 * * *", datetime(2030, 11, 3, tzinfo=UTC), [5.5]),  # 01:30 comes twice.
    ],
)
def test_change_of_the_clocks_gives_one_run(cron, day, expected):
    schedule = ScheduleSettings(WORKFLOW="desk", CRON=cron, TIME_ZONE="America/New_York")
    looks = [day + timedelta(minutes=10 * step) for step in range(6 * 12)]
    found = filter(None, (schedule.last_between(*pair) for pair in pairwise(looks)))
    assert [(each - day) / timedelta(hours=1) for each in found] == expected


@pytest.mark.parametrize(
    ("keys", "code", "text"),
    [
        ({"CRON": "every day"}, "E001", "Write minute, hour"),
        ({"CRON": "0 0 31 2 *"}, "E001", "day-of-month"),
        ({"TIME_ZONE": "Mars/Olympus"}, "E001", "no time zone"),
        ({"WORKFLOW": "dsek"}, "E007", "Did you mean 'desk'"),
    ],
)
def test_bad_schedule_fails_a_check(configure, keys, code, text):
    configure(SCHEDULES={"yearly": YEARLY | keys})
    (error,) = (each for each in checks.run_checks(tags=["thena_django"]) if each.is_serious())
    assert error.id.endswith(code)
    assert text in f"{error.msg} {error.hint}"


@pytest.mark.django_db(transaction=True)
def test_workers_that_look_at_once_start_one_run():
    for looking in [in_thread(served) for _ in range(4)]:
        looking.result(PATIENCE)
    assert Run.objects.count() == 1


@pytest.mark.django_db(transaction=True)
def test_two_workers_start_each_time_once(configure):
    configure(SCHEDULES={"often": {"WORKFLOW": "desk", "CRON": "* * * * * *"}})
    with WorkerThread(), WorkerThread():
        eventually(lambda: Run.objects.filter(status="completed").count() >= 2)
    times = list(Run.objects.values_list("run_at", flat=True))
    assert len(times) == len(set(times))
