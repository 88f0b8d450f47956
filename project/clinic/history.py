"""A made-up week of conversations and a few test cases, to try an edited prompt on."""

from datetime import timedelta
from typing import Any

from django.db.models import DateTimeField, F, QuerySet

from thena_django import rate, run
from thena_django.evals import keep_case
from thena_django.models import Conversation, Message, Rating, Run, Step
from thena_django.testing import use_provider

from .phones import MADE_UP_PREFIX
from .stand_in import StandInModel

#: Oldest first, a day apart.
CONVERSATIONS = {
    "Gabriela Reis": ["What are your prices?", "Do you take insurance?", "Thanks"],
    "Henrique Melo": ["Any times with the cardiologist?", "The fifth one"],
    "Isabel Franco": ["Preciso de jejum?", "Tem horário com a dermatologista à tarde?"],
    "João Batista": ["I was charged twice and I want a refund", "Where is the clinic?"],
    "Karina Lopes": ["Do you treat eczema?", "Any times in the morning?"],
    "Lucas Moraes": ["Do I have an appointment?"],
}
THUMBS_DOWN = {"I was charged twice and I want a refund": "It ignored my question."}
#: The name of each, by its message.
CASES = {
    "What are your prices?": "Looks up prices",
    "The fifth one": "Books the slot that was chosen",
    "Preciso de jejum?": "Looks up preparation, in Portuguese",
}


def add_history() -> int:
    """Return how many runs were added. The stand-in answers, even if a real model is set."""
    added = 0
    with use_provider(StandInModel()):
        for number, (name, messages) in enumerate(CONVERSATIONS.items(), 1):
            session, phone = f"sample-{number}", f"{MADE_UP_PREFIX}{number:011}"
            for message in messages:
                run_id = run(
                    "clinic", message, session_id=session, phone_number=phone, contact_name=name
                ).run_id
                if message in THUMBS_DOWN:
                    rate(run_id, "down", comment=THUMBS_DOWN[message])
                if message in CASES:
                    keep_case(Run.objects.get(pk=run_id), CASES[message])
            added += len(messages)
            _backdate(session, timedelta(len(CONVERSATIONS) + 1 - number))
    return added


def _backdate(session_id: str, age: timedelta) -> None:
    runs = Run.objects.filter(session_id=session_id)
    groups: list[QuerySet[Any]] = [
        runs,
        Conversation.objects.filter(session_id=session_id),
        *(model.objects.filter(run__in=runs) for model in (Message, Step, Rating)),
    ]
    for rows in groups:
        times = [each.name for each in rows.model._meta.fields if isinstance(each, DateTimeField)]
        rows.update(**{name: F(name) - age for name in times})
