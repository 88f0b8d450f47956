import uuid
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.utils import timezone

from tests.admin.helpers import ADMIN, by_tenant, listed, make_user, run_url, text_of
from thena_django import InvalidInput, UnknownRun, arate, erase, export_person, rate
from thena_django.admin.live.changes import detail_token
from thena_django.models import Rating, Run

pytestmark = pytest.mark.django_db
MARKUP = "<img src=x onerror=alert(1)> too dear"


def ended(value=None, comment=None, days_ago=0, **columns):
    at = timezone.now() - timedelta(days=days_ago, seconds=1)
    run = Run.objects.create(workflow="w", status="completed", finished_at=at, **columns)
    rate(run.pk, value, comment=comment)
    return run


def stored():
    return list(Rating.objects.values_list("value", "comment"))


def test_a_rating_is_replaced_and_taken_back():
    run = ended("down", " Wrong\x00 price ")
    rate(str(run.pk), "down")
    assert stored() == [("down", "Wrong price")]
    rate(run.pk, "down", comment="")
    assert stored() == [("down", "")]
    rate(run.pk, "down", comment="x" * 2000)
    assert rate(run.pk, "up").value == "up" and stored() == [("up", "")]
    assert rate(run.pk, None) is None and stored() == []


@pytest.mark.django_db(transaction=True)
async def test_the_async_twin():
    run = await Run.objects.acreate(workflow="w")
    await arate(run.pk, "up", comment="Quick")
    assert (await Rating.objects.aget()).comment == "Quick"


@pytest.mark.parametrize(
    ("value", "comment", "said"),
    [
        (True, None, "not True"),
        (["up"], None, r"not \['up'\]"),
        ("up", 5, "not int"),
        ("up", "x" * 2001, "2,001 characters"),
        (None, "Why", "needs a rating"),
    ],
)
def test_bad_input_leaves_the_rating_as_it_was(value, comment, said):
    run = ended("down", "Kept")
    with pytest.raises(InvalidInput, match=said):
        rate(run.pk, value, comment=comment)
    assert stored() == [("down", "Kept")]


@pytest.mark.parametrize("run_id", ["nothing", uuid.UUID(int=7)])
def test_an_unknown_run(run_id):
    with pytest.raises(UnknownRun):
        rate(run_id, "up")


def test_it_is_exported_erased_and_pruned_with_its_run():
    phone = "+5511900000001"
    ended("down", "Mine", phone_number=phone, phone_key="00000001")
    ended("up", "Old", days_ago=40), ended("up", "Stays")
    (exported,) = export_person(phone_number=phone)["rows"]["thena_django.Rating"]
    assert (exported["value"], exported["comment"]) == ("down", "Mine")
    assert erase(phone_number=phone)["thena_django.Rating"] == 1
    call_command("thena_prune", days=30, stdout=StringIO())
    assert stored() == [("up", "Stays")]


def test_the_runs_page_shows_it_as_text_and_learns_of_a_change(desk):
    run = ended()
    assert "helpful" not in text_of(desk.get(run_url(run)))
    before = detail_token(Run.objects.all())
    rate(run.pk, "down", comment=MARKUP)
    assert detail_token(Run.objects.all()) != before
    for url in (run_url(run), f"{ADMIN}/run/", f"{ADMIN}/dashboard/"):
        response = desk.get(url)
        assert MARKUP in text_of(response) and b"<img src=x" not in response.content
    assert "The contact did not find this helpful" in text_of(desk.get(run_url(run)))


def test_the_list_filters_by_rating(desk):
    up, down, _ = ended("up"), ended("down", "Slow"), ended()
    found = {
        choice: listed(desk.get(f"{ADMIN}/run/", {"rated": choice}))
        for choice in ("yes", "up", "down", "comment")
    }
    assert found == {"yes": [down, up], "up": [up], "down": [down], "comment": [down]}
    assert desk.get(f"{ADMIN}/run/", {"rated": "sideways"}).status_code == 302


def test_the_dashboard_counts_what_the_viewer_may_see(client, configure):
    configure(ACCESS_POLICY=by_tenant)
    client.force_login(make_user("clerk", "view_run", tenant="north"))
    ended("down", "Another tenant's", tenant="south")
    ended("down", "Staff trying", tenant="north", is_playground=True)
    ended("down", "Long ago", tenant="north", days_ago=2)
    assert "elpful" not in text_of(client.get(f"{ADMIN}/dashboard/"))

    runs = [ended(value, tenant="north") for value in ("up", "up", "up")]
    runs.append(ended("down", "Too slow", tenant="north"))
    ended(tenant="north")
    response = client.get(f"{ADMIN}/dashboard/")
    assert "Runs ended 5" in text_of(response)
    assert "Helpful 75% 3 of 4 ratings" in text_of(response)
    assert [each.comment for each, _ in response.context["comments"]] == ["Too slow"]
    assert set(listed(client.get(response.context["figures"][-1][-1]))) == set(runs)
    assert listed(client.get(response.context["comments_url"])) == runs[-1:]
