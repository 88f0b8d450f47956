"""Starting a replay: the choices, then the estimate and the ceiling."""

import hashlib
from typing import Any, Protocol

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ....audit import evals
from ....engine.errors import InvalidInput
from ....evals.jobs.estimate import estimate
from ....evals.replay.errors import CannotReplay
from ....models import Replay, Run
from ...generic.actions import MAX_ROWS
from ...generic.display import admin_url, page_url, translated
from ...generic.forms import AlreadySubmitted, acting_once, posted
from ..permissions import may_replay_cases, may_replay_runs
from .form import CeilingForm, IdsField, ReplayForm, suggested_ceiling
from .plan import Plan


class PageRenderer(Protocol):
    def render_page(
        self, request: HttpRequest, template: str, title: str, context: dict[str, Any], /
    ) -> HttpResponse: ...


@admin.action(description=_("Replay selected %(verbose_name_plural)s"), permissions=["replay"])
def replay_selected(model_admin: Any, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse:
    if rows.model is Run and request.POST.get("select_across") in ("1", "True"):
        rows = rows.filter(finished_at__isnull=False)
    ids = list(rows.order_by("-pk").values_list("pk", flat=True)[: MAX_ROWS + 1])
    name = "selected_runs" if rows.model is Run else "selected_cases"
    initial = {name: " ".join(map(str, ids[:MAX_ROWS])), "is_cut": len(ids) > MAX_ROWS}
    return _choices_page(model_admin, request, ReplayForm(request, None, initial))


def start_view(pages: PageRenderer, request: HttpRequest) -> HttpResponse:
    if not (may_replay_runs(request) or may_replay_cases(request)):
        raise PermissionDenied
    form = ReplayForm(request, posted(request), _linked_choices(request))
    if not form.is_valid() or "back" in request.POST:
        return _choices_page(pages, request, form)
    plan = Plan(request.user, form.cleaned_data)
    if "estimated" not in request.POST:
        return _estimate_page(pages, request, form, plan)
    # The ids come back from the page, so that runs which ended since it was shown are left alone.
    ids = IdsField(plan.model).clean(request.POST.get("ids"))
    ceiling = CeilingForm(request.POST)
    if request.POST["estimated"] != _fingerprint(plan):
        ceiling.add_error(None, gettext("The draft has been edited. This is its new estimate."))
    if ceiling.is_valid():
        try:
            return _start(request, plan, ids, ceiling)
        except (InvalidInput, CannotReplay) as error:
            ceiling.add_error(None, translated(error))
    return _estimate_page(pages, request, form, plan, ceiling)


def _linked_choices(request: HttpRequest) -> dict[str, Any]:
    """Read what a link to the form has chosen."""
    chosen = {name: request.GET[name] for name in ("version", "workflow") if name in request.GET}
    if "case" in request.GET:
        return chosen | {"selected_cases": request.GET["case"]}
    return chosen | {"source": "cases"} if "cases" in request.GET else chosen


def _choices_page(
    pages: PageRenderer, request: HttpRequest, form: ReplayForm, notes: Any = ()
) -> HttpResponse:
    context = {"form": form, "notes": notes, "url": admin_url(request, Replay, "add")}
    template = "admin/thena_django/evals/replay_new.html"
    return pages.render_page(request, template, gettext("Start a replay"), context)


def _estimate_page(
    pages: PageRenderer,
    request: HttpRequest,
    form: ReplayForm,
    plan: Plan,
    ceiling: CeilingForm | None = None,
) -> HttpResponse:
    notes = list(plan.notes())
    if not plan.ids:
        form.add_error(None, gettext("These choices leave nothing to replay."))
        return _choices_page(pages, request, form, notes)
    try:
        estimated = estimate(**plan.options(plan.ids))
    except (InvalidInput, CannotReplay) as error:
        form.add_error(None, translated(error))
        return _choices_page(pages, request, form, notes)
    suggested = {"max_cost_usd": suggested_ceiling(estimated.cost_usd)}
    context = {
        "form": form,
        "plan": plan,
        "notes": notes,
        "chosen_name": plan.model._meta.verbose_name_plural,
        "estimate": estimated,
        "ceiling": ceiling or CeilingForm(initial=suggested),
        "ids": " ".join(map(str, plan.ids)),
        "fingerprint": _fingerprint(plan),
    }
    template = "admin/thena_django/evals/replay_estimate.html"
    return pages.render_page(request, template, gettext("Start this replay?"), context)


def _fingerprint(plan: Plan) -> str:
    return hashlib.sha256(ascii(plan.change).encode()).hexdigest()


def _start(request: HttpRequest, plan: Plan, ids: list[Any], ceiling: CeilingForm) -> HttpResponse:
    options = plan.options(ids) | ceiling.cleaned_data
    try:
        with acting_once(request):
            replay = evals.start(request.user, version=plan.version, label=plan.label, **options)
    except AlreadySubmitted:
        # The first click's replay may not be committed yet, and the list shows it when it is.
        messages.warning(request, gettext("This form had been sent already."))
        return HttpResponseRedirect(page_url(request, Replay) or request.path)
    if not (url := page_url(request, Replay, replay.pk)):
        messages.success(request, gettext("The replay was started."))
    return HttpResponseRedirect(url or request.path)
