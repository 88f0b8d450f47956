"""The clinic's entries of `THENA["CHATS"]`."""

from typing import Any

from django.utils.translation import gettext_lazy as _

IDENTIFY = "project.clinic.visitors.identify"

CHATS: dict[str, dict[str, Any]] = {
    "reception": {
        "WORKFLOW": "clinic",
        "IDENTIFY": IDENTIFY,
        "TITLE": _("Reception"),
        "GREETING": _(
            "Hello! I can find, book or cancel an appointment, in English or Portuguese."
        ),
        "SUGGESTIONS": [
            _("Book the earliest appointment"),
            "Tem cardiologista amanhã?",
            _("What are your prices?"),
        ],
        "ACTIVITIES": {
            "list_free_slots": _("Looking for free times"),
            "book_slot": _("Booking"),
            "cancel_appointment": _("Cancelling"),
        },
    },
    "leaflets": {
        "WORKFLOW": "leaflet",
        "IDENTIFY": IDENTIFY,
        "TITLE": _("Leaflets"),
        "GREETING": _("Name a topic."),
        "SUGGESTIONS": [_("Your first visit to the cardiologist"), "Cuidados com a pele"],
        "ACTIVITIES": {
            "Planner": _("Planning"),
            "Writer": _("Writing a draft"),
            "SafetyReviewer": _("Reviewing"),
            "ClarityReviewer": _("Reviewing"),
        },
        "MAX_FILES": 0,
    },
}
