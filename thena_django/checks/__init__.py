"""System checks. Ids below 100 are here; memory has 1xx, messaging 2xx and notices 3xx."""

from django.core import checks

from .ceilings import check_ceilings
from .definitions import check_definitions
from .prompts import check_prompts
from .runs import check_runs
from .schedules import check_schedules
from .services import check_channel_layer, check_database
from .settings import check_settings

for check in (
    check_settings,
    check_definitions,
    check_prompts,
    check_schedules,
    check_ceilings,
    check_database,
    check_channel_layer,
):
    checks.register(check, "thena_django")
checks.register(check_runs, "thena_django", checks.Tags.database)
