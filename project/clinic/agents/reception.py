from django.utils import timezone

from thena_django import (
    Agent,
    Budget,
    Context,
    current_session,
    register,
    transfer_to_human,
    withdraw_request,
)
from thena_django.memory import forget_fact, remember_fact, search_tool

from ..models import Doctor
from ..whatsapp import shows_choices
from .tools import (
    book_slot,
    cancel_appointment,
    confirm_appointment,
    list_free_slots,
    list_my_appointments,
)


# Not allow_users: a user who starts a run over the API has no phone, and so is no patient.
@register("clinic")
class Receptionist(Agent):
    """Books and cancels for the patient who is writing, and answers questions about the clinic."""

    prompt_template = "clinic/prompts/receptionist.txt"
    tools = [
        list_free_slots,
        book_slot,
        list_my_appointments,
        cancel_appointment,
        withdraw_request,
        confirm_appointment,
        search_tool("clinic", cite=True),
        remember_fact,
        forget_fact,
        transfer_to_human,
    ]
    budget = Budget(max_tool_calls=12, max_tokens=100_000)
    max_history = 40

    def get_prompt_context(self, ctx: Context) -> dict[str, object]:
        return {
            "today": timezone.localdate(),
            "doctors": Doctor.objects.all(),
            "shows_choices": shows_choices(current_session()),
        }
