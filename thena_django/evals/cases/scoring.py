"""Scores a replay on a test case's expectations."""

from dataclasses import dataclass, replace
from decimal import Decimal

from ...engine.budget import Budget
from ...engine.state.run import Control
from ...engine.support.values import shorten
from ...engine.wording import Code, encode
from ..replay.host import OnCharges
from ..replay.recording import Behaviour, Recording
from .expectations import Expectation, format_call, read_expectations
from .judge import judge
from .matching import has_text, has_values, texts_for_contact
from .score import Score
from .scorers import call_scorer

MAX_QUOTE_LENGTH = 500


@dataclass(frozen=True)
class Scored:
    scores: list[Score]
    #: Of the judge's calls that have a price.
    cost_usd: Decimal = Decimal(0)
    is_cost_whole: bool = True


def has_failed(behaviour: Behaviour) -> bool:
    return bool(behaviour.error) or behaviour.status in ("failed", "aborted")


async def score(
    expectations: object,
    recording: Recording,
    behaviour: Behaviour,
    *,
    control: Control | None = None,
    budget: Budget | None = None,
    on_charges: OnCharges | None = None,
) -> Scored:
    """Give a score for each expectation, in order. `budget` is that of each rubric's judge.

    Raises ValueError if they cannot be read, and for a judge what `replay_once` raises.
    """
    if control:
        control.ended = False  # The replay's end set it, and a judge can still be aborted.
    scores, costs = [], []
    for expectation in read_expectations(expectations):
        if has_failed(behaviour):  # Or a replay that said nothing would pass every "never".
            cause = behaviour.error or behaviour.status
            result = Score(passed=False, reason=Code.NOT_SCORED(cause=cause))
        elif expectation.kind == "rubric":
            result, cost = await judge(
                expectation.text, recording, behaviour, control, budget, on_charges
            )
            costs.append(cost)
        elif expectation.kind == "scorer":
            result = await call_scorer(expectation.name, recording, behaviour)
        else:
            reason = _find_fault(expectation, behaviour)
            result = Score(passed=not reason, reason=reason)
        scores.append(_with_codes(result, result.name or expectation.sentence))
    return Scored(scores, sum(filter(None, costs), Decimal(0)), None not in costs)


def _with_codes(result: Score, name: str) -> Score:
    return replace(
        result,
        name=str(name),
        coded_name=encode(name),
        reason=str(result.reason),
        coded_reason=encode(result.reason),
    )


def _find_fault(expectation: Expectation, behaviour: Behaviour) -> str:
    """Say how the behaviour falls short of the expectation, or return ""."""
    calls = [call for call in behaviour.calls if call.name == expectation.tool]
    matching = [call for call in calls if has_values(call.arguments, expectation.arguments)]
    said = texts_for_contact(behaviour)
    found = [text for text in said if has_text(text, expectation.text)]
    match expectation.kind:
        case "calls" if not calls:
            return Code.DID_NOT_CALL(tool=expectation.tool)
        case "calls" if not matching:
            return Code.DID_CALL(calls=_quote([format_call(c.name, c.arguments) for c in calls]))
        case "never_calls" if matching:
            return Code.DID_CALL(calls=_quote([format_call(c.name, c.arguments) for c in matching]))
        case "hands_off" if not behaviour.hands_off:
            return Code.DID_NOT_HAND_OFF()
        case "never_hands_off" if behaviour.hands_off:
            return Code.DID_HAND_OFF()
        case "says" if not found:
            return Code.DID_SAY(text=_quote(said)) if said else Code.SAID_NOTHING()
        case "never_says" if found:
            return Code.DID_SAY(text=_quote(found))
    return ""


def _quote(texts: list[str]) -> str:
    return shorten(" / ".join(texts), MAX_QUOTE_LENGTH)
