"""A replay's results, as the cards of the comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ....evals.cases.score import Score
from ....evals.jobs.summary import Summary
from ....evals.replay.approximations import describe
from ....evals.replay.recording import Behaviour, Difference, from_json
from ....models import EvalCase, Replay, ReplayResult, Run, Status
from ....models.access import visible_to
from ...generic.display import admin_url, badge, compact, excerpt, page_url
from ..excerpts import Excerpt, excerpts_of_cases, excerpts_of_runs
from ..keep import keep_button
from ..sides import Side, read_sides

Rank, Verdict = ReplayResult.Rank, ReplayResult.Verdict
DONE, SKIPPED = ReplayResult.Status.DONE, ReplayResult.Status.SKIPPED

_RANK_LOOKS = {
    Rank.FAILURE: ("failed", "alert"),
    Rank.CALLS: ("waiting", "tool"),
    Rank.ANSWER: ("running", "pencil"),
    Rank.NOTHING: ("queued", "tick"),
}
_VERDICT_ICONS = {Verdict.BETTER: "thumb-up", Verdict.SAME: "equals", Verdict.WORSE: "thumb-down"}
_BULKY = ("data", "position", "output", "typed_output", "traceback")


@dataclass(frozen=True)
class Tab:
    key: str
    label: Any
    count: int
    condition: Q


def read_tabs(summary: Summary) -> list[Tab]:
    """Return the ways to narrow the results. The first takes all."""
    done, skipped = summary.by_status[DONE], summary.by_status[SKIPPED]
    is_done, worse = Q(status=DONE), summary.by_verdict[Verdict.WORSE]
    return [
        Tab("", _("All"), done + skipped, Q(status__in=[DONE, SKIPPED])),
        *(
            Tab(rank.name.lower(), rank.label, summary.by_rank[rank], is_done & Q(rank=rank))
            for rank in _RANK_LOOKS
        ),
        Tab("unsteady", _("Unsteady"), len(summary.unsteady), Q(pk__in=summary.unsteady)),
        Tab("worse", Verdict.WORSE.label, worse, is_done & Q(verdict=Verdict.WORSE)),
        Tab("skipped", SKIPPED.label, skipped, Q(status=SKIPPED)),
    ]


def readable_results(request: HttpRequest, replay: Replay) -> QuerySet[ReplayResult]:
    """A result quotes its run or its case, so it also takes the permission to view that."""
    results = visible_to(request.user, replay.results.all())
    for column, permission in ("run", "view_run"), ("case", "view_evalcase"):
        if not request.user.has_perm(f"thena_django.{permission}"):
            results = results.filter(**{column: None})
    return results


def gravest_first(results: QuerySet[ReplayResult]) -> QuerySet[ReplayResult]:
    """No verdict takes part in the order, so that marking one moves nothing."""
    ordered = results.order_by("-rank", "status", "-run_id", "case_id", "repeat")
    loaded = ordered.select_related("run__rating", "case", "marked_by")
    return loaded.defer(*(f"run__{name}" for name in _BULKY))


@dataclass(frozen=True)
class Card:
    result: ReplayResult
    title: str
    url: str
    excerpt: Excerpt
    is_unsteady: bool
    keep_button: str
    #: The label, icon and URL of each, and whether it is the present verdict.
    marks: list[tuple[Any, str, str, bool]]
    #: Old and new. Empty if it was not replayed.
    sides: Sequence[Side]
    changes: list[str]

    @property
    def is_folded(self) -> bool:
        return bool(self.sides) and self.result.rank == Rank.NOTHING and not self.is_unsteady

    @property
    def badge(self) -> str:
        if self.result.status == SKIPPED:
            return badge("cancelled", SKIPPED.label)
        look, shape = _RANK_LOOKS[Rank(self.result.rank)]
        return badge(look, self.result.get_rank_display(), shape)

    @property
    def scores(self) -> list[Score]:
        scores = [from_json(Score, each) for each in self.result.scores]
        return sorted(scores, key=lambda score: score.passed)

    @property
    def approximations(self) -> list[str]:
        return [describe(code) for code in self.result.approximations]


def read_cards(
    request: HttpRequest, results: Sequence[ReplayResult], summary: Summary
) -> list[Card]:
    run_ids = {result.run_id for result in results if result.run_id}
    of_runs = excerpts_of_runs(request, run_ids)
    of_cases = excerpts_of_cases(request, {result.case for result in results if result.case})
    kept = dict(EvalCase.objects.filter(run__in=run_ids).values_list("run", "pk"))
    cards = []
    for result in results:
        if case := result.case:
            title, url = case.name, page_url(request, EvalCase, case.pk)
            said, keep = of_cases[case.pk], ""
        elif run := result.run:
            title, url = run.contact_label or str(run), page_url(request, Run, run.pk)
            said = of_runs.get(run.pk, Excerpt())
            keep_url = admin_url(request, Replay, "keep", result.replay_id, result.pk)
            keep = keep_button(request, run, kept.get(run.pk), keep_url)
        else:
            continue
        differences = [from_json(Difference, each) for each in result.differences]
        sides: Sequence[Side] = ()
        if result.status == DONE:
            old, new = (from_json(Behaviour, each) for each in (result.old, result.new))
            sides = read_sides(old, new, differences)
        changes = list(filter(None, map(_in_words, differences)))
        is_unsteady, marks = result.pk in summary.unsteady, list(_marks(request, result))
        cards.append(Card(result, title, url, said, is_unsteady, keep, marks, sides, changes))
    return cards


def _marks(request: HttpRequest, result: ReplayResult) -> Iterator[tuple[Any, str, str, bool]]:
    if result.status == DONE and request.user.has_perm("thena_django.mark_replay"):
        for verdict, picture in _VERDICT_ICONS.items():
            is_chosen = result.verdict == verdict
            wanted = "none" if is_chosen else verdict.value
            url = admin_url(request, Replay, "mark", result.replay_id, result.pk, wanted)
            yield verdict.label, picture, url, is_chosen


def _in_words(difference: Difference) -> str:
    """Describe a difference, as HTML. One of the answer is shown in the answer itself."""
    tool = format_html("<code>{}</code>", difference.tool)
    match difference.kind:
        case "arguments":
            old, new = (_value(each) for each in (difference.old, difference.new))
            pattern = "{}: <code>{}</code> <del>{}</del> → <ins>{}</ins>"
            return format_html(pattern, tool, difference.argument, old, new)
        case "call_added":
            return format_html(gettext("Now calls {}"), tool)
        case "call_missing":
            return format_html(gettext("No longer calls {}"), tool)
        case "hand_off":
            return gettext("Now hands off") if difference.new else gettext("No longer hands off")
        case "status":
            labels = dict(Status.choices)
            old, new = (labels.get(each, each) for each in (difference.old, difference.new))
            return format_html("<del>{}</del> → <ins>{}</ins>", old, new)
    return ""


def _value(value: Any) -> str:
    return gettext("nothing") if value is None else excerpt(compact(value), 200)
