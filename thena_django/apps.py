from importlib import import_module
from typing import TYPE_CHECKING

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

if TYPE_CHECKING:
    from .execution.worker.worker import Worker
    from .runtime.poller import Poller

#: Importing these adds the system checks, and the receivers of Django's own signals.
_SELF_REGISTERING = (
    *("checks", "memory.checks", "messaging.checks", "notices.checks"),
    *("execution.summaries.store", "messaging.handoff", "notices.poller"),
    *("memory.rows.checks", "evals.replay.write_guard"),
    *("memory.index.checks", "memory.index.postgres.upkeep"),
    *("chat.checks", "chat.signing_in"),
)


class ThenaConfig(AppConfig):
    name = "thena_django"
    verbose_name = _("Agents")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        for module in _SELF_REGISTERING:
            import_module(f"{self.name}.{module}")
        autodiscover_modules("agents")
        # For a searchable model that was declared while the models were loading.
        import_module(f"{self.name}.memory.rows.changes").connect_receivers()

    def background_jobs(self, worker: "Worker") -> list["Poller"]:
        """List what every worker does beside its runs.

        Some of it lies in the layers above workers.
        """
        from .evals.jobs.poller import replay_poller
        from .execution.files.move import file_poller
        from .execution.schedules import schedule_poller
        from .execution.summaries.poller import summary_poller
        from .execution.waits.wake import wait_poller
        from .memory.index.postgres.upkeep import search_index_pollers
        from .memory.rows.poller import row_poller
        from .memory.uploads.poller import upload_poller
        from .messaging.pollers import idle_takeover_poller, inbound_poller
        from .notices.poller import notice_poller
        from .outbox.poller import outbox_poller

        return [
            inbound_poller(),
            outbox_poller(),
            idle_takeover_poller(),
            summary_poller(),
            file_poller(),
            wait_poller(),
            schedule_poller(),
            notice_poller(),
            upload_poller(),
            row_poller(),
            replay_poller(worker),
            *search_index_pollers(),
        ]

    def work_off_replays(self) -> None:
        """Do for `run_queued` what a worker does for replays, which lie in a layer above it."""
        from .evals.jobs.poller import work_off_replays

        work_off_replays()
