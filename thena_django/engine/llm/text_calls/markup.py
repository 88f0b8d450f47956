"""The markup in which open models write tool calls, for servers that leave it in the text."""

import re
from dataclasses import dataclass

from ...support.scanner import Markers

#: The keys under which a call written as JSON has its name and its arguments.
NAME_KEYS = ("name", "tool_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
CALL_KEYS = {"id", "tool_call_id", "type", *NAME_KEYS, *ARGUMENT_KEYS}

#: MiniMax M3 puts this before each of its tags.
MINIMAX_PREFIX = "]<]minimax[>["


def _deepseek(markup: str) -> str:
    """DeepSeek's tokens have full-width bars, and low blocks for spaces."""
    return markup.replace("!", "\uff5c").replace("~", "\u2581")


#: What starts a call, or a section of calls.
OPENERS = Markers(
    *("<tool_call>", "<tool_calls>", "<function_call>", "<function_calls>", "<TOOLCALL>"),
    *("<function=", "<function name=", "<invoke name="),
    *("<seed:tool_call>", "<minimax:tool_call>", MINIMAX_PREFIX),
    *("<|python_tag|>", "<|python_start|>"),  # Llama
    "[TOOL_CALLS]",  # Mistral
    *map(_deepseek, ("<!tool~calls~begin!>", "<!tool_calls_begin!>", "<!tool calls begin!>")),
    *map(_deepseek, ("<!tool~calls!>", "<!tool~call~begin!>", "<!DSML!", "<!!DSML!!")),
    *("<|tool_calls_section_begin|>", "<|tool_call_begin|>"),  # Kimi K2
    *("<|open|>tools<|sep|>", "<|open|>call "),  # Kimi K3
    *("<|start|>assistant", "<|channel|>"),  # gpt-oss
    *("<|tool_call>", "<start_function_call>"),  # Gemma
    *("<|tool_call|>", "<|tool_call_start|>", "<|START_ACTION|>", "<|tools_prefix|>"),
)

_NAME = r"(?P<name>[\w.-]{1,255}+)"
_DSML = _deepseek("(?:!{1,2}DSML!{1,2} ?)?")

#: Each matches from an opener up to the arguments, in a form that names the tool first.
HEADS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"<function=[\"']?{_NAME}[\"']?>?",
        rf"<{_DSML}(?:invoke|function) name=[\"']?{_NAME}[\"']?\s*+>",
        rf"(?:<\|tool_call>|<start_function_call>)\s*+call:{_NAME}",
        rf"<tool_call>\s*+{_NAME}(?=\s*+(?:<arg_key>|</tool_call>|\{{|\Z))",  # GLM
        rf"\[TOOL_CALLS\]\s*+{_NAME}(?:\[CALL_ID\]\w*+)?(?:\[ARGS\])?",
        _deepseek(rf"<!tool~call~begin!>function<!tool~sep!>{_NAME}\s*+```(?:json)?"),
        _deepseek(rf"<!tool~call~begin!>{_NAME}<!tool~sep!>"),
        rf"<\|tool_call_begin\|>\s*+{_NAME}(?::\d++)?\s*+<\|tool_call_argument_begin\|>",
        rf'<\|open\|>call tool="{_NAME}"[^<]{{0,80}}<\|sep\|>'
        r"(?:\s*+<\|open\|>json[^<]*+<\|sep\|>)?",
        rf"<\|(?:start|channel)\|>[^{{=]{{0,80}}?to={_NAME}[^{{]{{0,80}}",
    )
)


@dataclass(frozen=True)
class ParameterTags:
    """Tags around one argument. `closing` may hold `{key}`."""

    opening: re.Pattern[str]
    closing: str


PARAMETERS = tuple(
    ParameterTags(re.compile(rf"\s*+{opening}"), closing)
    for opening, closing in (
        (r"<parameter=[\"']?(?P<key>[^<>\"']++)[\"']?>", "</parameter>"),
        (
            rf"<{_DSML}parameter name=[\"']?(?P<key>[^<>\"']++)[^<>]*+>",
            rf"</{_DSML}parameter>",
        ),
        (r"<arg_key>(?P<key>[^<]++)</arg_key>\s*+<arg_value>", "</arg_value>"),
        (
            r'<\|open\|>argument key="(?P<key>[^"]++)"[^<]*+<\|sep\|>',
            r"<\|close\|>argument<\|sep\|>",
        ),
        (r"<(?P<key>\w++)>", "</{key}>"),  # MiniMax M3
    )
)

#: What ends a call whose arguments are in tags.
CALL_END = re.compile(rf"\s*+(?:</{_DSML}(?:function|invoke|tool_call)>|<\|close\|>call<\|sep\|>)")
#: What stands before the calls of a section.
SECTION_START = re.compile(r"(?:<\|open\|>tools<\|sep\|>|\[TOOL_CALLS\]|<[^<>]{1,60}>)\s*+")
_CLOSER = _deepseek(
    r"</[^<>]{1,60}>|<[^<>=]{0,30}[_~]end[|!]>|<\|close\|>\w++<\|sep\|>"
    r"|<\|call\|>|<tool_call\|>|<end_function_call>"
)
#: The tags that close a call and its section, with the end of a fence around its arguments.
CLOSERS = re.compile(rf"(?:\s*+(?:```\s*+)?(?:{_CLOSER}))*+")
