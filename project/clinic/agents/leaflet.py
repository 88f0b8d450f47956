"""A patient leaflet: planned, then written and reviewed until both reviewers agree."""

from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import gettext as _

from thena_django import Agent, Budget, Context, Workflow, loop, parallel, register, step


@dataclass
class Plan:
    title: str
    headings: list[str]


@dataclass
class Review:
    #: What the writer must change. None at all means that the draft is approved.
    changes: list[str]


@dataclass
class Progress:
    drafts: int = 0
    changes: list[str] = field(default_factory=list)


class Planner(Agent):
    prompt = "You plan a short patient leaflet on the user's topic: a title and three headings."
    output_type = Plan


class Writer(Agent):
    prompt = (
        "You write a patient leaflet from the plan, in the user's language, in plain text and "
        "under 150 words. If there are tasks, write the whole leaflet again with those changes."
    )
    internal = True


class SafetyReviewer(Agent):
    prompt = (
        "You review the latest draft for safety. It must give no dose or diagnosis, and must say "
        "when to seek urgent care. List the changes that it needs, or none."
    )
    output_type = Review


class ClarityReviewer(Agent):
    prompt = (
        "You review the latest draft for clarity. It must have short sentences and no jargon. "
        "List the changes that it needs, or none."
    )
    output_type = Review


class Publisher(Agent):
    prompt = "You publish the leaflet: answer with the writer's latest draft, word for word."


@step(idempotent=True)
def collect_reviews(ctx: Context[Any, Progress]) -> None:
    progress = ctx.workflow_state
    progress.drafts += 1
    progress.changes = [change for review in ctx.output for change in review.changes]
    ctx.state.set("tasks", progress.changes)
    ctx.meta(draft=progress.drafts, changes=len(progress.changes))


@step(idempotent=True)
def withhold(ctx: Context[Any, Progress]) -> None:
    """Medical text that a reviewer objects to reaches nobody."""
    drafts = ctx.workflow_state.drafts
    ctx.abort(_("The reviewers approved none of %(count)d drafts.") % {"count": drafts})


@register("leaflet", allow_users=True)
class Leaflet(Workflow):
    """Writes a patient leaflet on a topic."""

    workflow_state_class = Progress
    budget = Budget(max_chat_calls=14, max_tokens=50_000, max_duration=600, mode="raise")
    steps = [
        Planner,
        loop(
            Writer,
            parallel(SafetyReviewer, ClarityReviewer),
            collect_reviews,
            until=lambda ctx: not ctx.workflow_state.changes,
            max_iterations=3,
            on_exhausted=withhold,
        ),
        Publisher,
    ]
