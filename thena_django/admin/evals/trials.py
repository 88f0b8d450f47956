"""A prompt version's replays, and how it does on the test cases."""

from dataclasses import dataclass
from typing import Any

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.http import HttpRequest

from ...evals.replay.recording import Change, from_json
from ...models import EvalCase, PromptVersion, Replay, ReplayResult
from ...models.access import visible_to
from ...prompts.agents import workflows_of
from ..generic.display import admin_url, badge, page_url
from .permissions import may_replay_cases, may_replay_runs

_LISTED_REPLAYS = 5
_SEARCHED_REPLAYS = 50
_LISTED_FAILURES = 5


@dataclass(frozen=True)
class Standing:
    """How a version does on the cases, each by its latest replay."""

    total: int
    passed: int
    #: The name of each, and the page of its replay.
    failures: list[tuple[str, str]]
    #: They passed in some repeats only. They are among the failures.
    unsteady: int
    #: Of those that were tried, how many have a rubric.
    model_judged: int

    @property
    def untried(self) -> int:
        return self.total - self.passed - len(self.failures)

    @property
    def listed_failures(self) -> list[tuple[str, str]]:
        return self.failures[:_LISTED_FAILURES]


def is_of_present_text(replay: Replay, version: PromptVersion) -> bool:
    return from_json(Change, replay.change).prompts.get(version.agent) == version.choice


def read_trials(request: HttpRequest, version: PromptVersion) -> dict[str, Any] | None:
    """Return what `evals/version_trials.html` shows, or None if the user may have none of it."""
    list_url, query = page_url(request, Replay), f"?version={version.pk}"
    replays = visible_to(request.user, version.replays.order_by("-pk"))
    latest = list(replays[:_SEARCHED_REPLAYS]) if list_url else []
    url = admin_url(request, Replay, "add") + query
    shows_standing = list_url and page_url(request, EvalCase)
    trials = {
        "replays": _describe_replays(request, latest[:_LISTED_REPLAYS], version),
        "more_url": latest[_LISTED_REPLAYS:] and list_url + query,
        "try_url": (may_replay_runs(request) or may_replay_cases(request)) and url,
        "cases_url": may_replay_cases(request) and f"{url}&cases=1",
        "standing": shows_standing and _standing(request, version, latest),
    }
    return trials if any(trials.values()) and workflows_of(version.agent) else None


def _describe_replays(
    request: HttpRequest, replays: list[Replay], version: PromptVersion
) -> list[dict[str, Any]]:
    done = ReplayResult.objects.filter(replay__in=replays, status=ReplayResult.Status.DONE)
    has_changed = Q(rank__gt=ReplayResult.Rank.NOTHING)
    counts = done.values("replay").annotate(
        runs=Count("run", distinct=True),
        changed_runs=Count("run", distinct=True, filter=has_changed),
        cases=Count("case", distinct=True),
        failed_cases=Count("case", distinct=True, filter=Q(rank=ReplayResult.Rank.FAILURE)),
        **{name: Count("pk", filter=Q(verdict=name)) for name in ReplayResult.Verdict.values},
    )
    by_replay = {row["replay"]: row for row in counts}
    return [
        {
            "replay": replay,
            "url": page_url(request, Replay, replay.pk),
            "badge": badge(replay.status, replay.get_status_display()),
            "counts": by_replay.get(replay.pk),
            "is_outdated": not is_of_present_text(replay, version),
        }
        for replay in replays
    ]


def _standing(request: HttpRequest, version: PromptVersion, replays: list[Replay]) -> Standing:
    # With another provider it was not this version that was tried.
    fitting = {
        replay.pk: replay
        for replay in replays
        if is_of_present_text(replay, version) and not from_json(Change, replay.change).provider
    }
    cases = _cases_for(request, version)
    scored = ReplayResult.objects.filter(replay__in=fitting, case__in=cases)
    tallies = (
        scored.filter(has_passed__isnull=False)
        .exclude(_was_edited_since())
        .values_list("case", "case__name", "replay")
        .annotate(passes=Count("pk", filter=Q(has_passed=True)), tries=Count("pk"))
        .order_by("replay", "case")
    )
    latest = {
        case: (name, pk, passes, tries)
        for case, name, pk, passes, tries in tallies
        # One that has passed so far may yet fail in a repeat that was not scored.
        if passes < tries or tries == fitting[pk].repeats
    }
    failed = [(name, pk, passes) for name, pk, passes, tries in latest.values() if passes < tries]
    expected = EvalCase.objects.filter(pk__in=latest).values_list("expectations", flat=True)
    return Standing(
        total=cases.count(),
        passed=len(latest) - len(failed),
        failures=[(name, page_url(request, Replay, pk)) for name, pk, _ in failed],
        unsteady=sum(passes > 0 for _, _, passes in failed),
        model_judged=sum(any(each["kind"] == "rubric" for each in row) for row in expected),
    )


def _cases_for(request: HttpRequest, version: PromptVersion) -> QuerySet[EvalCase]:
    cases = EvalCase.objects.filter(workflow__in=workflows_of(version.agent))
    if version.tenant:
        cases = cases.filter(tenant=version.tenant)
    return visible_to(request.user, cases.exclude(expectations=[]))


def _was_edited_since() -> Exists:
    """Match the results whose case has been edited since, by the admin's log."""
    edits = LogEntry.objects.filter(
        content_type=ContentType.objects.get_for_model(EvalCase),
        object_id=Cast(OuterRef("case_id"), TextField()),
        action_flag=CHANGE,
        action_time__gt=OuterRef("replay__created_at"),
        change_message__contains='"expectations"',
    )
    return Exists(edits)
