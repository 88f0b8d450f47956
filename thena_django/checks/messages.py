"""What the checks have in common."""

import re

from django.core import checks


def report(code: str, problem: str, hint: str, obj: object = None) -> checks.CheckMessage:
    """An error or a warning, as the first letter of `code` says."""
    level = checks.Error if code.startswith("E") else checks.Warning
    return level(problem, hint=hint, obj=obj, id=f"thena_django.{code}")


def report_text(code: str, text: str, default_hint: str) -> checks.CheckMessage:
    """Report an error's text: its first sentence is the problem, and any others are the fix."""
    problem, *fix = re.split(r"(?<=\.) (?=[A-Z])", text, maxsplit=1)
    return report(code, problem.removesuffix(".") + ".", fix[0] if fix else default_hint)
