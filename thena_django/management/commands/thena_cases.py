from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from ...engine.support.values import clean_identifier
from ...evals.cases.files import write_cases
from ...evals.cases.store import store_cases
from ...models import EvalCase
from ..files import read_case_file, reconfigure_stdout, refusal, refusing_file_errors


class Command(BaseCommand):
    help = "Import test cases or conversations from JSON Lines, or export the stored cases."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["import", "export"])
        parser.add_argument("file", help="- is the standard input or output")
        for name in ("workflow", "tenant"):
            parser.add_argument(
                f"--{name}",
                type=clean_identifier,
                help=f"import: for lines that name none; export: only this {name}'s",
            )
        parser.add_argument(
            "--replace",
            action="store_true",
            help="import: where a stored case differs from the file's, take the file's",
        )

    def handle(self, *args: Any, action: str, file: str, **options: Any) -> None:
        chosen = {key: options[key] for key in ("workflow", "tenant") if options[key] is not None}
        if action == "import":
            self._import(file, chosen, options["replace"])
        else:
            self._export(file, chosen)

    def _import(self, path: str, chosen: dict[str, str], replace: bool) -> None:
        cases = read_case_file(path, chosen.get("workflow", ""), chosen.get("tenant", ""))
        done = store_cases(cases, replace=replace)
        report = f"Cases imported: {done.added:,}."
        if done.same:
            report += f" Stored already: {done.same:,}."
        if done.edited and replace:
            report += f" Replaced: {done.edited:,}."
        elif done.edited:
            report += f"\nLeft as they are stored, though the file differs: {done.edited:,}."
            report += " Give --replace to take the file's."
        self.stdout.write(report)

    def _export(self, path: str, chosen: dict[str, str]) -> None:
        cases = EvalCase.objects.filter(**chosen).order_by("pk")
        if not (count := cases.count()):  # Or a misspelt name would empty the file.
            raise refusal("There are no such test cases, so nothing was written.")
        lines = write_cases(cases.select_related("user").iterator(chunk_size=100))
        if path == "-":
            reconfigure_stdout(encoding="utf-8")
            for line in lines:
                self.stdout.write(line)
            return
        with refusing_file_errors(path), Path(path).open("w", encoding="utf-8", newline="") as file:
            file.writelines(lines)
        self.stdout.write(f"Cases exported: {count:,}.")
