"""Who is asking, and what their permissions and the access policy let them reach."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import quote

from django.contrib import auth
from django.db import DatabaseError, transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from ...conf import get_settings
from ...identity import Identity, ask_site
from ...models import ApiKey
from ...models.access import RowsT, visible_to
from ...websockets import reload_session
from ..errors import forbidden, not_found, unauthenticated

ModelT = TypeVar("ModelT", bound=Model)
#: A key's `last_used_at` is this coarse, so that reading does not mean writing.
LAST_USED_STEP = timedelta(minutes=1)


@dataclass(frozen=True)
class Caller:
    user: Any
    key_id: int | None = None
    session_key: str | None = None
    #: For API_IDENTIFY. A socket's is made from its handshake.
    request: HttpRequest | None = field(default=None, compare=False, repr=False)

    @classmethod
    def with_key(cls, key: str) -> "Caller":
        row = ApiKey.objects.find(key.strip())
        if row is None or not row.user.is_active:
            raise unauthenticated("The API key is unknown or revoked, or its user is inactive.")
        now = timezone.now()
        if row.last_used_at is None or now - row.last_used_at > LAST_USED_STEP:
            # The note is for staff. A database that cannot be written to can still be read.
            with suppress(DatabaseError), transaction.atomic():
                ApiKey.objects.filter(pk=row.pk).update(last_used_at=now)
        return cls(row.user, key_id=row.pk)

    @classmethod
    def with_session(cls, user: Any, session: Any) -> "Caller":
        if not (user and user.is_authenticated and user.is_active):
            raise unauthenticated()
        # A site's own middleware may have signed the user in by other means.
        is_in_session = session is not None and auth.SESSION_KEY in session
        return cls(user, session_key=session.session_key if is_in_session else None)

    def reloaded(self) -> "Caller":
        """Reload the caller, as a socket or a stream can outlive a login, a key or a permission."""
        if self.session_key:
            user: Any = reload_session(self.session_key).user
        else:
            user = auth.get_user_model()._default_manager.filter(pk=self.user.pk).first()
        is_revoked = self.key_id and not ApiKey.objects.filter(pk=self.key_id, revoked_at=None)
        if is_revoked or not (user and user.is_active):
            raise unauthenticated("The session has ended, or the API key was revoked.")
        return replace(self, user=user)

    def ask_identity(self) -> Identity:
        """Return what the site says of them. Raises PermissionDenied if it refuses them."""
        if (function := get_settings().API_IDENTIFY) is None:
            return Identity()
        # A key's request has no user, and a socket's has the one of when it opened.
        request = copy(self.request or HttpRequest())
        request.user = self.user
        return ask_site(function, "THENA['API_IDENTIFY']", request)

    def may(self, *permissions: str) -> bool:
        """Return whether they have any of this app's `permissions`."""
        return any(self.user.has_perm(f"thena_django.{name}") for name in permissions)

    def require(self, *permissions: str) -> None:
        if not self.may(*permissions):
            raise forbidden(needs(*permissions))

    def reach(self, rows: RowsT, *permissions: str) -> RowsT:
        """Return the `rows` that the policy lets through, given any of `permissions`."""
        self.require(*permissions)
        return visible_to(self.user, rows)

    def find(self, rows: QuerySet[ModelT], what: str, *permissions: str) -> ModelT:
        """Return the first of `rows` within their reach, or refuse with a 404 that names `what`."""
        if (found := self.reach(rows, *permissions).first()) is None:
            raise not_found(what)
        return found

    @property
    def session_prefix(self) -> str:
        """The prefix of their own session ids. The key is quoted, so that it holds no colon."""
        return f"user:{quote(str(self.user.pk), safe='')}:"

    def label_of(self, session_id: str) -> str:
        """Return a session id without their prefix.

        One that the site's code named is not theirs to see, and gives "".
        """
        return (
            session_id.removeprefix(self.session_prefix)
            if session_id.startswith(self.session_prefix)
            else ""
        )


def needs(*permissions: str) -> str:
    names = " or ".join(f"thena_django.{name}" for name in permissions)
    return f"This needs the permission {names}."
