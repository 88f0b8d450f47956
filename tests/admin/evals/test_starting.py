"""From the choices, by the estimate, to a queued replay."""

from datetime import timedelta
from decimal import Decimal

from django.contrib.admin.models import LogEntry
from django.utils import timezone

from tests.admin.helpers import ADMIN, by_tenant, choose, executed, make_user, queued, text_of
from tests.prompts.helpers import TWO_PROVIDERS
from thena_django import Agent, rate, register
from thena_django.evals import keep_case
from thena_django.models import PromptVersion, Replay, Run
from thena_django.prompts import create_draft, publish

from .helpers import NEW, asked, estimated, filled, replay_url


def chosen(response):
    return set(filled(response)["ids"][0].split())


def ids(*rows):
    return {str(row.pk) for row in rows}


def test_each_source_chooses_its_runs(desk):
    old, disliked, played, latest = (asked(text, "Fine.") for text in "abcd")
    Run.objects.filter(pk=old.pk).update(finished_at=timezone.now() - timedelta(8))
    Run.objects.filter(pk=played.pk).update(is_playground=True)
    rate(disliked.pk, "down")
    rate(latest.pk, "up")
    case, unfinished = keep_case(old), queued(workflow="diary")

    assert chosen(estimated(desk)) == ids(disliked, latest)
    assert chosen(estimated(desk, days=9)) == ids(old, disliked, latest)
    assert chosen(estimated(desk, source="last", last=1)) == ids(latest)
    assert chosen(estimated(desk, source="down", days=0)) == ids(disliked)
    assert chosen(estimated(desk, "?cases=1")) == ids(case)
    assert chosen(estimated(desk, f"?case={case.pk}")) == ids(case)

    selection = desk.post(NEW, filled(choose(desk, "run", "replay", [old, played, unfinished])))
    assert chosen(selection) == ids(old, played)
    assert "Left out of the selection: 1." in text_of(selection)
    across = choose(desk, "run", "replay", [latest], "?rated=yes", select_across=1)
    assert chosen(desk.post(NEW, filled(across))) == ids(disliked, latest)
    assert not Replay.objects.exists()


def test_start_takes_what_was_estimated_once(desk, boss, configure):
    configure(PROVIDERS={"default": {"BACKEND": "thena_django.testing.ScriptedProvider"}})
    run, draft = asked("Hi", "Hello."), create_draft("Diary", "Be brief.")
    page = estimated(desk, f"?version={draft.pk}", repeats=2, runs_read_only_tools="on")
    assert "Runs 1 Repeats 2" in text_of(page) and "Estimated cost ≈$0.0" in text_of(page)
    assert Decimal(filled(page)["max_cost_usd"][0]) > page.context["estimate"].cost_usd
    back = filled(desk.post(NEW, filled(page) | {"back": ""}))
    assert (back["repeats"], back["version"]) == (["2"], [str(draft.pk)])

    asked("Later", "Hello.")
    PromptVersion.objects.update(text="Be long.")
    page = desk.post(NEW, filled(page))
    assert "The draft has been edited." in text_of(page) and not Replay.objects.exists()

    asked("Later still", "Hello.")
    form = filled(page) | {"max_cost_usd": "0.5"}
    first, _second = desk.post(NEW, form), desk.post(NEW, form)
    replay = Replay.objects.get()
    assert first.url == replay_url(replay)
    assert (replay.max_cost_usd, replay.version, replay.created_by) == (Decimal("0.5"), draft, boss)
    assert replay.change["prompts"]["Diary"]["text"] == "Be long."
    assert replay.change["runs_read_only_tools"]
    assert replay.results.count() == 4 and replay.results.filter(run=run).count() == 2

    assert "No worker is alive" in text_of(desk.get(first.url))
    assert "0 / 4" in text_of(desk.get(f"{ADMIN}/replay/"))
    desk.post(replay_url(replay, "abort"))
    assert "Not replayed 4" in text_of(desk.get(first.url))
    assert [each.get_change_message() for each in LogEntry.objects.order_by("pk")] == [
        "Added.",
        "Abort",
    ]


def test_staff_replay_only_what_they_see_and_a_tenants_draft_only_there(desk, configure):
    configure(ACCESS_POLICY=by_tenant, PROVIDERS=TWO_PROVIDERS)
    north, south = (asked("Hi", "Hello.", tenant=name) for name in ("north", "south"))
    executed("Another agent.", tenant="south")
    theirs, sites = create_draft("Diary", "Oi.", tenant="south"), create_draft("Diary", "Hi.")
    assert chosen(estimated(desk, version=theirs.pk)) == ids(south)
    publish(theirs)
    assert "would not reach them: south." in text_of(estimated(desk, version=sites.pk))

    permissions = ("add_replay", "view_run", "view_promptversion")
    desk.force_login(make_user("clerk", *permissions, tenant="north"))
    assert "Select a valid choice" in text_of(estimated(desk, version=theirs.pk))
    assert "Select a valid choice" in text_of(estimated(desk, source="cases"))
    assert "Select a valid choice" in text_of(estimated(desk, provider="cheap"))
    create_draft("Diary", "", tenant="north", provider="cheap")
    page = estimated(desk, provider="cheap")
    assert chosen(page) == ids(north)
    desk.post(NEW, filled(page) | {"ids": " ".join(ids(north, south))})
    assert Replay.objects.get().results.get().run == north


def test_a_refusal_gives_its_cause_and_holds_back_no_other_workflow(desk):
    @register("hooked")
    class Hooked(Agent):
        def before_prompt(self, ctx):
            pass

    assert "nothing to replay" in text_of(estimated(desk))
    run = asked("Hi", "Hello.")
    executed("Hello.", workflow="hooked")
    cause = "runs the site's own code: Hooked.before_prompt()"
    assert cause in text_of(estimated(desk, workflow="hooked"))
    page = estimated(desk, source="last", last=1)
    assert cause in text_of(page) and chosen(page) == ids(run)


def test_bad_choices_start_nothing(desk):
    asked("Hi", "Hello.")
    start = filled(estimated(desk))
    for bad in (
        *({"days": each} for each in ("", "0", "9" * 30)),
        *({"max_cost_usd": each} for each in ("0", "-1", "NaN", "1e99", "x")),
        *({"version": each} for each in ("7", "²", "9" * 30, "\x00")),
        {"repeats": 11},
        {"provider": "nobody"},
        {"ids": ""},
    ):
        assert desk.post(NEW, start | bad).status_code == 200, bad
    for bad in ({"ids": "nope"}, {"selected_cases": "9" * 30}):
        assert desk.post(NEW, start | bad).status_code == 400, bad
    assert not Replay.objects.exists()
