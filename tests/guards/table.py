"""Reads the guards from `table.toml`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATABASES = ("sqlite", "postgresql")


@dataclass(frozen=True, kw_only=True)
class Guard:
    name: str
    file: str
    text: str
    replacement: str
    test: str
    database: str

    def taken_out_of(self, source: str) -> str:
        if (count := source.count(self.text)) != 1:
            raise LookupError(f"Its text occurs {count} times in {self.file}.")
        mutant = source.replace(self.text, self.replacement)
        compile(mutant, self.file, "exec")  # A syntax error would fail any test.
        return mutant


def read_guards() -> list[Guard]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return [
        Guard(name=f"{guarantee}.{name}", **entry)
        for guarantee, entries in table.items()
        for name, entry in entries.items()
    ]
