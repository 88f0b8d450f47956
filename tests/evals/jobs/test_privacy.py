"""The access policy, `erase`, the export and pruning, for replays and test cases."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.admin.conversations.test_erasure import PERSON
from tests.execution.helpers import agent, echo
from tests.execution.retention.test_erase import ANA, everything_stored, prune
from thena_django import current_phone, erase, export_person, run
from thena_django.evals import CannotReplay, evaluate, keep_case
from thena_django.evals.replay.recording import Change, as_json
from thena_django.execution.retention.delete import mark_passed_on
from thena_django.models import (
    ContactId,
    Conversation,
    EvalCase,
    PromptVersion,
    Replay,
    ReplayResult,
    Run,
)
from thena_django.models.access import visible_to
from thena_django.models.contact_columns import phone_key
from thena_django.testing import scripted

from .helpers import DRAFT

PHONE = ANA["phone_number"]


def stored_run(**who):
    agent()
    with scripted(default=echo):
        return Run.objects.get(pk=run("desk", "Oi", **who).run_id)


def case(name, run=None, **who):
    who = who or {key: getattr(run, key, "") for key in ("tenant", "session_id", "phone_number")}
    key = phone_key(who.get("phone_number", ""))
    return EvalCase.objects.create(name=name, run=run, recording=[name], phone_key=key, **who)


def replay_of(label, *rows, **columns):
    replay = Replay.objects.create(label=label, **{"change": as_json(Change())} | columns)
    for row in rows:
        replay.results.create(**{"run" if isinstance(row, Run) else "case": row}, new=str(row))
    return replay


def test_staff_see_the_cases_and_replays_of_what_the_policy_shows_them(
    db, configure, admin_user, django_user_model
):
    staff = django_user_model.objects.create(username="north")
    north, south = stored_run(tenant="north"), stored_run(tenant="south")
    kept, hidden = case("kept", north), case("hidden", south)
    case("written", tenant="north")
    case("written elsewhere", tenant="south")
    for column in ("session_id", "phone_number", "contact_name"):
        case("names somebody", tenant="north", **{column: "1"})
    case("names a user", tenant="north", user=staff)
    replay_of("own", north, kept)
    replay_of("mixed", north, hidden, created_by=staff)
    replay_of("other", south)
    replay_of("emptied")
    replay_of("own and emptied", created_by=staff)
    version = PromptVersion.objects.create(agent="Desk", tenant="south", number=1, text="Secret")
    replay_of("another's draft", north, version=version, change=as_json(DRAFT))
    replay_of("a deleted draft", north, change=as_json(DRAFT))
    version = PromptVersion.objects.create(agent="Desk", tenant="north", number=2, text="Ours")
    replay_of("own draft", north, version=version, change=as_json(DRAFT))
    configure(
        ACCESS_POLICY=lambda user, rows: rows if user.is_superuser else rows.filter(tenant="north")
    )

    def seen(model, user=staff):
        return visible_to(user, model.objects.all())

    assert set(map(str, seen(EvalCase))) == {"kept", "written"}
    assert set(map(str, seen(Replay))) == {"own", "own and emptied", "own draft"}
    assert {each.run or each.case for each in seen(ReplayResult)} == {north, kept}
    for model in (EvalCase, Replay, ReplayResult):
        assert seen(model, admin_user).count() == model.objects.count()


@pytest.mark.parametrize("who", [{"session_id": "ana"}, {"phone_number": "55 11 8765-4321"}])
def test_erase_and_the_export_reach_cases_and_results(db, who):
    ana, bia = stored_run(**ANA), stored_run(session_id="bia")
    hers = case("Ana kept", ana), case("Ana spared", session_id="ana")
    imported = case("Ana imported", tenant="elsewhere", **ANA)
    replay = replay_of("Shorter", ana, bia, *hers, imported, case("Bia", bia))
    exported = {label: len(rows) for label, rows in export_person(**who)["rows"].items()}
    assert exported == erase(**who)
    assert (exported["thena_django.EvalCase"], exported["thena_django.ReplayResult"]) == (3, 4)
    assert "Ana" not in everything_stored()
    assert replay.results.count() == 2


def test_erasing_a_phone_leaves_the_cases_of_its_former_owner(db):
    former = stored_run(session_id="former", phone_number=PHONE)
    case("Theirs", session_id="former", phone_number=PHONE)
    ContactId.objects.create(
        conversation=former.conversation,
        kind=ContactId.Kind.PASSED_ON,
        value="551187654321",
        retired_at=timezone.now(),
    )
    case("Ana's", stored_run(**ANA))
    erase(phone_number=PHONE)
    assert str(EvalCase.objects.get()) == "Theirs"


def test_nothing_looks_up_a_phone_that_has_passed_to_someone_else(db):
    former, present = stored_run(session_id="former", phone_number=PHONE), stored_run(**ANA)
    kept = keep_case(former)
    mark_passed_on([(former.conversation_id, PHONE)])
    with scripted(default=echo):
        assert evaluate(former).passed and evaluate(present, run_read_only_tools=True).passed
        with pytest.raises(CannotReplay, match="passed to someone else"):
            evaluate(former, run_read_only_tools=True)
        agent(before_prompt=lambda self, ctx, prompt: current_phone(), allow_replay=True)
        with pytest.raises(CannotReplay, match="passed to someone else"):
            evaluate(kept)


@pytest.mark.parametrize("keeps", [False, True])
def test_pruning_takes_cases_unless_they_are_spared_and_then_they_can_be_erased(db, keeps):
    old = stored_run(session_id="ana")
    stored_run(**ANA)  # Only this one, and so the conversation, has her phone.
    kept, long_ago = case("Ana kept", old), timezone.now() - timedelta(days=40)
    case("Ana imported", phone_number=PHONE)
    replay_of("old", case("Written"), finished_at=long_ago)
    recent = replay_of("recent", old, kept, finished_at=timezone.now())
    Run.objects.update(finished_at=long_ago)
    Conversation.objects.update(last_active_at=long_ago)
    EvalCase.objects.exclude(pk=kept.pk).update(created_at=long_ago)
    arguments = ["--days=30", *["--keep-cases"] * keeps]
    counts = ["replays: 1"] if keeps else ["replays: 1", "test cases: 2"]
    assert prune(*arguments, "--dry-run")[:-1] == counts
    prune(*arguments)
    assert (Replay.objects.get(), recent.results.count(), Run.objects.count()) == (recent, keeps, 0)
    assert EvalCase.objects.count() == (3 if keeps else 1)
    erase(phone_number=PHONE)
    assert str(EvalCase.objects.get()) == "Written"


def test_the_page_of_a_persons_data_lists_and_erases_a_case_that_is_all_that_is_left(admin_client):
    case("Ana's <b>refund</b>", phone_number=PHONE)
    shown = admin_client.post(PERSON, form := {"phone_number": PHONE})
    assert "s &lt;b&gt;refund" in shown.text
    admin_client.post(PERSON, form | {"erase": shown.context["holdings"].fingerprint})
    assert not EvalCase.objects.exists()
