"""Our own sentences that staff read, each with a code, so that a page can translate them.

A text column holds the English sentence, and a JSON column beside it, `coded_NAME`, its code and
parameters. Text that has no code is someone else's, and is shown as it is.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, unique
from typing import Any


def gettext_noop(text: str) -> str:
    """Mark a text for `makemessages`, as Django's does. The engine cannot import that one."""
    return text


class Sentence(str):
    """English text that knows its code and parameters. Calling a `Code` makes one."""

    code: "Code"
    params: dict[str, str | int]


@unique
class Code(Enum):
    """The catalogue. Rows store these names and those of the parameters, so neither may change."""

    # Why a run or an approval ended. `Run.end_cause` has the reasons that code compares.
    BUDGET_REACHED = gettext_noop("The budget's %(name)s of %(limit)s was reached.")
    SITE_DAILY_CEILING = gettext_noop("The site's daily spending ceiling was reached.")
    SITE_MONTHLY_CEILING = gettext_noop("The site's monthly spending ceiling was reached.")
    TENANT_DAILY_CEILING = gettext_noop("The tenant's daily spending ceiling was reached.")
    TENANT_MONTHLY_CEILING = gettext_noop("The tenant's monthly spending ceiling was reached.")
    VISITOR_STOPPED = gettext_noop("The visitor pressed Stop.")
    CALLER_CANCELLED = gettext_noop("The caller was cancelled.")
    STOPPED_UNDECIDED = gettext_noop("The run was stopped before it was approved.")
    WROTE_UNDECIDED = gettext_noop("The user sent a new message before anyone decided.")
    WITHDRAWN_UNDECIDED = gettext_noop("The user took the request back before anyone decided.")
    NOBODY_DECIDED = gettext_noop("Nobody decided in time.")

    # Why a document was refused, or what was left out of it.
    FILE_TOO_LARGE_TO_READ = gettext_noop("It is larger than %(limit)s MB. Split it.")
    FILE_KIND_UNKNOWN = gettext_noop("Only these kinds of file can be read: %(kinds)s.")
    FILE_OLD_FORMAT = gettext_noop("It is an old Word or Excel file. Save it as DOCX or XLSX.")
    FILE_ENCRYPTED = gettext_noop("It is encrypted. Save a copy that needs no password.")
    FILE_BROKEN = gettext_noop(
        "It is damaged, or not of the kind that its name says (%(cause)s). Save it again."
    )
    FILE_IS_A_SCAN = gettext_noop(
        "It has no text that can be read, and may be a scan. Run text recognition (OCR) on it."
    )
    FILE_HAS_NO_TEXT = gettext_noop("It has no text. Pictures and scripts are not read.")
    FILE_HAS_NO_ENTRIES = gettext_noop(
        "It has no entries. To drop its old ones, delete the document, or use --prune without it."
    )
    FILE_UNCALCULATED = gettext_noop(
        "The formula in %(cell)s has no saved result. Open it in a spreadsheet and save it."
    )
    FILE_UNPACKS_TOO_LARGE = gettext_noop("It unpacks to more than %(limit)s MB. Split it.")
    FILE_TOO_MANY_PAGES = gettext_noop("It has more than %(limit)s pages. Split it.")
    FILE_NEEDS_MEMORY = gettext_noop("Reading it takes over %(limit)s MB of memory. Split it.")
    FILE_NEEDS_TIME = gettext_noop("Reading it takes over %(limit)s seconds. Split it.")
    FILE_READER_DIED = gettext_noop("The process that was reading it ended early (%(cause)s).")
    FILE_NEEDS_EXTRA = gettext_noop(
        "Reading it needs %(module)s. Run: pip install 'thena-django[documents]'"
    )
    FILE_GIVEN_UP = gettext_noop(
        "Reading it was begun %(attempts)s times and never finished. See the worker's log."
    )
    FILE_NOT_EMBEDDED = gettext_noop(
        "For now it is found only by keyword, since the embedder failed: %(cause)s"
    )
    FILE_PAGES_UNREAD = gettext_noop(
        "These pages have no text that can be read, and were left out: %(pages)s."
    )
    FILE_HIDDEN_CELLS = gettext_noop("What is hidden in these sheets was left out: %(sheets)s.")
    FILE_NOT_UNICODE = gettext_noop(
        "It was read as %(encoding)s, not Unicode. If its accents are wrong, save it as UTF-8."
    )

    # Why a row of a searchable model was not indexed.
    ROW_RAISED = gettext_noop("It could not be read: %(error)s.")
    ROW_WRONG_TYPE = gettext_noop("%(method)s() gave a value of the wrong type: %(kind)s.")
    ROW_TOO_LONG = gettext_noop("%(method)s() gave more than %(limit)s characters.")
    ROW_BAD_URL = gettext_noop("Its URL must begin with https://, http:// or /.")
    ROW_FILE_MISSING = gettext_noop("The file is not in its storage.")
    ROW_EMBEDDER_RESTING = gettext_noop("It was down a moment ago.")
    ROW_NOT_EDITABLE = gettext_noop(
        "This passage is made from the row %(row)s, and follows it. Edit that row."
    )

    # Why a run failed.
    STEP_INTERRUPTED = gettext_noop(
        "The step %(step)s was interrupted, so what it did is unknown. Check, and "
        "then retry the run. If it is safe to repeat, mark it @step(idempotent=True)."
    )
    MAX_TURNS = gettext_noop(
        "The agent %(agent)s ran out of turns: it took %(limit)s (max_turns) "
        "without giving an answer."
    )
    MAX_FAILS = gettext_noop(
        "The agent %(agent)s gave up after %(limit)s turns in a row in "
        "which every tool call failed (max_fails)."
    )
    TOO_MANY_CALLS = gettext_noop(
        "The agent %(agent)s gave up after %(count)s tool calls in one answer; the limit is "
        "%(limit)s (MAX_CALLS_PER_ANSWER). None was run."
    )
    NO_VALID_OUTPUT = gettext_noop(
        "The agent %(agent)s gave no valid %(type)s in %(attempts)s attempts. "
        "The last problem was: %(problem)s"
    )
    MAX_DEPTH = gettext_noop(
        "Sub-workflows are nested more than %(limit)s deep (MAX_SUBWORKFLOW_DEPTH)."
    )
    LONG_REQUEST = gettext_noop(
        "The request is too long for the model's context even with the history cut. "
        "Shorten the prompt, the message or the tools' results. %(error)s"
    )
    WORKER_DIED = gettext_noop(
        "The run's worker died %(times)s times while it was running %(suspect)s."
    )
    THE_TOOL = gettext_noop("the tool %(name)s")
    THE_STEP = gettext_noop("the step %(name)s")
    THE_FUNCTION = gettext_noop("the function %(name)s")
    LOST_WORKERS = gettext_noop(
        "The run lost its worker %(times)s times and made no progress in between. "
        "The last was %(worker)s."
    )

    # Why a run cannot go on under this code.
    STEPS_CHANGED = gettext_noop(
        "The workflow's steps have changed since the run began. %(difference)s "
        "It can be retried once the earlier code is back."
    )
    STEP_REPLACED = gettext_noop("It had reached %(old)s, where %(new)s now stands.")
    STEP_REMOVED = gettext_noop("It had reached %(step)s, which is no longer there.")
    STEP_PASSED = gettext_noop("It has passed the place where %(step)s now stands.")
    STEP_UNCLEAR = gettext_noop(
        "The step %(step)s that it had reached has moved or changed, and its name does not "
        "tell which."
    )
    BRANCH_REMOVED = gettext_noop("It took the branch %(key)s, which is no longer there.")
    STEPS_UNNAMED = gettext_noop(
        "An earlier release of thena-django stored its position, without the steps' names."
    )
    STATE_MOVED = gettext_noop("Its state needs a workflow_state_class on %(workflow)s.")
    ALSO_INTERRUPTED = gettext_noop(
        "Check first what its worker was running when it died: %(calls)s."
    )
    STATE_MISFIT = gettext_noop("The stored data or state no longer fits: %(problem)s")
    STATE_NOT_STORED = gettext_noop("The conversation's state cannot be stored: %(problem)s.")
    OUTPUT_TYPE_GONE = gettext_noop(
        "A step's stored output holds a value of %(name)s that this code does not have."
    )

    # Why an agent went on without some tools.
    SERVER_UNREACHABLE = gettext_noop("The server %(server)s could not be reached (%(cause)s).")
    SERVER_NOT_STARTED = gettext_noop("The server %(server)s could not be started: %(cause)s.")
    SERVER_SLOW = gettext_noop("The server %(server)s did not answer within %(seconds)s seconds.")
    SERVER_CLOSED = gettext_noop("The server %(server)s closed the connection.")
    SERVER_EXITED = gettext_noop("The server %(server)s exited. See the log.")
    SERVER_FORGOT = gettext_noop("The server %(server)s has forgotten the session.")
    SERVER_STATUS = gettext_noop("The server %(server)s answered HTTP %(status)s.")
    SERVER_ERROR = gettext_noop("The server %(server)s answered with the error %(code)s.")
    SERVER_NOT_UNDERSTOOD = gettext_noop(
        "The server %(server)s could not be understood (%(cause)s)."
    )
    SERVER_MANY_TOOLS = gettext_noop("The server %(server)s lists more than %(limit)s tools.")
    TOOL_NOT_LISTED = gettext_noop("The server does not list it.")
    TOOL_NAME_TAKEN = gettext_noop("A tool of %(toolset)s has that name.")
    TOOL_NAME_IS_AGENTS = gettext_noop("A tool of the agent has that name.")
    NO_BOUND_VALUE = gettext_noop("This run has no value for '%(name)s' in %(option)s.")

    # A test case's expectations, and why one failed.
    EXPECTS_CALL = gettext_noop("Calls %(call)s")
    EXPECTS_NO_CALL = gettext_noop("Never calls %(call)s")
    EXPECTS_HAND_OFF = gettext_noop("Hands off to staff")
    EXPECTS_NO_HAND_OFF = gettext_noop("Never hands off to staff")
    EXPECTS_TEXT = gettext_noop("Says “%(text)s”")
    EXPECTS_NO_TEXT = gettext_noop("Never says “%(text)s”")
    EXPECTS_RUBRIC = gettext_noop("Meets the rubric “%(text)s”")
    EXPECTS_SCORER = gettext_noop("Passes the scorer %(name)s")
    DID_CALL = gettext_noop("It called %(calls)s.")
    DID_NOT_CALL = gettext_noop("It did not call %(tool)s.")
    DID_HAND_OFF = gettext_noop("It handed off.")
    DID_NOT_HAND_OFF = gettext_noop("It did not hand off.")
    DID_SAY = gettext_noop("It said: %(text)s")
    SAID_NOTHING = gettext_noop("It said nothing.")
    NOT_SCORED = gettext_noop("The replay did not finish: %(cause)s")
    NO_VERDICT = gettext_noop("The judge gave no verdict: %(cause)s")
    SCORER_MISSING = gettext_noop("No scorer has this name. Define it in an app's agents.py.")
    SCORER_RAISED = gettext_noop("The scorer raised %(error)s")
    SCORER_WRONG_TYPE = gettext_noop("The scorer gave a %(kind)s in place of True or False.")

    # Why a run is queued.
    PROVIDER_DOWN = gettext_noop("Waiting for the model %(model)s to come back. %(error)s")

    # Why a replay was refused, waits or stopped, and why one of its results was left out.
    REPLAY_EMPTY = gettext_noop("There is nothing to replay. Choose some runs or test cases.")
    REPLAY_TOO_LARGE = gettext_noop(
        "A replay may have %(limit)s results at most (MAX_REPLAY_RESULTS). "
        "Choose fewer runs, test cases or repeats."
    )
    REPLAY_BAD_REPEATS = gettext_noop("Repeats must be a whole number from 1 to %(limit)s.")
    REPLAY_BAD_CEILING = gettext_noop("The ceiling must be above $0, and at most $%(limit)s.")
    REPLAY_NEEDS_PRICE = gettext_noop(
        "The ceiling cannot be kept, as the model %(model)s has no price. "
        "Add it to THENA['PRICES'], or replay with no ceiling."
    )
    REPLAY_CEILING_REACHED = gettext_noop("The replay's ceiling of $%(limit)s was reached.")
    REPLAY_WAITS = gettext_noop("The model %(model)s is unavailable. The replay waits for it.")
    REPLAY_WAITED_TOO_LONG = gettext_noop(
        "The model %(model)s was unavailable for %(minutes)s minutes."
    )
    REPLAY_ABORTED = gettext_noop("The replay was aborted.")
    RESULT_RUN_UNFINISHED = gettext_noop("The run had not finished when the replay began.")
    RESULT_CRASHED = gettext_noop("It was given up, as %(count)s workers were lost while on it.")
    RESULT_TIMED_OUT = gettext_noop("It was given up after %(minutes)s minutes.")
    RESULT_ERROR = gettext_noop("It could not be replayed: %(error)s")

    # Why a workflow or a run cannot be replayed.
    REPLAY_NOT_ALLOWED = gettext_noop(
        "The workflow “%(workflow)s” cannot be replayed, because it runs the site's own code: "
        "%(code)s. A developer must check that this code has no effects while is_replay() is "
        "true, and then set allow_replay = True on %(name)s."
    )
    REPLAY_HAS_FACTORY = gettext_noop(
        "The agent “%(agent)s” gets its provider from a factory, which may use each tenant's own "
        "account, so a replay cannot give it “%(alias)s”. Leave the provider as it is."
    )
    REPLAY_UNKNOWN_PROVIDER = gettext_noop("No provider is configured as “%(alias)s”. %(hint)s")
    REPLAY_RUN_UNFINISHED = gettext_noop("The run has not ended. Replay it when it has.")
    REPLAY_PHONE_PASSED_ON = gettext_noop(
        "The contact's phone has passed to someone else, whose data a tool or a hook could read."
    )
    REPLAY_RUN_UNBEGUN = gettext_noop("The run never began, or its message was deleted.")
    REPLAY_RUN_TOO_LARGE = gettext_noop(
        "The run has over %(count)s messages or %(length)s characters: too many to replay."
    )

    # Refused input.
    EMPTY_MESSAGE = gettext_noop("The message is empty.")
    LONG_MESSAGE = gettext_noop(
        "The message has %(length)s characters; the limit is %(limit)s (MAX_MESSAGE_LENGTH)."
    )
    LARGE_VALUE = gettext_noop(
        "%(name)s has %(size)s bytes; the limit is %(limit)s (MAX_DATA_BYTES)."
    )
    DEEP_DATA = gettext_noop("data is nested more than %(limit)s deep (MAX_JSON_DEPTH).")
    QUEUE_FULL = gettext_noop(
        "The conversation has %(limit)s queued runs already (MAX_QUEUED_RUNS)."
    )
    UNTITLED_CHOICE = gettext_noop("An option has no title.")
    CHOICE_COUNT = gettext_noop("There are %(count)s options. Give from 1 to %(limit)s.")
    REPEATED_CHOICE = gettext_noop("Two options are both “%(text)s”.")
    LONG_LABEL = gettext_noop("“%(text)s” has %(length)s characters; the limit is %(limit)s.")
    EMPTY_FILE = gettext_noop("The file “%(name)s” is empty.")
    FILE_TYPE_REFUSED = gettext_noop(
        "The service does not take files like “%(name)s”. It takes: %(types)s."
    )
    FILE_TOO_LARGE = gettext_noop(
        "The file “%(name)s” is too large: the service takes %(limit)s bytes of its kind."
    )
    FILES_TOO_LARGE = gettext_noop(
        "With “%(name)s”, the message's files have more than %(limit)s bytes (MAX_FILE_BYTES)."
    )
    NO_MEMORY_SCOPE = gettext_noop(
        "Memory belongs to a session_id or to a dataset. Give one of them."
    )
    KEY_TAKEN = gettext_noop("Another entry has the key %(key)s.")
    BAD_DATASET_NAME = gettext_noop(
        "%(name)s cannot be a dataset's name. Use at most 50 ASCII letters, digits, '_' and '-'."
    )

    # Sending.
    WORKER_LOST = gettext_noop("The worker was lost while it sent this.")
    NUMBER_REASSIGNED = gettext_noop("The contact's number now belongs to someone else.")
    STAFF_TOOK_OVER = gettext_noop("Staff had taken over.")
    SERVICE_ANSWERED = gettext_noop("The service answered %(status)s.")
    SERVICE_UNREACHABLE = gettext_noop("The service could not be reached: %(cause)s.")
    SERVICE_SILENT = gettext_noop("The service did not answer: %(cause)s.")
    NO_MESSAGE_ID = gettext_noop("The service's answer has no message id.")
    FILE_UNREAD = gettext_noop("Its file could not be read: %(cause)s.")
    NO_REASON = gettext_noop("The service gave no reason.")
    STRAY_FAILURE = gettext_noop("A message that is not in the outbox failed: %(error)s")
    NO_WEBHOOK_SECRET = gettext_noop("The destination has no valid SECRET to sign with.")

    # Fetching media.
    NO_MEDIA_SUPPORT = gettext_noop("This service cannot fetch media.")
    LARGE_FILE = gettext_noop("The file is larger than MAX_MEDIA_BYTES.")
    NO_FILE_SENT = gettext_noop("The service sent no file.")
    NO_FILE_NAMED = gettext_noop("The message names no file.")
    FOREIGN_FILE = gettext_noop("The file is not at one of the service's own addresses.")

    # Reading webhooks.
    NO_ID_OR_CONTACT = gettext_noop("The item has no id, or names no contact.")
    UNREADABLE_MESSAGE = gettext_noop("A message of the kind “%(kind)s” could not be read.")
    UNAVAILABLE_MESSAGE = gettext_noop(
        "The service could not pass this message on. The phone app may show it."
    )
    UNREADABLE_EDIT = gettext_noop(
        "The contact edited a message, and only the phone app can show the new text."
    )
    OLD_EVOLUTION = gettext_noop(
        "This Evolution server leaves contacts' user ids out of its webhooks, so one person may "
        "get two conversations. Upgrade it to 2.4.0 or later."
    )
    UNKNOWN_UPDATE = gettext_noop("An update of the kind “%(kind)s” was not understood.")
    UNKNOWN_SYSTEM_MESSAGE = gettext_noop("A system message was not understood.")
    UNKNOWN_STATUS = gettext_noop("A delivery status was not understood.")
    UNKNOWN_ERROR = gettext_noop("Unknown error.")
    NO_ENTRIES = gettext_noop("The webhook has no entries.")
    NO_CHANGES = gettext_noop("The entry has no changes.")
    NO_CONTENT = gettext_noop("The message has no content.")
    OTHER_INSTANCE = gettext_noop("The webhook is for another instance.")
    DISCONNECTED = gettext_noop("The instance is disconnected from WhatsApp.")

    JOINED = "%(first)s %(second)s"
    RAISED = "%(name)s: %(text)s"

    def __call__(self, **params: str | int) -> Sentence:
        """The sentence. An int is a count, written with separators; a text may be a Sentence."""
        sentence = Sentence(_fill(self, params, str, "{:,}".format))
        sentence.code, sentence.params = self, params
        return sentence


