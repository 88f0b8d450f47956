"""`erase`: delete all that is stored about a person."""

from typing import Any

from ...db.transactions import writes
from ...models import Conversation, EvalCase, Event, InboundMessage, Run
from ...models.messaging.contact_id import lock_contact_ids
from ...runtime.bridge import call_on
from ...runtime.pools import upload_pool
from .delete import (
    Deleted,
    delete_by_id,
    delete_cases,
    delete_conversations,
    delete_runs,
    mark_passed_on,
)
from .person import Holdings, Person, find_holdings


@writes
def erase(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    person_id: str | None = None,
    tenant: str | None = None,
) -> Deleted:
    """Delete the conversations and runs that match any of the first four, and all they hold.

    Scheduled runs, webhook payloads, media, unsent replies, test cases and the results of replays
    go too, and a run in flight is cut and can write nothing more.
    `tenant` narrows the search; without it, every tenant is searched.
    `person_id` is the `Identity.id` of a web chat's visitor who is no Django user.
    A number that has passed to someone else stands for its present owner alone.
    Returns the number of rows, by model.
    """
    person = Person(
        session_id=session_id,
        phone_number=phone_number,
        user=user,
        person_id=person_id,
        tenant=tenant,
    )
    return delete_holdings(person, lock_holdings(person))


async def aerase(
    *,
    session_id: str | None = None,
    phone_number: str | None = None,
    user: Any = None,
    person_id: str | None = None,
    tenant: str | None = None,
) -> Deleted:
    """The async twin of `erase`."""
    return await call_on(
        upload_pool,
        erase,
        session_id=session_id,
        phone_number=phone_number,
        user=user,
        person_id=person_id,
        tenant=tenant,
    )


def lock_holdings(person: Person, viewer: Any = None) -> Holdings:
    """Find the person's rows, for `delete_holdings` in the same transaction."""
    lock_contact_ids(wait=True)  # Or a worker could move a message to where we have looked.
    return find_holdings(person, viewer)


def delete_holdings(person: Person, holdings: Holdings) -> Deleted:
    mark_passed_on([(pk, person.phone_number or "") for pk in holdings.former_owners])
    return (
        delete_by_id(InboundMessage, holdings.strays)
        + delete_by_id(Event, list(holdings.events))
        + delete_conversations(Conversation.objects.filter(pk__in=holdings.conversations))
        + delete_runs(Run.objects.filter(pk__in=holdings.runs))
        + delete_cases(EvalCase.objects.filter(pk__in=holdings.cases))
    )
