"""axe-core, the accessibility checker. It comes from npm, once, into the temporary folder."""

import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from .needs import need, need_program

VERSION = "4.14.1"


@cache
def _source():
    kept = Path(tempfile.gettempdir()) / f"thena-axe-core-{VERSION}.tgz"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            command = [need_program("npm"), "pack", "--silent", f"axe-core@{VERSION}"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
            need(done.returncode == 0, f"axe-core from npm: {done.stderr}")
            (Path(folder) / done.stdout.strip()).replace(kept)
    with tarfile.open(kept) as archive:
        return archive.extractfile("package/axe.min.js").read().decode()


def findings(page, selector):
    """Return what axe finds wrong in that element, of any impact."""
    if not page.evaluate("Boolean(window.axe)"):
        page.evaluate(_source() + ";null")
    found = page.evaluate("selector => axe.run(selector, {preload: false})", selector)
    assert found["passes"]
    return [
        (each["impact"], each["id"], node["target"], node["failureSummary"])
        for each in found["violations"]
        for node in each["nodes"]
    ]
