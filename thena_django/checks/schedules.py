"""Checks that each recurring run could be started."""

from django.core.checks import CheckMessage
from django.core.exceptions import ImproperlyConfigured

from ..conf import get_settings
from ..engine.errors import DefinitionError, InvalidInput
from ..execution.schedules import request_for
from .messages import report


def check_schedules(**kwargs: object) -> list[CheckMessage]:
    try:
        schedules = get_settings().SCHEDULES
    except ImproperlyConfigured:
        return []  # The settings' own check says why.
    found = []
    for name, schedule in schedules.items():
        try:
            request_for(name, schedule)
        except DefinitionError:
            continue  # So does that of the definitions.
        except InvalidInput as error:
            problem = f"THENA['SCHEDULES'][{name!r}] cannot start its run."
            found.append(report("E007", problem, str(error)))
    return found
