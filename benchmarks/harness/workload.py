"""The run that every contender makes: one message, three tool calls and four model calls."""

MODEL = "benchmark"
API_KEY = "unused"
QUESTION = "Check three of the clinic's days and tell me what is free."
ANSWER = (
    "I have had a look at all three days for you. There is a free slot on Monday at nine, "
    "one on Tuesday at two and one on Friday at ten. Let me know which of them suits you, "
    "and I will book it for you."
)
TOOL_CALLS = 3
MODEL_CALLS = TOOL_CALLS + 1
MESSAGES = 1 + MODEL_CALLS + TOOL_CALLS


class Incomplete(Exception):
    """A contender did not do the whole workload, so its figure would mean nothing."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Incomplete(f"{what}: expected {wanted!r}, found {found!r}.")


def free_slots(day: str) -> str:
    return f"one free on {day}"


async def lookup(day: str) -> str:
    """Find a day's free slots."""
    return free_slots(day)
