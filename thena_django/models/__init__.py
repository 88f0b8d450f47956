"""What is stored. Each change of status is a named, guarded write; nothing assigns `status`."""

from .api_key import ApiKey
from .approval import Approval
from .attachment import Attachment
from .chat_counter import ChatCounter as ChatCounter
from .chat_visitor import ChatVisitor as ChatVisitor
from .contact_id import ContactId
from .conversation import Conversation
from .conversation_state import ConversationState
from .correction import Correction as Correction
from .document import Document
from .draft_piece import DraftPiece as DraftPiece  # Not public, but Django must find it.
from .evals.case import EvalCase
from .evals.prompt_version import PromptVersion
from .evals.replay import Replay
from .evals.replay_result import ReplayResult
from .event import Event
from .failed_attempt import FailedAttempt
from .inbound_message import InboundMessage
from .indexed_row import IndexedRow as IndexedRow
from .indexed_row import RowChange as RowChange
from .ledger_entry import LedgerEntry
from .memory_entry import MemoryEntry
from .message import Message
from .missing_answer import MissingAnswer
from .notice import Notice
from .notice_delivery import NoticeDelivery
from .outbound_message import OutboundMessage
from .presence import Presence
from .private_note import PrivateNote
from .provider_outage import ProviderOutage
from .rating import Rating
from .run import Run
from .saved_reply import SavedReply
from .schedule import Schedule as Schedule  # Internal, so not in `__all__`.
from .status import Status
from .step import Step
from .stored_file import StoredFile
from .submission import Submission as Submission  # Internal, so not in `__all__`.
from .summary import Summary
from .wait import Wait
from .worker import Worker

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
    "SavedReply",
    "Status",
    "Step",
    "StoredFile",
    "Summary",
    "Wait",
    "Worker",
]
