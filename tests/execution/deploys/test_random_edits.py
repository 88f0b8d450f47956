"""Random workflows, edited at random pauses: no finished step runs again, and none is skipped."""

import copy
import os
from collections import Counter
from functools import reduce
from operator import and_, or_
from random import Random

import pytest

from tests.execution.helpers import row, workflow
from thena_django import send_event, start
from thena_django.execution.resumable import find_unresumable
from thena_django.models import Run

from .editable_trees import PAUSES, Editor, Node, build, due
from .helpers import go_on, work

SEEDS = int(os.environ.get("THENA_EDIT_SEEDS", "24"))


def end_waits(handle):
    events = row(handle).waits.filter(outcome=None, event_name__startswith="event")
    if names := list(events.values_list("event_name", flat=True)):
        send_event(names[0], run_id=handle.run_id)
    else:
        handle.wake()


def play(seed):
    """Take one run to its end, and return how its deploys went."""
    random, log, deploys = Random(seed), [], Counter()
    editor = Editor(random)
    tree = editor.sequence(depth=2)
    tree.insert(random.randint(0, len(tree)), Node(random.choice(PAUSES), "pause"))
    versions = [tree]
    workflow(*build(tree, log))
    handle = start("desk", "Oi")
    work()
    while (run := row(handle)).status == "waiting":
        edited, is_safe = copy.deepcopy(versions[-1]), random.random() < 0.3
        for _ in range(random.randint(1, 2) if deploys.total() < 6 else 0):
            editor.extend(edited, log) if is_safe else editor.disturb(edited)
        workflow(*build(edited, log))
        warnings, so_far = list(find_unresumable(Run.objects.filter(pk=run.pk))), list(log)
        end_waits(handle)
        run = go_on(handle)
        deploys[run.status == "failed"] += 1
        if run.status != "failed":
            assert not warnings
            versions.append(edited)
            continue
        assert not is_safe and log == so_far, run.error
        assert [f"CannotResume: {each.reason}" for each in warnings] == [run.error]
        workflow(*build(versions[-1], log))
        assert handle.retry()
        work()

    assert (run.status, run.error) == ("completed", "")
    ran, counts = Counter(log), [due(version) for version in versions]
    assert ran <= reduce(or_, counts), "A finished step ran again."
    assert ran >= reduce(and_, counts), "A step that every version has was skipped."
    # A tool's call that has ended does not wait for the steps that the tool gains later.
    assert set(ran) >= set(due(versions[-1], in_tools=False)), "A new step was skipped."
    return deploys


@pytest.mark.django_db
def test_no_finished_step_runs_again_and_no_step_due_is_skipped():
    deploys = Counter()
    for seed in range(SEEDS):
        try:
            deploys += play(seed)
        except AssertionError as error:
            error.add_note(f"The seed is {seed}.")
            raise
    assert min(deploys[True], deploys[False]) >= SEEDS / 2
