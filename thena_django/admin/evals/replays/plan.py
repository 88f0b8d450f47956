"""Turns the form's choices into the runs or test cases to replay, and says what it left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from ....evals.replay.errors import CannotReplay
from ....evals.replay.recording import Change
from ....evals.replay.refusals import check_replayable
from ....models import EvalCase, PromptVersion, Rating, Run
from ....models.access import visible_to
from ....prompts.agents import workflows_of
from ...generic.actions import MAX_ROWS
from ...generic.display import count, translated


@dataclass
class Plan:
    user: Any
    #: A `ReplayForm`'s cleaned values.
    values: dict[str, Any]

    @property
    def version(self) -> PromptVersion | None:
        version: PromptVersion | None = self.values["version"]
        return version

    @property
    def model(self) -> type[Run] | type[EvalCase]:
        return EvalCase if self.values["source"].endswith("cases") else Run

    @property
    def change(self) -> Change:
        return Change(
            prompts={self.version.agent: self.version.choice} if self.version else {},
            provider=self.values["provider"],
            runs_read_only_tools=self.values["runs_read_only_tools"],
        )

    @property
    def label(self) -> str:
        parts = filter(None, [self.version, self.values["provider"]])
        return " · ".join(map(str, parts))

    @property
    def ids(self) -> list[Any]:
        """Those to replay, the latest first."""
        return self._search[0][:MAX_ROWS]

    def options(self, ids: list[Any]) -> dict[str, Any]:
        """Return the arguments of `estimate`, for those of the ids that may still be replayed."""
        key = "runs" if self.model is Run else "cases"
        rows = self._fitting().filter(pk__in=ids).order_by("-pk")
        return {key: rows, "change": self.change, "repeats": self.values["repeats"]}

    def notes(self) -> Iterator[str]:
        """Say what is left out, and why."""
        found, refusals = self._search
        yield from refusals.values()
        if found[MAX_ROWS:] or (self._is_selection and self.values["is_cut"]):
            yield _("There are more. These are the latest %s.") % count(MAX_ROWS)
        if self._is_selection:
            unfit = len(self.values[self.values["source"]]) - len(self.ids)
            if unfit > 0:
                yield _(
                    "Left out of the selection: %s. Only finished runs are replayed, and a "
                    "version only on its own agent's workflows and its own tenant."
                ) % count(unfit)
        if self.version and not self.version.tenant:
            own = PromptVersion.objects.filter(agent=self.version.agent, is_live=True)
            tenants = self.model.objects.filter(pk__in=self.ids).exclude(tenant="").values("tenant")
            if names := sorted(own.filter(tenant__in=tenants).values_list("tenant", flat=True)):
                yield _(
                    "These tenants have a version of their own, so publishing this one would not "
                    "reach them: %s."
                ) % ", ".join(names)

    @property
    def _is_selection(self) -> bool:
        return bool(self.values["source"].startswith("selected_"))

    @cached_property
    def _search(self) -> tuple[list[Any], dict[str, str]]:
        """The ids, and the cause for each workflow that was passed over on the way to them."""
        limit = self.values["last"] if self.values["source"] == "last" else MAX_ROWS + 1
        order = ("-finished_at", "-pk") if self.model is Run else ("-pk",)
        rows = self._narrowed(self._fitting()).order_by(*order).values_list("pk", "workflow")
        refusals: dict[str, str] = {}
        while True:
            found = dict(rows.exclude(workflow__in=refusals)[:limit])
            if not (refused := dict(self._refusals(set(found.values())))):
                return list(found), refusals
            refusals |= refused

    def _refusals(self, workflows: set[str]) -> Iterator[tuple[str, str]]:
        for workflow in sorted(workflows):
            try:
                check_replayable(workflow, self.change)
            except CannotReplay as error:
                yield workflow, translated(error)

    def _fitting(self) -> QuerySet[Any]:
        """Return all that the user may replay with this change."""
        rows: QuerySet[Any] = self.model.objects.all()
        if self.model is Run:
            rows = rows.filter(finished_at__isnull=False, started_at__isnull=False)
        if self.version:
            rows = rows.filter(workflow__in=workflows_of(self.version.agent))
        if self.version and self.version.tenant:
            rows = rows.filter(tenant=self.version.tenant)
        if self.values["workflow"]:
            rows = rows.filter(workflow=self.values["workflow"])
        return visible_to(self.user, rows)

    def _narrowed(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        match source := self.values["source"]:
            case "selected_runs" | "selected_cases":
                return rows.filter(pk__in=self.values[source])
            case "cases":
                return rows
            case "days":
                rows = rows.filter(finished_at__gte=timezone.now() - timedelta(self.values["days"]))
            case "down":
                rows = rows.filter(rating__value=Rating.Value.DOWN)
        return rows.filter(is_playground=False)
