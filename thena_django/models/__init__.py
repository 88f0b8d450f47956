"""What is stored. Each change of status is a named, guarded write; nothing assigns `status`."""

from .api_key import ApiKey
from .approval import Approval
from .conversation import Conversation
from .memory_entry import MemoryEntry
from .message import Message
from .run import Run
from .status import Status
from .step import Step
from .worker import Worker

__all__ = [
    "ApiKey",
    "Approval",
    "Conversation",
    "MemoryEntry",
    "Message",
    "Run",
    "Status",
    "Step",
    "Worker",
]
