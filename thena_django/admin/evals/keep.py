"""The button that keeps a run as a test case."""

from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Q
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import evals
from ...evals.cases.keep import starting_expectations
from ...evals.replay.errors import CannotReplay
from ...evals.replay.recording import Behaviour, from_json
from ...models import EvalCase, ReplayResult, Run
from ..generic.actions import Action, Outcome, button
from ..generic.display import page_url, translated
from ..generic.icons import icon


def _keep(run: Run, reason: str, user: Any, expectations: Any = None) -> Outcome:
    try:
        if not evals.keep(user, run, expectations):
            return Outcome(False, gettext("Already kept."))
    except CannotReplay as error:
        return Outcome(False, translated(error))
    if expectations is None:
        return Outcome(True, gettext("Kept as a test case, which expects what the run did."))
    return Outcome(True, gettext("Kept as a test case, which expects what the replay did."))


KEEP = Action(
    name="keep",
    permission="keep",
    label=_("Keep as test case"),
    list_label=_("Keep selected %(verbose_name_plural)s as test cases"),
    icon="flask",
    explanation=_("Keeps a copy of the conversation, to try later prompts on."),
    perform=_keep,
    applies_to=Q(finished_at__isnull=False),
)


def keep_action_for(result: ReplayResult) -> Action:
    """A result that staff marked better is kept with its new behaviour as the one to expect."""
    if result.verdict != ReplayResult.Verdict.BETTER:
        return KEEP
    new = from_json(Behaviour, result.new)
    # A call that was not made gave the model an error, yet it is the call to expect.
    calls = (replace(c, is_error=False) if c.source == "not_made" else c for c in new.calls)
    expectations = starting_expectations(replace(new, calls=tuple(calls)))
    return replace(KEEP, perform=partial(_keep, expectations=expectations))


def keep_button(request: HttpRequest, run: Run, case_id: int | None, url: str = "") -> str:
    """Render the button or, for a run that has been kept, the link to its case."""
    if case_id:
        link = '<a class="thena-button" href="{}" data-key="case">{}{}</a>'
        page = page_url(request, EvalCase, case_id)
        return page and format_html(link, page, icon("flask"), gettext("Open its test case"))
    if run.is_finished and request.user.has_perm("thena_django.add_evalcase"):
        return button(request, KEEP, run, str(run), url=url)
    return ""
