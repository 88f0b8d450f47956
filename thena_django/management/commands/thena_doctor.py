import asyncio
from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError

from ...conf import get_settings
from ...engine.errors import ThenaError
from ...execution.host import get_host
from ...providers.doctor import ProviderTrial
from ...providers.lookup import build_provider
from ..terminal import one_line


class Command(BaseCommand):
    help = (
        "Make one real round trip with a tool call through a provider, and say what works and "
        "which option would mend what does not. It spends a few hundred tokens."
    )
    requires_system_checks = []  # It is for a site whose providers may not pass them.

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "alias", nargs="?", default="default", help="of THENA['PROVIDERS'] (default: default)"
        )

    def handle(self, *args: Any, alias: str, **options: Any) -> None:
        try:
            provider = build_provider(alias)
            self.stdout.write(f"{alias}: {type(provider).__name__}, model {provider.model!r}")
            is_working = asyncio.run(self._report(ProviderTrial(provider, get_host().prices)))
        except (ThenaError, ImproperlyConfigured) as error:
            raise CommandError(error) from None
        if fallback := get_settings().PROVIDERS[alias].FALLBACK:
            self.stdout.write(f"Its fallback was not tried. Run: thena_doctor {fallback}")
        if not is_working:
            raise CommandError(f"Agents with tools will not work through {alias!r}.")

    async def _report(self, trial: ProviderTrial) -> bool:
        styles = {
            "ok": self.style.SUCCESS,
            "warning": self.style.WARNING,
            "failed": self.style.ERROR,
        }
        is_working = True
        async for finding in trial.findings():
            verdict = styles[finding.verdict](finding.verdict.ljust(8))
            self.stdout.write(f"  {verdict}{finding.topic:<13}{one_line(finding.text, 1_000)}")
            is_working &= finding.verdict != "failed"
        return is_working
