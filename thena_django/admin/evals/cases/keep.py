"""The button that keeps a run as a test case."""

from typing import Any

from django.db.models import Q
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ....audit import evals
from ....evals.replay.errors import CannotReplay
from ....models import EvalCase, Run
from ...generic.actions import Action, Outcome, button
from ...generic.display import page_url, translated
from ...generic.icons import icon


def _keep(run: Run, reason: str, user: Any) -> Outcome:
    try:
        is_new = evals.keep(user, run)
    except CannotReplay as error:
        return Outcome(False, translated(error))
    return Outcome(is_new, gettext("Kept as a test case.") if is_new else gettext("Already kept."))


KEEP = Action(
    name="keep",
    permission="keep",
    label=_("Keep as test case"),
    list_label=_("Keep selected %(verbose_name_plural)s as test cases"),
    icon="flask",
    explanation=_("Keeps a copy of the conversation, which expects the same tool calls again."),
    perform=_keep,
    applies_to=Q(finished_at__isnull=False),
)


def keep_button(request: HttpRequest, run: Run, case_id: int | None) -> str:
    """Render the button or, for a run that has been kept, the link to its case."""
    if case_id:
        link = '<a class="thena-button" href="{}" data-key="case">{}{}</a>'
        url = page_url(request, EvalCase, case_id)
        return url and format_html(link, url, icon("flask"), gettext("Open its test case"))
    if run.is_finished and request.user.has_perm("thena_django.add_evalcase"):
        return button(request, KEEP, run, str(run))
    return ""
