"""The peers' own virtual environment, made on first use."""

import subprocess
import sys
import venv
from functools import cache

from .child import ROOT

FOLDER = ROOT / ".venv-bench"
REQUIREMENTS = ROOT / "benchmarks" / "requirements.txt"


@cache
def peers_python() -> str:
    python, installed = FOLDER / "bin" / "python", FOLDER / "installed.txt"
    wanted = f"# Python {sys.version}\n{REQUIREMENTS.read_text()}"
    if not installed.exists() or installed.read_text() != wanted:
        print(f"Installing the peers into {FOLDER.name}...", flush=True)
        venv.create(FOLDER, clear=True, symlinks=True, with_pip=True)
        (FOLDER / ".gitignore").write_text("*\n")
        options = ["--quiet", "--disable-pip-version-check", "--requirement", str(REQUIREMENTS)]
        if subprocess.run([python, "-m", "pip", "install", *options]).returncode:
            raise SystemExit("The peers could not be installed. `--only thena` needs none.")
        installed.write_text(wanted)
    return str(python)
