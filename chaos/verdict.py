"""Judges a chaos run from the outside: by the tools' own table and the model server's log."""

from collections import Counter, defaultdict
from itertools import pairwise

from tests.support.model_server import ModelServer, Request
from thena_django.models import Message, Run

from .model import messages_in
from .models import Effect
from .workload import Workload


def find_harm(workload: Workload, model: ModelServer, log: str) -> dict[str, list[str]]:
    effects = list(Effect.objects.order_by("began_at"))
    times_run = Counter(str(effect) for effect in effects if effect.tool != "look")
    unanswered = _unanswered(dict(workload.accepted))
    disordered = (request for request in model.requests if _is_disordered(request, unanswered))
    return {
        "innocent runs failed, lost or stuck": [f"{m}: {run}" for m, run in unanswered.items()],
        "non-idempotent tool calls run twice": [call for call, n in times_run.items() if n > 1],
        "conversations out of order, or with two runs at once": list(
            (_disordered_by_effects(effects) | dict(map(_describe, disordered))).values()
        ),
        "tool calls made under another's session": [
            str(effect) for effect in effects if effect.session_id != _session(effect.message)
        ],
        "invalid requests to the model": [str(why) for _, why in model.invalid_requests],
        "poison runs that did not fail with their tool's name": [
            f"{run.status} {run.error}"
            for run in Run.objects.filter(pk__in=workload.poison)
            if run.status != "failed" or "the tool convert" not in run.error
        ],
        "blocked loops with no name in the log": ["block"] * _is_unnamed(log),
    }


def _is_unnamed(log: str) -> bool:
    """A kill may cut the tool before the loop counts as blocked, so only whole calls count."""
    has_blocked = Message.objects.filter(role="tool", name="block", is_error=False).exists()
    return has_blocked and "blocked by block()" not in log


def describe_recovery() -> dict[str, int]:
    return {
        "runs that were resumed": Run.objects.filter(epoch__gt=1, left_exchange=0).count(),
        'tool calls answered "outcome unknown"': Message.objects.filter(
            role="tool", content__contains="outcome of this call is unknown"
        ).count(),
    }


def _unanswered(accepted: dict[str, str]) -> dict[str, object]:
    rows = Run.objects.values_list("pk", "status", "reply", "error")
    runs = {str(pk): tuple(rest) for pk, *rest in rows}
    return {
        message: runs.get(run_id)
        for message, run_id in accepted.items()
        if runs.get(run_id) != ("completed", f"Answer to {message}", "")
    }


def _disordered_by_effects(effects: list[Effect]) -> dict[str, str]:
    by_session = defaultdict(list)
    for effect in effects:
        by_session[effect.session_id].append(effect)
    return {
        session: f"{later} began {later.began_at - first.began_at:.3f} s after {first}"
        for session, seen in by_session.items()
        for first, later in pairwise(seen)
        if _number(later.message) < _number(first.message)
    }


def _describe(request: Request) -> tuple[str, str]:
    asked, answers = messages_in(request, "user"), messages_in(request, "assistant")
    return _session(asked[-1]), f"the model was shown {asked}, with answers to {answers}"


def _is_disordered(request: Request, unanswered: dict[str, object]) -> bool:
    """A receptionist must see every earlier message, each answered once, and no later one."""
    if "book" not in request.tool_names:
        return False
    asked = messages_in(request, "user")
    expected = [f"{_session(asked[-1])}/m{n}" for n in range(_number(asked[-1]) + 1)]
    # A run with no answer is counted as lost; it does not put the others out of order.
    answers = [each for each in messages_in(request, "assistant") if each not in unanswered]
    return asked != expected or answers != [m for m in expected[:-1] if m not in unanswered]


def _session(message: str) -> str:
    return message.split("/")[0]


def _number(message: str) -> int:
    return int(message.split("/m")[1])
