"""A replay's page, and what a prompt version's pages say of its replays."""

from itertools import count

from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.admin.helpers import ADMIN, UPDATE, make_user, text_of
from thena_django import erase
from thena_django.evals import keep_case
from thena_django.models import EvalCase, PromptVersion, ReplayResult
from thena_django.prompts import create_draft
from thena_django.testing import call

from .helpers import asked, filled, replay_url, replayed


def answering(answers):
    def model(request):
        last = request.messages[-1]
        return "Done." if last.role == "tool" else answers[last.content]

    return model


def test_the_gravest_changes_come_first_with_what_changed_marked(desk, bookings):
    asked("Fails", "Fine.")
    asked("Earlier <i>", "Noted.", session_id="ana")
    asked(
        "Books", call("book", slot=3, room="A"), "Done.", session_id="ana", data={"pin": "s3cret"}
    )
    asked("Words", "Come at <b>nine</b> please.")
    answers = {
        "Fails": RuntimeError("The model is away."),
        "Earlier <i>": "Noted.",
        "Books": call("book", slot=4, room="A"),
        "Words": "Come at ten please.",
    }
    replay = replayed(desk, answering(answers))
    page = desk.get(replay_url(replay))
    cards = page.context["cards"]
    assert [card.excerpt.message for card in cards] == ["Fails", "Books", "Words", "Earlier <i>"]
    assert [card.is_folded for card in cards] == [False, False, False, True]
    assert cards[1].excerpt.earlier == (("user", "Earlier <i>"), ("assistant", "Noted."))
    for markup in ("<mark>slot: 3</mark>", "<mark>slot: 4</mark>", "<ins>ten</ins>"):
        assert markup in page.text
    assert page.text.count("<mark>") == 2
    assert "<b>" not in page.text and "<i>" not in page.text and "s3cret" not in page.text
    assert "The model is away." in page.text and "Not made: the recording" in page.text
    assert bookings == [3]
    [card] = desk.get(replay_url(replay), {"show": "calls", "p": "x"}).context["cards"]
    assert card.excerpt.message == "Books"

    desk.force_login(make_user("clerk", "view_replay", "view_run"))
    page = desk.get(replay_url(replay), {"show": "calls"})
    assert "Books" in page.text and "Earlier" not in page.text and "/mark/" not in page.text
    desk.force_login(make_user("intern", "view_replay"))
    page = text_of(desk.get(replay_url(replay)))
    assert "Books" not in page and "Results are left out" in page


def test_marks_are_counted_and_logged_and_move_nothing(desk, boss):
    for text in "ab":
        asked(text, "Old.")
    replay = replayed(desk, "New.")

    def cards():
        return desk.get(replay_url(replay)).context["cards"]

    order = [card.result for card in cards()]
    _better, _same, worse = (url for _, _, url, _ in cards()[1].marks)
    for _ in range(2):
        assert desk.post(worse, headers=UPDATE).json()["level"] == "success"
    assert [card.result for card in cards()] == order
    assert ReplayResult.objects.get(verdict="worse", marked_by=boss) == order[1]
    assert "Better / Same / Worse 0 / 0 / 1" in text_of(desk.get(replay_url(replay)))
    assert LogEntry.objects.filter(change_message__endswith="Worse").count() == 1

    place = f"{replay_url(replay)}?p=1"
    assert desk.post(cards()[1].marks[2][2], {"next": place}).url == f"{place}#r{order[1].pk}"
    assert not ReplayResult.objects.exclude(verdict="", marked_by=None).exists()
    assert desk.post(worse.replace("worse", "awful")).status_code == 404


def test_a_result_is_kept_with_the_better_behaviour_and_erased_with_its_log(desk):
    for text in ("Ana asks", "Ana thanks"):
        asked(text, call("book", slot=3), "Done.", session_id="ana")
    other = call("book", slot=4)
    replay = replayed(desk, answering({"Ana asks": other, "Ana thanks": other}))
    results = list(replay.results.order_by("run"))
    desk.post(replay_url(replay, f"results/{results[1].pk}/mark/better"))
    for result in (*results, *results):
        desk.post(replay_url(replay, f"results/{result.pk}/keep"))
    kept = EvalCase.objects.order_by("run")
    assert [case.expectations[0]["arguments"] for case in kept] == [{"slot": 3}, {"slot": 4}]

    assert LogEntry.objects.filter(object_repr__contains="Ana").count() == 2
    erase(session_id="ana")
    assert not LogEntry.objects.filter(object_repr__contains="Ana").exists()
    assert "There are no results here." in text_of(desk.get(replay_url(replay)))


def test_a_page_of_results_takes_as_many_queries_as_one_result(desk):
    def queries(replay, **query):
        desk.get(replay_url(replay))
        with CaptureQueriesContext(connection) as made:
            page = desk.get(replay_url(replay), query)
        return len(made), len(page.context["cards"])

    asked("Hi", "Old.", session_id="ana")
    few, _ = queries(replayed(desk, "New.", repeats=2))
    for text in "ab":
        keep_case(asked(text, "Old.", session_id="ana"))
    replay = replayed(desk, "New.", repeats=9)
    assert (queries(replay), queries(replay, p=2)) == ((few, 25), (few, 2))


def test_publishing_shows_how_the_draft_as_it_is_does_on_the_cases(desk):
    case = keep_case(asked("Books", call("book", slot=3), "Done."))
    draft = create_draft("Diary", "Be brief.")
    query = f"?version={draft.pk}&cases=1"

    def publishing():
        return text_of(desk.get(f"{ADMIN}/promptversion/{draft.pk}/publish/"))

    assert "has not been tried on the test cases" in publishing()
    slots = count(3)

    def waver(request):
        return "Done." if request.messages[-1].role == "tool" else call("book", slot=next(slots))

    wavering = replayed(desk, waver, query, repeats=2)
    assert "Test cases passed: 0 of 1. Unsteady: 1." in publishing()
    assert "Test cases that failed: 1 of 1" in publishing()
    page = text_of(desk.get(replay_url(wavering)))
    assert "Unsteady 2" in page and "Passed 1 of 2" in page and "Publish…" in page

    books = answering({"Books": call("book", slot=3)})
    steady = replayed(desk, books, query, repeats=2)
    assert "Test cases passed: 1 of 1." in publishing()
    assert "Test cases that failed: 0 of 1" in publishing()
    steady.results.filter(repeat=2).update(status="skipped", has_passed=None)  # As by Abort.
    assert "Test cases passed: 0 of 1. Unsteady: 1." in publishing()
    url = f"{ADMIN}/evalcase/{case.pk}/change/"
    desk.post(url, filled(desk.get(url)) | {"expectation-1-remove": "on"})
    assert "has not been tried on the test cases" in publishing()

    EvalCase.objects.update(expectations=[{"kind": "rubric", "text": "It is polite."}])
    verdict = {"passed": True, "reason": "It is."}
    judged = replayed(desk, lambda each: books(each) if each.agent == "Diary" else verdict, query)
    assert "model-judged" in text_of(desk.get(replay_url(judged)))
    assert "Test cases passed: 1 of 1. model-judged: 1" in publishing()

    PromptVersion.objects.update(text="Be long.")
    assert "has not been tried on the test cases" in publishing()
    page = text_of(desk.get(replay_url(judged)))
    assert "The draft has been edited since." in page and "Publish…" not in page
