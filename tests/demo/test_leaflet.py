import pytest

from thena_django import RunAborted, RunFailed, run
from thena_django.models import Message, Step
from thena_django.testing import scripted

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("topic", "plain", "warning"),
    [
        ("care after a skin biopsy", "Follow the plan", "call 192"),
        ("cuidados com a pressão alta", "Siga o plano", "ligue 192"),
    ],
)
def test_the_second_draft_has_what_both_reviewers_asked_for(stand_in, topic, plain, warning):
    result = run("leaflet", topic)
    assert result.reply.startswith(topic.capitalize())
    assert plain in result.reply and warning in result.reply
    rounds = Step.objects.filter(name="collect_reviews").order_by("number")
    assert [step.meta["changes"] for step in rounds] == [2, 0]
    assert result.usage.chat_calls == 8
    assert Message.objects.for_contact().get(role="assistant").content == result.reply


def test_a_second_leaflet_in_a_conversation_has_its_own_topic(stand_in):
    run("leaflet", "Flu", session_id="s")
    assert run("leaflet", "Asthma", session_id="s").reply.startswith("Asthma\n")


def never_satisfied(request):
    if request.output_schema is None:
        return "Take ten tablets."
    return {"title": "Flu", "headings": [], "changes": ["Give no dose."]}


def test_a_leaflet_that_is_never_approved_reaches_nobody():
    with scripted(default=never_satisfied), pytest.raises(RunAborted, match="none of 3 drafts"):
        run("leaflet", "Flu")
    assert not Message.objects.for_contact().filter(role="assistant").exists()


def test_the_budget_ends_a_run_whose_model_keeps_needing_second_tries():
    def right_when_told(request):
        is_retry = "not valid" in request.messages[-1].content
        return never_satisfied(request) if is_retry else "Not JSON."

    with scripted(default=right_when_told) as model, pytest.raises(RunFailed, match="chat_calls"):
        run("leaflet", "Flu")
    # The reviewer that is refused a call may cut the other, whose call was the fourteenth.
    assert len(model.requests) in (13, 14)
