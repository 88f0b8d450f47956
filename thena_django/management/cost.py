"""A cost in words, for a terminal."""

from decimal import Decimal


def describe_cost(cost_usd: Decimal, unpriced_calls: int, estimated_calls: int) -> str:
    """Not rounded, so that no price reads as zero."""
    estimated = f", {_calls(estimated_calls)} estimated" if estimated_calls else ""
    if unpriced_calls and not cost_usd:
        return f"unknown for {_calls(unpriced_calls)}"
    left_out = f", leaving out {_calls(unpriced_calls)} of unknown cost" if unpriced_calls else ""
    about = "about " if estimated_calls and cost_usd else ""
    dollars, _, fraction = f"{cost_usd.normalize():f}".partition(".")
    return f"{about}${dollars}.{fraction:0<2}{estimated}{left_out}"


def _calls(number: int) -> str:
    return "1 call" if number == 1 else f"{number:,} calls"
