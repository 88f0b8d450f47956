"""Drafting, publishing and rolling back from Python."""

import threading

import pytest

from tests.execution.helpers import agent, in_thread, workflow
from thena_django import Agent, Budget, InvalidInput, prompts
from thena_django.checks.prompts import check_prompts
from thena_django.models import PromptVersion
from thena_django.prompts.versions import edit_draft

from .helpers import TWO_PROVIDERS, published, use_template

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def desk(configure):
    configure(PROVIDERS=TWO_PROVIDERS)
    return agent(prompt="Code", editable_prompt=True)


def test_rolling_back_again_goes_further_back_and_skips_what_was_rolled_back():
    first, second = published("1"), published("2")
    assert prompts.roll_back("Desk") == first
    third = published("3")
    assert [prompts.roll_back("Desk") for _ in range(2)] == [first, None]
    assert prompts.live_version("Desk") is None
    with pytest.raises(InvalidInput, match="nothing to roll back"):
        prompts.roll_back("Desk")
    prompts.roll_back("Desk", to=second)
    for wrong in (prompts.create_draft("Desk", "4"), published("5", tenant="north"), second):
        with pytest.raises(InvalidInput, match=r"never published|live already"):
            prompts.roll_back("Desk", to=wrong)
    with pytest.raises(prompts.PromptConflict, match="published already"):
        edit_draft(third, text="Other", provider="", note="")
    assert prompts.live_version("Desk") == second


def test_a_draft_is_published_only_as_it_was_read_and_if_it_still_works(configure):
    read = prompts.create_draft("Desk", "\ufeffOne\r\ntwo\r\n")
    assert read.text == "One\ntwo"
    edit_draft(edited := PromptVersion.objects.get(), text="Other", provider="cheap", note="")
    with pytest.raises(prompts.PromptConflict, match="Someone edited"):
        prompts.publish(read)
    configure(PROVIDERS={"default": TWO_PROVIDERS["default"]})
    with pytest.raises(InvalidInput, match="“cheap” is not in the site's settings"):
        prompts.publish(edited)
    assert prompts.live_version("Desk") is None


def test_a_draft_that_could_not_work_is_refused(desk, model_server):
    def refusal(name="Desk", text="Hi", **options):
        with pytest.raises(InvalidInput) as raised:
            prompts.create_draft(name, text, **options)
        return str(raised.value)

    assert "editable_prompt = True" in refusal("Other")
    assert "the most is 50,000" in refusal(text="a" * 50_001)
    assert "must be a string" in refusal(text=None)
    assert "at most 255" in refusal(tenant="t" * 256)
    assert "cannot be stored" in refusal(tenant="a\0")
    desk.budget = Budget(max_cost_usd=1)
    assert "has no price" in refusal(provider="default")
    desk.provider = lambda: "default"
    assert "The code chooses this agent's provider" in refusal(provider="default")
    assert not PromptVersion.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_publishing_at_once_leaves_one_version_live_and_each_in_the_way_back():
    together = threading.Barrier(4)

    def publish_one():
        together.wait()
        return published("Text").number

    assert sorted(f.result() for f in [in_thread(publish_one) for _ in range(4)]) == [1, 2, 3, 4]
    seen = {prompts.live_version("Desk"), *(prompts.roll_back("Desk") for _ in range(4))}
    assert seen == {*PromptVersion.objects.all(), None}


def test_the_checks_find_shared_names(desk, settings):
    def found():
        return [message.id.partition(".")[2] for message in check_prompts()]

    workflow(desk, registered_as="again")
    agent("apart")  # A namesake that no version can reach.
    use_template(settings, desk, "It is {{ today }}.")
    assert found() == []
    workflow(desk, type("Desk", (Agent,), {}), registered_as="again")
    assert found() == ["E021"]
    workflow(
        type("Other", (Agent,), {"name": "Desk", "editable_prompt": True}), registered_as="again"
    )
    assert "E021" in found()


def test_the_checks_warn_of_a_template_that_staff_cannot_start_from(desk, settings):
    use_template(settings, desk, "It is {{ today|date }}.")
    (warning,) = check_prompts()
    assert (warning.id, warning.msg[-16:]) == ("thena_django.W021", "{{ today|date }}")
