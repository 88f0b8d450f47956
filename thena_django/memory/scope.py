"""Whose memory: one conversation's facts, or one dataset of a tenant."""

import re
from dataclasses import dataclass

from django.db import connection
from django.db.models import F, QuerySet

from ..engine.ambient import (
    current_name,
    current_phone,
    current_session,
    current_tenant,
    current_user,
)
from ..engine.errors import InvalidInput, MissingAmbientValue
from ..engine.support.values import clean_identifier, clean_text
from ..engine.wording import Code
from ..models import Conversation, Document, MemoryEntry
from ..models.contact_columns import MAX_LENGTH
from ..models.conversation import Visitor
from ..models.memory_entry import MemoryEntryQuerySet


@dataclass(frozen=True, kw_only=True)
class MemoryScope:
    """A tenant, and either a `session_id` or a `dataset`."""

    tenant: str = ""
    session_id: str = ""
    dataset: str = ""

    def __post_init__(self) -> None:
        for name in ("tenant", "session_id"):
            value = getattr(self, name)
            if not isinstance(value, str) or len(value) > MAX_LENGTH:
                raise InvalidInput(f"{name} must be a string of at most {MAX_LENGTH} characters.")
            object.__setattr__(self, name, clean_identifier(value))
        if self.dataset and not re.fullmatch(r"[A-Za-z0-9][\w-]{0,49}", str(self.dataset), re.A):
            raise InvalidInput(Code.BAD_DATASET_NAME(name=repr(self.dataset)[:80]))
        if bool(self.session_id) == bool(self.dataset):
            raise InvalidInput(Code.NO_MEMORY_SCOPE())

    @classmethod
    def current(cls, dataset: str | None = None) -> "MemoryScope":
        """Return the ambient tenant's `dataset` or, with none, the ambient conversation."""
        if dataset is not None:
            return cls(tenant=current_tenant(), dataset=dataset)
        if not current_session():
            raise MissingAmbientValue(
                "Facts belong to a conversation, and there is no session_id here. Pass session_id= "
                "to run() or start(), or use `with ambient(session_id=...)` outside a run."
            )
        return cls(tenant=current_tenant(), session_id=current_session())

    @classmethod
    def of(cls, row: Conversation | Document | MemoryEntry) -> "MemoryScope":
        """Return a conversation's facts, or the scope that a document or an entry is in."""
        if isinstance(row, Conversation):
            return cls(tenant=row.tenant, session_id=row.session_id)
        if isinstance(row, MemoryEntry) and row.conversation:
            return cls.of(row.conversation)
        if not row.dataset:
            raise InvalidInput("This entry is a run's own note. Only that run can change it.")
        return cls(tenant=row.tenant, dataset=row.dataset)

    @property
    def is_ambient(self) -> bool:
        """Whether this is the conversation that the running code is for."""
        ambient = (current_tenant(), current_session())
        return bool(self.session_id) and ambient == (self.tenant, self.session_id)

    def entries(self) -> MemoryEntryQuerySet:
        """Return the scope's entries, expired ones too. `.unexpired()` leaves those out."""
        if self.dataset:
            return MemoryEntry.objects.lasting().filter(tenant=self.tenant, dataset=self.dataset)
        return MemoryEntry.objects.filter(conversation=self._conversation().values("pk")[:1])

    def documents(self) -> QuerySet[Document]:
        """Return the dataset's documents. A conversation has none."""
        return Document.objects.filter(tenant=self.tenant, dataset=self.dataset).defer("upload")

    def lock(self) -> Conversation | None:
        """Keep other writers out until commit. A conversation is made if there is none yet."""
        if self.dataset:
            self._lock_dataset()
            return None
        # Taking a number also tells a conversation's first run that it may have facts.
        if self._conversation().update(last_number=F("last_number") + 1):
            return self._conversation().get()
        # With the ambient phone, so that `erase(phone_number=...)` finds it.
        phone, name = (current_phone(), current_name()) if self.is_ambient else ("", "")
        user = current_user() if self.is_ambient else None
        visitor = Visitor(
            self.tenant,
            self.session_id,
            phone_number=clean_text(phone)[:MAX_LENGTH],
            contact_name=clean_text(name)[:MAX_LENGTH],
            user_id=user.pk if user else None,
        )
        return Conversation.objects.enter(visitor)[0]

    def _lock_dataset(self) -> None:
        # A dataset has no row to lock. On SQLite, every writer has the one lock already.
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                name = f"thena_django {self.dataset} {self.tenant}"
                cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])

    def _conversation(self) -> QuerySet[Conversation]:
        return Conversation.objects.filter(tenant=self.tenant, session_id=self.session_id)
