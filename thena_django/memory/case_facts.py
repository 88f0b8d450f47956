"""Takes facts out of the test cases that copied them, as they are forgotten or edited."""

from django.db.models import Q

from ..models import Conversation, EvalCase
from ..models.memory_entry import MemoryEntryQuerySet
from .facts import as_note


def drop_from_cases(entries: MemoryEntryQuerySet) -> None:
    """Call it in the transaction that deletes or edits them, before that."""
    facts = entries.filter(conversation__isnull=False)
    for pk, tenant in set(facts.values_list("conversation", "conversation__tenant")):
        joined = Conversation.objects.filter(Q(pk=pk) | Q(continued_in=pk))
        cases = EvalCase.objects.filter(tenant=tenant, session_id__in=joined.values("session_id"))
        for case in cases.order_by("pk").select_for_update(no_key=True).only("recording"):
            _drop(case, list(facts.filter(conversation=pk).values_list("key", "text")))


def _drop(case: EvalCase, facts: list[tuple[str, str]]) -> None:
    notes = {as_note(key, text) for key, text in facts}
    # By key too, as the case may have what the fact said before.
    endings = tuple(as_note(key, "").removeprefix(as_note("", "")) for key, _ in facts if key)
    had = case.recording.get("facts", [])
    if (kept := [each for each in had if not (each in notes or each.endswith(endings))]) != had:
        inexact = sorted({*case.recording.get("approximations", ()), "facts"})
        case.recording |= {"facts": kept, "approximations": inexact}
        case.save(update_fields=["recording"])
