"""Checks the ceilings, and tells staff once of each that is near or reached."""

import hashlib
import json
from collections.abc import Collection
from decimal import Decimal
from functools import partial

from django.conf import settings
from django.db import transaction
from django.utils.translation import gettext as _
from django.utils.translation import override

from ..conf import get_settings
from ..db.transactions import release_locks_if_frozen, writes
from ..models import Notice
from ..notices.kinds import SPENDING_REACHED, SPENDING_WARNING, Kind
from ..notices.store import Event, raise_once
from .ceilings import Ceiling, first_reached, has_ceiling, read_ceilings


def check_ceiling(tenant: str) -> Ceiling | None:
    """Return the ceiling that keeps the tenant from calling a model, if any. It needs no run."""
    return first_reached(watch_ceilings([tenant]), tenant) if has_ceiling(tenant) else None


def watch_ceilings(tenants: Collection[str] | None = None) -> list[Ceiling]:
    """Do as `read_ceilings` does, and raise the notices that are due."""
    ceilings = read_ceilings(tenants)
    due = {_key(SPENDING_WARNING, c): (SPENDING_WARNING, c) for c in ceilings if c.is_near}
    due |= {_key(SPENDING_REACHED, c): (SPENDING_REACHED, c) for c in ceilings if c.is_reached}
    told = set(Notice.objects.filter(key__in=list(due)).values_list("key", flat=True))
    for key, (kind, ceiling) in due.items():
        # A ceiling of 0 is a switch, and would be news again each day.
        if key not in told and ceiling.limit_usd:
            # Not in a caller's transaction, where its key would hold up every other check.
            transaction.on_commit(partial(_tell, key, kind, ceiling))
    return ceilings


def _key(kind: Kind, ceiling: Ceiling) -> str:
    # With the limit, so that a ceiling that was raised is told of again.
    occasion = [ceiling.tenant, ceiling.period, str(ceiling.since), _plain(ceiling.limit_usd)]
    return f"{kind.name}:{hashlib.sha256(json.dumps(occasion).encode()).hexdigest()}"


def _tell(key: str, kind: Kind, ceiling: Ceiling) -> None:
    details = {
        "period": ceiling.period,
        "since": ceiling.since.isoformat(),
        "limit_usd": _plain(ceiling.limit_usd),
        "spent_usd": _plain(ceiling.spent_usd),
    }
    _raise(key, Event(kind, None, details, partial(_describe, kind, ceiling), ceiling.tenant))


@writes
def _raise(key: str, event: Event) -> None:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    raise_once(key, event)


def _describe(kind: Kind, ceiling: Ceiling) -> str:
    with override(settings.LANGUAGE_CODE):
        if ceiling.period == "day":
            text = _("%(who)s has spent $%(spent)s of its daily ceiling of $%(limit)s.")
        else:
            text = _("%(who)s has spent $%(spent)s of its monthly ceiling of $%(limit)s.")
        who = (
            _("The whole site") if ceiling.tenant is None else _("The tenant “%s”") % ceiling.tenant
        )
        spent, limit = _plain(round(ceiling.spent_usd, 4)), _plain(ceiling.limit_usd)
        text %= {"who": who, "spent": spent, "limit": limit}
        if kind is SPENDING_REACHED:
            text += " " + _("Its runs are stopped, and their contacts go to staff.")
        return text


def _plain(amount: Decimal) -> str:
    return f"{amount.normalize():f}"
