"""Keeps from a contact the text that a run's steps hold, and that a takeover withheld."""

from ...engine.events import ExecutionEvent
from ...models import Message, Run, Step
from ...runtime.bridge import call_on
from ...runtime.pools import follower_pool


class WithheldText:
    """Judges one run's events for one follower, with one reading for each answer."""

    def __init__(self) -> None:
        self._by_step: dict[int, bool] = {}

    async def is_in(self, event: ExecutionEvent) -> bool:
        if event.type != "text.delta" or not (step := event.step):  # 0 is tools' confirmations.
            return False
        if step not in self._by_step:
            self._by_step[step] = await call_on(follower_pool, _is_withheld, event.run_id, step)
        return self._by_step[step]


def _is_withheld(run_id: str, step: int) -> bool:
    runs = Run.objects.select_related("conversation__continued_in").defer("data", "position")
    if (run := runs.filter(pk=run_id).first()) is None:
        return True
    if run.conversation is None:
        return False
    # Until it ends or waits, nothing marks the messages that will be withheld.
    is_silenced = run.conversation.silences(run.exchange)
    steps = Step.objects.filter(run=run, number=step)
    if not (sequence := steps.values_list("message_sequence", flat=True).first()):
        return is_silenced or (run.is_finished and run.may_go_on_in_takeover)
    shown = Message.objects.for_contact().filter(run=run, sequence=sequence)
    if is_silenced and not run.is_finished:
        going_on = run.conversation.continued_in or run.conversation
        shown = shown.filter(created_at__lt=going_on.held_at)
    return not shown.exists()