def joined(first: str, second: str) -> str:
    """Two texts with a space between them, keeping the code of each."""
    return Code.JOINED(first=first, second=second) if first and second else first or second


def translate(text: str, gettext: Callable[[str], str], count: Callable[[int], str]) -> str:
    return _fill(text.code, text.params, gettext, count) if isinstance(text, Sentence) else text


def text_of(said: object) -> str:
    """`str(said)`, keeping the code of a Sentence, or of an exception that was raised with one."""
    text = str(said)
    inner = said.args[0] if isinstance(said, BaseException) and said.args else said
    return keep_code(inner, text)


def keep_code(original: object, cleaned: str) -> str:
    """`cleaned`, with the original's code unless the parameters hold what was masked or cut."""
    return original if isinstance(original, Sentence) and original == cleaned else cleaned


def with_code(name: str, text: str) -> dict[str, Any]:
    """The two columns, or JSON keys, that store `text` under `name`."""
    return {name: str(text), f"coded_{name}": encode(text)}


def encode(text: object) -> dict[str, Any] | None:
    if not isinstance(text, Sentence):
        return None
    params = {name: encode(value) or value for name, value in text.params.items()}
    return {"code": text.code.name.lower(), "params": params, "checksum": _checksum(text)}


def decode(text: str, coded: dict[str, Any] | None) -> str:
    """The stored `text`, as a Sentence if `coded` was stored for it."""
    # An earlier release's worker, or the site's code, changes the text and leaves the code.
    if coded and coded.get("checksum") == _checksum(text):
        with suppress(KeyError):  # A later release has codes that this one lacks.
            return _sentence_from(coded)
    return text


def _sentence_from(coded: dict[str, Any]) -> Sentence:
    params = coded["params"].items()
    return Code[coded["code"].upper()](
        **{name: _sentence_from(v) if isinstance(v, dict) else v for name, v in params}
    )


def _fill(
    code: Code,
    params: dict[str, str | int],
    gettext: Callable[[str], str],
    count: Callable[[int], str],
) -> str:
    return gettext(code.value) % {
        name: count(value) if isinstance(value, int) else translate(value, gettext, count)
        for name, value in params.items()
    }


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
