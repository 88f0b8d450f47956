import subprocess
import sys
from pathlib import Path

from tests.engine.test_docs import code_in

ROOT = Path(__file__).parents[3]
SAMPLES = ROOT / "tests" / "typing_samples"


def test_mypy_accepts_right_code_and_rejects_misspelt_fields(tmp_path):
    leaflet = tmp_path / "leaflet.py"
    leaflet.write_text(code_in("workflows")[0])
    options = ["--config-file", SAMPLES / "mypy.ini", "--cache-dir", ROOT / ".mypy_cache/samples"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *options, SAMPLES / "sample.py", leaflet],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert checked.stdout.strip() == "Success: no issues found in 2 source files", checked.stderr
