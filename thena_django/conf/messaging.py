"""The keys of `THENA` for inboxes."""

from .section import Section


class MessagingSettings(Section):
    pass
