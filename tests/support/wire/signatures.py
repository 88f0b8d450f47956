"""The opaque tokens in which a vendor seals its reasoning."""

import base64
import secrets
from dataclasses import dataclass


@dataclass
class Seal:
    #: The reasoning that the token stands for.
    text: str = ""
    #: What it is good for, such as an item's id or a history. None is anything.
    bound_to: object = None
    #: The ids of the items that were written with it.
    companions: tuple[str, ...] = ()
    is_revoked: bool = False


class Seals(dict[str, Seal]):
    """The tokens that one server gave out."""

    def issue(self, text: str, bound_to: object = None, companions: tuple[str, ...] = ()) -> str:
        token = base64.b64encode(secrets.token_bytes(18) + text.encode()).decode()
        self[token] = Seal(text, bound_to, companions)
        return token

    def revoke(self) -> None:
        """Refuse them all from now on, as when a gateway moves to another account."""
        for seal in self.values():
            seal.is_revoked = True


def unseal(token: str) -> str:
    """The reasoning in a token that some server here issued."""
    return base64.b64decode(token)[18:].decode()
