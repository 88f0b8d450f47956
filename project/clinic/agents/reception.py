from django.utils import timezone

from thena_django import Agent, Budget, Context, register

from ..models import Doctor
from .tools import book_slot, cancel_appointment, list_free_slots, list_my_appointments


# Not allow_users: a user who starts a run over the API has no phone, and so is no patient.
@register("clinic")
class Receptionist(Agent):
    """Lists, books and cancels appointments for the patient who is writing."""

    prompt_template = "clinic/prompts/receptionist.txt"
    tools = [list_free_slots, book_slot, list_my_appointments, cancel_appointment]
    budget = Budget(max_tool_calls=12, max_tokens=100_000)
    max_history = 40

    def get_prompt_context(self, ctx: Context) -> dict[str, object]:
        return {"today": timezone.localdate(), "doctors": Doctor.objects.all()}
