from importlib import import_module

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _


class ThenaConfig(AppConfig):
    name = "thena_django"
    verbose_name = _("Agents")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        for module in ("checks", "memory.checks", "messaging.checks", "messaging.wiring"):
            import_module(f"{self.name}.{module}")
        autodiscover_modules("agents")
