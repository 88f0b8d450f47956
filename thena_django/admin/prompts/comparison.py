"""Two versions of a prompt, with what differs between them."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from ...models import PromptVersion
from ..generic.diff import Passage, compare
from .scope import Scope


@dataclass(frozen=True)
class Comparison:
    old_name: str
    new_name: str
    passages: list[Passage]
    #: The old and the new, if they differ.
    providers: tuple[str, str] | None = None


def compare_versions(
    scope: Scope, old: PromptVersion | None, new: PromptVersion | None
) -> Comparison:
    """Compare two versions. None stands for the code's prompt."""
    providers = provider_name(old), provider_name(new)
    return Comparison(
        *(scope.name_of(old), scope.name_of(new)),
        compare(scope.text_of(old), scope.text_of(new)),
        providers if providers[0] != providers[1] else None,
    )


def code_change(scope: Scope, version: PromptVersion) -> Comparison:
    return Comparison(
        _("The code's prompt then"),
        _("The code's prompt now"),
        compare(version.base_text, scope.base_text),
    )


def provider_name(version: PromptVersion | None) -> str:
    return version.provider if version and version.provider else _("As in the code")
