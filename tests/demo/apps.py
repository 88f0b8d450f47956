from project.clinic.apps import ClinicConfig
from thena_django.engine.definition.registry import registry


class UnregisteredClinic(ClinicConfig):
    """The demo's tables without its workflows, whose names other tests use for their own."""

    def ready(self):
        from thena_django.memory.rows.declaration import registered

        super().ready()
        self.workflows = {name: registry.pop(name) for name in ("clinic", "leaflet", "reminder")}
        self.searchable = list(registered)
        registered.clear()
