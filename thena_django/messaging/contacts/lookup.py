"""Which conversation the site means by a phone number, a user id or a session id."""

from ...engine.ambient import current_session, current_tenant
from ...engine.errors import InvalidInput
from ...models import ContactId, Conversation
from ...models.contact_columns import canonical_phone
from ...phones import full_number_digits
from ...runtime.bridge import database_call
from ...transports.events import Contact
from ...transports.inboxes import Inbox, get_inbox
from .identity import Directory
from .takeover import UnknownConversation


def find_conversation(
    inbox: str, to: str, *, business_id: str | None = None
) -> Conversation | None:
    """Return the conversation in which `send` would write, or None if it would begin one."""
    source = get_inbox(inbox)
    if _is_session(source, to):
        found = _by_session(source, to)
        return (found.continued_in or found) if found else None
    contact = _contact(source, to)
    numbers = _numbers(source, contact, business_id)
    return _directory(source, numbers).find(contact) if numbers else None


async def afind_conversation(
    inbox: str, to: str, *, business_id: str | None = None
) -> Conversation | None:
    """The async twin of `find_conversation`."""
    return await database_call(find_conversation, inbox, to, business_id=business_id)


def open_conversation(inbox: Inbox, to: str, business_id: str | None) -> Conversation:
    if not _is_session(inbox, to):
        contact = _contact(inbox, to)
        return _directory(inbox, _numbers(inbox, contact, business_id)).open(contact)
    if (found := _by_session(inbox, to)) is None:
        raise UnknownConversation(f"The inbox {inbox.name!r} has no such session.")
    return found


def _is_session(inbox: Inbox, to: object) -> bool:
    return isinstance(to, str) and to.isprintable() and to.startswith(f"{inbox.name}:")


def _by_session(inbox: Inbox, session_id: str) -> Conversation | None:
    rows = Conversation.objects.filter(inbox=inbox.name, session_id=session_id)
    return (rows.filter(tenant=current_tenant()) if current_tenant() else rows).first()


def _contact(inbox: Inbox, to: object) -> Contact:
    if isinstance(to, str) and inbox.transport.is_user_id(to):
        return Contact(user_id=to)
    if digits := full_number_digits(to):
        return Contact(phone_number=f"+{digits}")
    raise InvalidInput(
        "`to` must be a phone number with '+' and its country code, such as '+5511900000001', "
        "a user id or a session id."
    )


def _numbers(inbox: Inbox, contact: Contact, given: str | None) -> set[str]:
    """Return the business numbers that may be meant.

    The run's, the tenant's, the default, the known.
    """
    if given is not None:
        return {str(given)}
    if current_session() and (current := _by_session(inbox, current_session())):
        return {current.business_id}
    default, tenant = inbox.transport.default_business_id, current_tenant()
    listed = {*inbox.settings.NUMBERS, *([] if default is None else [default])}
    own = {each for each in listed if tenant and tenant == inbox.for_number(each).TENANT}
    if default is not None and (default in own or not own):
        return {default}
    value = contact.user_id or canonical_phone(contact.phone_number)
    ids = ContactId.objects.filter(inbox=inbox.name, value=value)
    known = set(ids.values_list("business_id", flat=True))
    return known & own or own or {each for each in known if not _is_anothers(inbox, each)}


def _directory(inbox: Inbox, numbers: set[str]) -> Directory:
    if len(numbers) != 1:
        raise InvalidInput(
            f"It is not clear which number of the inbox {inbox.name!r} is meant. "
            "Set its option phone_number_id, or pass business_id=."
        )
    (business_id,) = numbers
    if _is_anothers(inbox, business_id):
        raise InvalidInput(
            f"That number of the inbox {inbox.name!r} belongs to another tenant. "
            f"Pass the business_id= of one that belongs to {current_tenant()!r}."
        )
    return Directory(inbox, business_id)


def _is_anothers(inbox: Inbox, business_id: str) -> bool:
    tenant = current_tenant()
    return bool(tenant) and inbox.for_number(business_id).TENANT not in ("", tenant)
