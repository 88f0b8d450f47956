"""What is stored. Each change of status is a named, guarded write; nothing assigns `status`."""

from .approval import Approval
from .conversation import Conversation
from .conversation_state import ConversationState
from .desk.notice import Notice
from .desk.notice_delivery import NoticeDelivery
from .desk.presence import Presence
from .desk.private_note import PrivateNote
from .desk.saved_reply import SavedReply
from .draft_piece import DraftPiece as DraftPiece  # Not public, but Django must find it.
from .evals.case import EvalCase
from .evals.prompt_release import PromptRelease as PromptRelease
from .evals.prompt_version import PromptVersion
from .evals.replay import Replay
from .evals.replay_result import ReplayResult
from .evals.run_prompt import RunPrompt
from .evals.run_setup import RunSetup
from .event import Event
from .failed_attempt import FailedAttempt
from .knowledge.correction import Correction as Correction
from .knowledge.document import Document
from .knowledge.indexed_row import IndexedRow as IndexedRow
from .knowledge.indexed_row import RowChange as RowChange
from .knowledge.missing_answer import MissingAnswer
from .memory_entry import MemoryEntry
from .message import Message
from .messaging.attachment import Attachment
from .messaging.chat_counter import ChatCounter as ChatCounter
from .messaging.chat_visitor import ChatVisitor as ChatVisitor
from .messaging.contact_id import ContactId
from .messaging.inbound_message import InboundMessage
from .messaging.outbound_message import OutboundMessage
from .operations.api_key import ApiKey
from .operations.ledger_entry import LedgerEntry
from .operations.provider_outage import ProviderOutage
from .operations.schedule import Schedule as Schedule  # Internal, so not in `__all__`.
from .operations.worker import Worker
from .rating import Rating
from .run import Run
from .status import Status
from .step import Step
from .stored_file import StoredFile
from .submission import Submission as Submission  # Internal, so not in `__all__`.
from .summary import Summary
from .wait import Wait

__all__ = [
    "ApiKey",
    "Approval",
    "Attachment",
    "ContactId",
    "Conversation",
    "ConversationState",
    "Document",
    "EvalCase",
    "Event",
    "FailedAttempt",
    "InboundMessage",
    "LedgerEntry",
    "MemoryEntry",
    "Message",
    "MissingAnswer",
    "Notice",
    "NoticeDelivery",
    "OutboundMessage",
    "Presence",
    "PrivateNote",
    "PromptVersion",
    "ProviderOutage",
    "Rating",
    "Replay",
    "ReplayResult",
    "Run",
    "RunPrompt",
    "RunSetup",
    "SavedReply",
    "Status",
    "Step",
    "StoredFile",
    "Summary",
    "Wait",
    "Worker",
]
