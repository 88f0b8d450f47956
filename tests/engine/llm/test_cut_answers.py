"""The mark of an answer that the site's own token limit cut goes wherever the answer goes."""

from tests.engine.helpers import go, results, workflow
from thena_django import Agent, ChatResponse, Middleware, as_tool, parallel
from thena_django.testing import call

CUT = ChatResponse("yes", finish_reason="length", token_limit=1)
NOTE = "yes\n[A limit on its length cut this answer short.]"


class Classifier(Agent):
    internal = True


class Writer(Agent):
    internal = True


class Rebuild(Middleware):
    async def model_call(self, request):
        return ChatResponse((await self.get_response(request)).text.upper())


def test_a_middleware_that_builds_its_own_response_does_not_lose_it(model, configure):
    configure(MIDDLEWARE=[Rebuild])
    model.script(CUT)
    result = go(workflow(Classifier))
    assert (result.output, result.is_cut) == ("YES", True)


def test_the_next_agent_is_told(model):
    model.script(CUT, "Done.")
    assert not go(workflow(Classifier, Writer)).is_cut
    assert model.requests[1].messages[-1].content.endswith(NOTE)


def test_any_branch_marks_the_joined_output(model):
    model.script(*2 * [lambda request: CUT if request.agent == "Classifier" else "Whole."])
    result = go(workflow(parallel(Classifier, Writer)))
    assert (result.output, result.is_cut) == (["yes", "Whole."], True)


def test_a_sub_workflows_result_is_marked_for_the_model_and_unchanged_for_code(model):
    seen = []

    class Desk(Agent):
        tools = [as_tool(Classifier, name="is_urgent", description="Is it urgent?")]

        def after_tool(self, ctx, result):
            seen.append(result.content)

    model.script(call("is_urgent", message="Chest pain"), CUT, "Come now.")
    assert not go(workflow(Desk)).is_cut
    assert (seen, results(model.requests[-1])) == (["yes"], [NOTE])
