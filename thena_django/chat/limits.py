"""A chat's limits: by visitor, by address and by day. They are exact across processes."""

import ipaddress
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from django.db.models import Q, Sum
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext as _

from ..api.access.refusals import rate_limited
from ..api.errors import Refusal
from ..conf.chats import SESSION_PREFIX, ChatSettings, parse_rate
from ..db.clock import as_aware, as_stored
from ..db.transactions import writes
from ..models import ChatCounter, Run
from .visitors import Visitor, get_chat, keyed_digest

DAY = timedelta(days=1)
SWEPT_AT_ONCE = 100


@dataclass(frozen=True)
class Charge:
    """What a request takes of one limit, whose period begins with the first that is counted."""

    #: "rate", "files" or "ceiling", for the wording of its refusal.
    kind: str
    key: str
    amount: int
    limit: int
    period: timedelta


def address_of(request: HttpRequest, settings: ChatSettings) -> str:
    """Return the client's address or, for IPv6, the network that one subscriber gets."""
    given = request.META.get("REMOTE_ADDR") or ""
    if settings.TRUSTED_PROXIES:
        # From the right: the client writes whatever it likes before our proxies' entries.
        forwarded = request.headers.get("X-Forwarded-For", "").split(",")
        given = forwarded[-settings.TRUSTED_PROXIES :][0].strip() or given
    if given.startswith("[") or given.count(":") == 1:  # Some proxies add the port.
        given = given.removeprefix("[").rpartition("]" if "]" in given else ":")[0]
    try:
        address = ipaddress.ip_address(given)
    except ValueError:
        return ""
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return str(address)


def charges_for_message(
    visitor: Visitor, address: str, file_bytes: int, *, is_for_staff: bool
) -> list[Charge]:
    """List them in the order in which their rows are locked, the most contended last."""
    chat, settings = visitor.chat, visitor.settings
    charges = [
        *rate_charges(settings.VISITOR_RATE_LIMIT, "visitor", visitor.key),
        *rate_charges(settings.ADDRESS_RATE_LIMIT, "address", chat, address),
    ]
    if file_bytes:
        key = keyed_digest("files", chat, address)
        charges.append(Charge("files", key, file_bytes, settings.MAX_DAILY_FILE_BYTES, DAY))
    if settings.MAX_DAILY_MESSAGES is not None and not is_for_staff:  # Staff cost no tokens.
        key = keyed_digest("ceiling", chat, _midnight().isoformat())
        charges.append(Charge("ceiling", key, 1, settings.MAX_DAILY_MESSAGES, _rest_of_today()))
    return charges


@writes
def count_attempt(request: HttpRequest, chat: str, what: str) -> None:
    """Hold what is no message but has a cost, such as a new session, to the address's rate."""
    settings = get_chat(chat)
    take([*rate_charges(settings.ADDRESS_RATE_LIMIT, what, chat, address_of(request, settings))])


def rate_charges(rates: Sequence[str], *whose: str) -> Iterator[Charge]:
    for rate in dict.fromkeys(rates):
        count, seconds = parse_rate(rate)
        yield Charge("rate", keyed_digest(rate, *whose), 1, count, timedelta(seconds=seconds))


def check_room(charges: Sequence[Charge]) -> None:
    """Raise a 429 if a limit is used up. It takes no lock and counts nothing."""
    live = ChatCounter.objects.filter(expires_at__gt=timezone.now())
    counters = live.in_bulk([each.key for each in charges])
    for each in charges:
        _check(each, counters.get(each.key) or ChatCounter(expires_at=timezone.now() + each.period))


def take(charges: Sequence[Charge]) -> None:
    """Count the charges in the caller's transaction, or raise a 429."""
    now, has_new_row = timezone.now(), False
    for each in charges:
        fresh = {"expires_at": now + each.period}
        counter, is_new = ChatCounter.objects.select_for_update().get_or_create(fresh, key=each.key)
        if counter.expires_at <= now:
            counter.used, counter.expires_at = 0, fresh["expires_at"]
        _check(each, counter)
        counter.used += each.amount
        counter.save(force_update=True)
        has_new_row |= is_new
    if has_new_row:
        expired = ChatCounter.objects.filter(expires_at__lt=now).select_for_update(skip_locked=True)
        keys = list(expired.values_list("key", flat=True)[:SWEPT_AT_ONCE])
        ChatCounter.objects.filter(key__in=keys).delete()


def check_cost(chat: str, settings: ChatSettings) -> None:
    """Raise a 429 if today's runs have spent the chat's ceiling. Those in flight go on."""
    if settings.MAX_DAILY_COST_USD is None:
        return
    since = as_stored(_midnight())
    # `finished_at` has the index.
    recent = Run.objects.filter(Q(finished_at__gte=since) | Q(finished_at=None))
    runs = recent.filter(created_at__gte=since, session_id__startswith=f"{SESSION_PREFIX}{chat}:")
    if (runs.aggregate(cost=Sum("cost_usd"))["cost"] or 0) >= settings.MAX_DAILY_COST_USD:
        raise _closed_for_today()


def _check(charge: Charge, counter: ChatCounter) -> None:
    if counter.used + charge.amount <= charge.limit:
        return
    wait = max(1, math.ceil((counter.expires_at - timezone.now()).total_seconds()))
    if charge.kind == "ceiling":
        raise _closed_for_today()
    if charge.kind == "rate" and wait <= 120:
        raise rate_limited(wait)
    if charge.kind == "rate":
        detail = _("You have sent too many messages. Please try again later.")
    else:
        detail = _("You have sent too many files. Please try again later.")
    raise Refusal(429, "rate_limited", detail, headers={"Retry-After": str(wait)})


def _closed_for_today() -> Refusal:
    detail = _("This chat cannot take more messages today. Please try again tomorrow.")
    wait = math.ceil(_rest_of_today().total_seconds())
    return Refusal(429, "daily_limit", detail, headers={"Retry-After": str(wait)})


def _midnight(days_on: int = 0) -> datetime:
    """In the site's time zone, and not in one that a visitor may have activated."""
    zone = timezone.get_default_timezone()
    today = as_aware(timezone.now()).astimezone(zone).date()
    return datetime.combine(today + days_on * DAY, time(), zone)


def _rest_of_today() -> timedelta:
    return timedelta(seconds=_midnight(1).timestamp() - as_aware(timezone.now()).timestamp())
