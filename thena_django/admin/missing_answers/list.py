"""The list of missing answers, and the page on which staff add one."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import missing_answers
from ...engine.errors import InvalidInput
from ...memory import MemoryScope
from ...memory.access import may_write
from ...models import Message, MissingAnswer, Run
from ..generic import display
from ..generic.actions import Action, Outcome, return_url
from ..generic.filters import RunTenantFilter
from ..generic.forms import AlreadySubmitted, acting_once, posted
from ..generic.icons import icon
from ..generic.model_admin import ThenaAdmin
from .form import AnswerForm

Cause, Status = MissingAnswer.Cause, MissingAnswer.Status


def _dismiss(missing: MissingAnswer, reason: str, user: Any) -> Outcome:
    if missing_answers.dismiss(user, missing):
        return Outcome(True, gettext("Dismissed."))
    return Outcome(False, gettext("Nothing changed: it is not open."))


DISMISS = Action(
    name="dismiss",
    permission="handle",
    label=_("Dismiss"),
    list_label=_("Dismiss selected %(verbose_name_plural)s"),
    icon="tick",
    explanation=_("It leaves the list of open questions, and no answer is added."),
    perform=_dismiss,
    applies_to=Q(status=Status.OPEN),
)


class OpenFirstFilter(admin.SimpleListFilter):
    """With no choice made, it shows the open ones."""

    title = _("status")
    parameter_name = "show"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [each for each in Status.choices if each[0] != Status.OPEN]

    def choices(self, changelist: Any) -> Iterator[Any]:
        unchosen, *others = super().choices(changelist)
        yield from [{**unchosen, "display": Status.OPEN.label}, *others]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(status=self.value() or Status.OPEN)


class MissingAnswerAdmin(ThenaAdmin):
    row_actions = (DISMISS,)
    list_display = ("asked", "why", "created")
    list_filter = (OpenFirstFilter, "cause", RunTenantFilter)
    search_fields = ("query", "question")
    search_help_text = _("Question")

    def has_handle_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.handle_missinganswer")

    def may_answer(self, request: HttpRequest) -> bool:
        may_add = request.user.has_perm("thena_django.add_memoryentry")
        return may_add and self.has_handle_permission(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        asked = Message.objects.for_contact().filter(run=OuterRef("run"), role=Message.Role.USER)
        bulky = ("data", "position", "output", "typed_output", "traceback")
        rows = super().get_queryset(request).select_related("run")
        listed: QuerySet[Any] = rows.defer(*(f"run__{name}" for name in bulky)).annotate(
            question=Subquery(asked.order_by("-sequence").values("content")[:1]),
            comment=F("run__rating__comment"),
        )
        return listed

    def get_list_display(self, request: HttpRequest) -> Any:
        @admin.display(description=_("actions"))
        def buttons(missing: MissingAnswer) -> str:
            if missing.status != Status.OPEN:
                return self.badge_of(missing)
            add = self.may_answer(request) and format_html(
                '<a class="thena-button" href="{}">{}{}</a>',
                display.page_url(request, MissingAnswer, missing.pk),
                *(icon("plus"), gettext("Add an answer")),
            )
            dismiss = self.buttons(request, missing, [DISMISS])
            return format_html('<span class="thena-buttons">{}{}</span>', add or "", dismiss)

        return [*self.list_display, buttons]

    def describe(self, row: Any) -> str:
        return display.excerpt(row.question or row.query, 60) or str(row)

    def badge_of(self, row: MissingAnswer) -> str:
        looks: dict[str, str] = {Status.OPEN: "waiting", Status.ANSWERED: "completed"}
        return display.badge(looks.get(row.status, "cancelled"), row.get_status_display())

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        missing = self.get_object(request, object_id)
        form = AnswerForm(posted(request), request, missing) if self.may_answer(request) else None
        if request.method == "POST" and form is None:
            raise PermissionDenied
        if form and form.is_valid() and self._answer(request, missing, form):
            return HttpResponseRedirect(return_url(request, self))
        context = {
            "missing": missing,
            "form": form,
            "badge": self.badge_of(missing),
            "detail": _detail_of(missing),
            "run_url": display.page_url(request, Run, missing.run_id),
        }
        template = "admin/thena_django/missing_answer.html"
        return self.render_page(request, template, str(missing), context | (extra_context or {}))

    def _answer(self, request: HttpRequest, missing: MissingAnswer, form: AnswerForm) -> bool:
        values = form.cleaned_data
        try:
            scope = MemoryScope(tenant=missing.run.tenant, dataset=values["dataset"])
            if not may_write(request.user, scope):
                raise InvalidInput(gettext("That dataset is not within your reach."))
            with acting_once(request):
                missing_answers.answer(request.user, missing, scope, form.text, values["source"])
        except AlreadySubmitted:
            messages.success(request, gettext("This form had been sent already."))
        except InvalidInput as error:
            form.add_error(None, display.translated(error))
        else:
            messages.success(request, gettext("The answer was added."))
        return not form.errors

    @admin.display(description=_("question"))
    def asked(self, missing: Any) -> str:
        text = display.excerpt(missing.question or missing.query) or "–"
        return format_html('<span class="thena-wrap"><bdi>{}</bdi></span>', text)

    @admin.display(description=_("cause"))
    def why(self, missing: MissingAnswer) -> str:
        cause = " · ".join(filter(None, [missing.get_cause_display(), missing.dataset]))
        return display.two_lines(cause, display.excerpt(_detail_of(missing), 60))

    @admin.display(description=_("created"))
    def created(self, missing: MissingAnswer) -> str:
        return display.moment(missing.created_at)


def _detail_of(missing: Any) -> str:
    """Return the search's query, the hand-off's reason or the thumb's comment."""
    return str((missing.comment if missing.cause == Cause.THUMB_DOWN else missing.query) or "")
