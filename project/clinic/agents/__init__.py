"""Discovered by thena_django, as `agents` is in every installed app."""

from .doctors import Doctors
from .leaflet import Leaflet
from .reception import Receptionist
from .reminder import Reminder

__all__ = ["Doctors", "Leaflet", "Receptionist", "Reminder"]
