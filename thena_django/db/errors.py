"""Tells the kinds of database error apart."""

from django.db import InterfaceError, InternalError, OperationalError

from ..engine.support.secrets import locate_error, mask_secrets, summarise_error
from .psycopg_internals import sqlstate_of

_LOCK_TIMEOUT, _DEADLOCK, _SERIALIZATION_FAILURE = "55P03", "40P01", "40001"
#: Classes of codes. The first is also given when a primary has become a standby.
_BAD_TRANSACTION_STATE, _LIMIT_EXCEEDED = "25", "54"


def is_transient(error: BaseException) -> bool:
    """Whether the database is away or busy, as opposed to refusing what it was given."""
    state = sqlstate_of(error)
    if state.startswith(_LIMIT_EXCEEDED):
        return False
    is_cut_off = isinstance(error, InternalError) and state.startswith(_BAD_TRANSACTION_STATE)
    return is_cut_off or isinstance(error, OperationalError | InterfaceError)


def is_lock_refused(error: BaseException) -> bool:
    """Whether the transaction was rolled back because another was in its way."""
    return sqlstate_of(error) in (_LOCK_TIMEOUT, _DEADLOCK, _SERIALIZATION_FAILURE)


def may_have_committed(error: BaseException) -> bool:
    """Whether the database went away, so that a commit may have gone through unseen."""
    return is_transient(error) and not is_lock_refused(error)


def describe_for_log(error: BaseException) -> str:
    """One line about an error. Only a transient one's text is given: others may quote a person."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe_for_log, error.exceptions))
    if is_transient(error):
        return summarise_error(error, mask_secrets).splitlines()[0]
    # The driver's class names the cause, as UndefinedTable does.
    kind = f" ({type(error.__cause__).__name__})" if sqlstate_of(error) else ""
    return locate_error(error) + kind
