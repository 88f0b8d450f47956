from importlib import import_module

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

#: Importing these adds the system checks and the workers' duties.
_SELF_REGISTERING = (
    "checks",
    "memory.checks",
    "messaging.checks",
    "messaging.wiring",
    "execution.summaries.poller",
    "execution.files.poller",
)


class ThenaConfig(AppConfig):
    name = "thena_django"
    verbose_name = _("Agents")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        for module in _SELF_REGISTERING:
            import_module(f"{self.name}.{module}")
        autodiscover_modules("agents")
