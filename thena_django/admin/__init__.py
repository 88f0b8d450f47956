"""The control room, on Django's default AdminSite. `register_on` puts it on another."""

from django.contrib import admin
from django.db.models import Model

from ..models import (
    ApiKey,
    Approval,
    Conversation,
    Document,
    EvalCase,
    InboundMessage,
    LedgerEntry,
    MemoryEntry,
    Message,
    MissingAnswer,
    Notice,
    OutboundMessage,
    PromptVersion,
    Replay,
    Run,
    SavedReply,
    Worker,
)
from .api_keys import ApiKeyAdmin
from .approvals.list import ApprovalAdmin
from .conversations.desk.saved_replies import SavedReplyAdmin
from .conversations.inbound import InboundMessageAdmin
from .conversations.inbox import InboxAdmin
from .conversations.list import ConversationAdmin
from .conversations.messages import MessageAdmin
from .conversations.outbound import OutboundMessageAdmin
from .dashboard.page import DashboardAdmin
from .documents.datasets import DatasetAdmin
from .documents.list import DocumentAdmin
from .evals.cases.list import EvalCaseAdmin
from .evals.replays.list import ReplayAdmin
from .generic.model_admin import ThenaAdmin
from .generic.pages import Dashboard, Dataset, Inbox, Playground
from .memory import MemoryEntryAdmin
from .menu import arrange_menu, arrange_menu_of
from .missing_answers.list import MissingAnswerAdmin
from .notices.list import NoticeAdmin
from .prompts.list import PromptVersionAdmin
from .runs.list import RunAdmin
from .runs.playground import PlaygroundAdmin
from .runs.workers import WorkerAdmin
from .spending.page import LedgerAdmin

__all__ = [
    "ApiKeyAdmin",
    "ApprovalAdmin",
    "ConversationAdmin",
    "Dashboard",
    "DashboardAdmin",
    "Dataset",
    "DatasetAdmin",
    "DocumentAdmin",
    "EvalCaseAdmin",
    "InboundMessageAdmin",
    "Inbox",
    "InboxAdmin",
    "LedgerAdmin",
    "MemoryEntryAdmin",
    "MessageAdmin",
    "MissingAnswerAdmin",
    "NoticeAdmin",
    "OutboundMessageAdmin",
    "Playground",
    "PlaygroundAdmin",
    "PromptVersionAdmin",
    "ReplayAdmin",
    "RunAdmin",
    "SavedReplyAdmin",
    "WorkerAdmin",
    "arrange_menu",
    "register_on",
]

_ADMINS: dict[type[Model], type[ThenaAdmin]] = {
    ApiKey: ApiKeyAdmin,
    Approval: ApprovalAdmin,
    Conversation: ConversationAdmin,
    Dashboard: DashboardAdmin,
    Dataset: DatasetAdmin,
    Document: DocumentAdmin,
    EvalCase: EvalCaseAdmin,
    InboundMessage: InboundMessageAdmin,
    Inbox: InboxAdmin,
    LedgerEntry: LedgerAdmin,
    MemoryEntry: MemoryEntryAdmin,
    Message: MessageAdmin,
    MissingAnswer: MissingAnswerAdmin,
    Notice: NoticeAdmin,
    OutboundMessage: OutboundMessageAdmin,
    Playground: PlaygroundAdmin,
    PromptVersion: PromptVersionAdmin,
    Replay: ReplayAdmin,
    Run: RunAdmin,
    SavedReply: SavedReplyAdmin,
    Worker: WorkerAdmin,
}


def register_on(site: admin.AdminSite) -> None:
    """Register every page. A model that the site has registered already keeps its admin."""
    for model, model_admin in _ADMINS.items():
        if not site.is_registered(model):
            site.register(model, model_admin)
    arrange_menu_of(site)


register_on(admin.site)
