"""The list of replays, and a replay's page."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count, Max, Q, QuerySet, Sum
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from ....audit import evals
from ....evals.jobs.summary import Summary, progress_of, summarise
from ....models import PromptVersion, Replay, ReplayResult, Worker
from ....models.access import visible_to
from ...generic import display
from ...generic.actions import Action, Outcome, act_and_report, report, return_url
from ...generic.deletion import DeletingAdmin, delete_action
from ...generic.pagination import LookaheadList
from ...live.changes import ChangeToken
from ..keep import keep_action_for
from ..permissions import may_replay_cases, may_replay_runs
from ..trials import is_of_present_text
from .results import DONE, SKIPPED, Rank, gravest_first, read_cards, read_tabs, readable_results
from .start import start_view

RESULTS_PER_PAGE = 25


def _abort(replay: Replay, reason: str, user: Any) -> Outcome:
    is_done = evals.abort(user, replay)
    return Outcome(is_done, gettext("Aborted.") if is_done else gettext("It had already ended."))


ABORT = Action(
    name="abort",
    permission="abort",
    label=_("Abort"),
    list_label=_("Abort selected %(verbose_name_plural)s"),
    icon="ban",
    explanation=_("Ends the replay now. The results so far are kept."),
    perform=_abort,
    applies_to=Q(finished_at=None),
    look="danger",
)
DELETE = delete_action(_("Deletes each replay, with its results and their marks."))


class ReplayList(LookaheadList):
    def get_results(self, request: HttpRequest) -> None:
        self.queryset = self.queryset.defer("change").select_related("created_by")
        super().get_results(request)
        results = ReplayResult.objects.filter(replay__in=[each.pk for each in self.result_list])
        counts = results.values("replay").annotate(
            total=Count("pk"),
            finished=Count("pk", filter=Q(status__in=[DONE, SKIPPED])),
            **{rank.name: Count("pk", filter=Q(status=DONE, rank=rank)) for rank in Rank},
        )
        by_replay = {row["replay"]: row for row in counts}
        for replay in self.result_list:
            replay.counts = by_replay.get(replay.pk, {"total": 0, "finished": 0})


class ReplayAdmin(DeletingAdmin):
    row_actions = (ABORT, DELETE)
    is_live = True
    change_list_template = "admin/thena_django/evals/replay_list.html"
    list_display = ("contact", "state", "progress", "activity", "cost", "created")
    list_filter = ("status",)
    linked_lookups = ("version",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return may_replay_runs(request) or may_replay_cases(request)

    def has_abort_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("thena_django.abort_replay")

    def get_own_urls(self) -> list[URLPattern]:
        result = "<str:object_id>/results/<int:result_id>"
        return [
            self.socket_path("<int:replay_id>/socket/", self.page_token, "socket"),
            self.view_path(f"{result}/mark/<str:verdict>/", require_POST(self.mark_view), "mark"),
            self.view_path(f"{result}/keep/", require_POST(self.keep_view), "keep"),
            *super().get_own_urls(),
        ]

    def describe(self, row: Replay) -> str:
        return row.label or gettext("The prompts in use")

    def badge_of(self, row: Replay) -> str:
        return display.badge(row.status, row.get_status_display())

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        return start_view(self, request)

    # The list

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[LookaheadList]:
        return ReplayList

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.columns_with_buttons(request, _actions_for)

    def list_token(self, request: HttpRequest) -> ChangeToken:
        replays = self.get_queryset(request)
        return ChangeToken((replays.aggregate(Max("pk")), _under_way(replays)))

    @admin.display(description=_("change"))
    def contact(self, replay: Replay) -> str:
        return display.two_lines(self.describe(replay), replay.created_by or "")

    @admin.display(description=_("status"))
    def state(self, replay: Replay) -> str:
        return self.badge_of(replay)

    @admin.display(description=_("progress"))
    def progress(self, replay: Any) -> str:
        finished, total = replay.counts["finished"], replay.counts["total"]
        text = f"{display.count(finished)} / {display.count(total)}"
        return display.with_bar(text, display.share(finished, total), replay.status)

    @admin.display(description=_("results"))
    def activity(self, replay: Any) -> str:
        found = ((rank.label, replay.counts.get(rank.name)) for rank in reversed(Rank))
        text = " · ".join(f"{label}: {display.count(number)}" for label, number in found if number)
        return format_html('<span class="thena-wrap">{}</span>', text or "–")

    @admin.display(description=_("cost"))
    def cost(self, replay: Replay) -> str:
        if replay.unpriced_calls and not replay.cost_usd:
            return "–"
        return display.money(replay.cost_usd) + ("+" if replay.unpriced_calls else "")

    @admin.display(description=_("created"))
    def created(self, replay: Replay) -> str:
        return display.moment(replay.created_at)

    # The page

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        self.require_view_permission(request)
        replay = self.get_object(request, object_id)
        if request.method not in ("GET", "HEAD"):
            return HttpResponseNotAllowed(["GET", "HEAD"])
        results, progress = readable_results(request, replay), progress_of(replay)
        summary = summarise(results)
        tabs = read_tabs(summary)
        tab = next((each for each in tabs if each.key == request.GET.get("show")), tabs[0])
        shown = gravest_first(results.filter(tab.condition))
        page = Paginator(shown, RESULTS_PER_PAGE).get_page(request.GET.get("p"))
        context = {
            "replay": replay,
            "state": self.badge_of(replay),
            "cost": self.cost(replay),
            "progress": progress,
            "share": display.share(progress.finished, progress.total),
            "summary": summary,
            **_old_and_new(summary),
            "is_unserved": not (replay.is_finished or Worker.objects.alive().exists()),
            "verdicts": [(each.label, summary.by_verdict[each]) for each in ReplayResult.Verdict],
            "is_partly_hidden": summary.total < progress.total,
            "tabs": [each for each in tabs if each.count or each is tab],
            "tab": tab,
            "page": page,
            "cards": read_cards(request, list(page), summary),
            "buttons": self.buttons(request, replay, _actions_for(replay)),
            "socket_url": display.admin_url(request, Replay, "socket", replay.pk),
            "delete_url": self.has_delete_permission(request)
            and display.admin_url(request, Replay, "delete", replay.pk),
            **_version_context(request, replay),
        }
        template = "admin/thena_django/evals/replay.html"
        title = gettext("Replay: %s") % self.describe(replay)
        return self.render_page(request, template, title, context | (extra_context or {}))

    def page_token(self, request: HttpRequest, replay_id: int) -> ChangeToken:
        self.require_view_permission(request)
        replay = self.get_object(request, str(replay_id))
        marks = replay.results.exclude(verdict="").values_list("verdict").annotate(Sum("pk"))
        return ChangeToken((replay.status, replay.stop_reason, progress_of(replay), sorted(marks)))

    def mark_view(
        self, request: HttpRequest, object_id: str, result_id: int, verdict: str
    ) -> HttpResponse:
        result = self._get_result(request, object_id, result_id, "thena_django.mark_replay")
        if result.status != DONE or verdict not in (*ReplayResult.Verdict.values, "none"):
            raise Http404
        evals.mark(request.user, result, "" if verdict == "none" else verdict)
        return report(request, messages.SUCCESS, "", self._place_of(request, result))

    def keep_view(self, request: HttpRequest, object_id: str, result_id: int) -> HttpResponse:
        result = self._get_result(request, object_id, result_id, "thena_django.add_evalcase")
        if (run := result.run) is None:
            raise Http404
        about, place = run.contact_label or str(run), self._place_of(request, result)
        return act_and_report(keep_action_for(result), request, run, about, place)

    def _get_result(
        self, request: HttpRequest, object_id: str, result_id: int, permission: str
    ) -> ReplayResult:
        if not (self.has_view_permission(request) and request.user.has_perm(permission)):
            raise PermissionDenied
        results = readable_results(request, self.get_object(request, object_id))
        return get_object_or_404(results, pk=result_id)

    def _place_of(self, request: HttpRequest, result: ReplayResult) -> str:
        return f"{return_url(request, self)}#r{result.pk}"


def _actions_for(replay: Replay) -> list[Action]:
    return [] if replay.is_finished else [ABORT]


def _under_way(replays: QuerySet[Replay]) -> list[Any]:
    finished = Count("results", filter=Q(results__status__in=[DONE, SKIPPED]))
    return sorted(replays.filter(finished_at=None).values_list("pk", "status").annotate(n=finished))


def _old_and_new(summary: Summary) -> dict[str, list[str]]:
    done = summary.by_status[DONE]
    costs = summary.old_cost_usd, summary.new_cost_usd
    times = summary.old_seconds, summary.new_seconds
    return {
        "costs": [display.money(each) if done and each is not None else "–" for each in costs],
        "times": [display.duration(each / done) if done and each else "–" for each in times],
    }


def _version_context(request: HttpRequest, replay: Replay) -> dict[str, Any]:
    """Return the links to the version that was tried, if the user may see it."""
    versions = visible_to(request.user, PromptVersion.objects.all())
    version = versions.filter(pk=replay.version_id).first() if replay.version_id else None
    if not (version and (url := display.page_url(request, PromptVersion, version.pk))):
        return {}
    is_current = is_of_present_text(replay, version)
    may_publish = version.is_draft and request.user.has_perm("thena_django.publish_promptversion")
    return {
        "version": version,
        "version_url": url,
        "is_outdated": not is_current,
        "publish_url": may_publish
        and is_current
        and display.admin_url(request, PromptVersion, "publish", version.pk),
    }
