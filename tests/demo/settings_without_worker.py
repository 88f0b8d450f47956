"""The demo's settings, for a test that executes the runs itself."""

from project.settings import *  # noqa: F403
from project.settings import THENA

THENA["EMBEDDED_WORKER"] = False
