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

WITH_CHOICES = (
    "Put what matters most in Markdown bold. The slots that you last listed go with your answer as "
    "a list to tap. A message chosen from it, with the id slot-N, asks you to book slot N."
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
    editable_prompt = True
    # The hook below and the approval's `when` only read, so a replay may call them.
    allow_replay = True

    def get_prompt_context(self, ctx: Context) -> dict[str, object]:
        """Staff's versions of the prompt run no template code, so each value is ready to show."""
        doctors = (f"- {doctor.name} ({doctor.specialty})" for doctor in Doctor.objects.all())
        return {
            "today": f"{timezone.localdate():%A %Y-%m-%d}",
            "doctors": "\n".join(doctors),
            "style": WITH_CHOICES if shows_choices(current_session()) else "Write plain text.",
        }
