"""What a message may carry beside its text, in a form that knows no service."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal, get_args

from ..engine.errors import InvalidInput, LimitExceeded
from ..engine.messages import File, Image
from ..engine.support.values import clean_text
from ..engine.wording import Code

#: In any chat. A transport may allow less.
MAX_CHOICES = 30
MAX_CHOICE_LENGTH = 256

ButtonKind = Literal["quick_reply", "url", "copy_code"]


@dataclass(frozen=True)
class Choice:
    """A button, or a row of a menu. When it is chosen, the agent reads all three fields."""

    title: str
    #: By default, the title.
    id: str = ""
    #: Shown under the title in a menu.
    description: str = ""

    def __post_init__(self) -> None:
        vars(self).update({name: _one_line(value) for name, value in vars(self).items()})
        if not self.title:
            raise InvalidInput(Code.UNTITLED_CHOICE())
        vars(self)["id"] = self.id or self.title


@dataclass(init=False)
class Choices:
    """The base class of `Buttons` and `Menu`."""

    kind: ClassVar[str]
    options: tuple[Choice, ...]
    label: str

    def __init__(self, options: Iterable[Choice | str], *, label: str = "") -> None:
        if isinstance(options, str | Choice):
            raise InvalidInput(f'Give the options as a list: {type(self).__name__}(["Yes", "No"]).')
        self.options = tuple(each if isinstance(each, Choice) else Choice(each) for each in options)
        self.label = _one_line(label)
        check_count(self.options, MAX_CHOICES)
        check_distinct([option.id for option in self.options])

    def as_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "label": self.label, "options": list(map(asdict, self.options))}

    def as_text(self) -> str:
        """Return the options as lines to answer by number, for a chat that has nothing to tap."""
        rows = (" - ".join(filter(None, [each.title, each.description])) for each in self.options)
        mark = "{}. " if self._is_numbered else "- "
        return "\n".join(mark.format(number) + row for number, row in enumerate(rows, 1))

    def typed(self, number: int) -> Choice | None:
        """Return the option that a number stands for in `as_text`."""
        if self._is_numbered:
            return dict(enumerate(self.options, 1)).get(number)
        return next((each for each in self.options if each.title == str(number)), None)

    @property
    def _is_numbered(self) -> bool:
        # With "1. 2" and "2. 4", an answer of "2" could mean either.
        return not any(option.title.isdecimal() for option in self.options)


class Buttons(Choices):
    """Reply buttons under a message: `Buttons(["Yes", "No"])`."""

    kind = "buttons"

    def __init__(self, options: Iterable[Choice | str]) -> None:
        super().__init__(options)


class Menu(Choices):
    """A list to choose one row from. `label` is the text of the button that opens it."""

    kind = "menu"

    def __init__(self, options: Iterable[Choice | str], *, label: str = "") -> None:
        super().__init__(options, label=label)


def choices_from(stored: dict[str, Any]) -> Buttons | Menu:
    options = [Choice(**option) for option in stored["options"]]
    is_menu = stored["kind"] == Menu.kind
    return Menu(options, label=stored["label"]) if is_menu else Buttons(options)


@dataclass(frozen=True)
class TemplateButton:
    """The parameter of a template's button: a reply's payload, a URL's end, or a code to copy."""

    kind: ButtonKind
    value: str

    def __post_init__(self) -> None:
        if self.kind not in (kinds := get_args(ButtonKind)):
            raise InvalidInput(f"{self.kind!r} is no kind of button. Use {', '.join(kinds)}.")
        if not (value := clean_text(str(self.value)).strip()):
            raise InvalidInput("A template's button needs a value. For one that takes none: None.")
        vars(self)["value"] = value


@dataclass(frozen=True, kw_only=True)
class Template:
    """A message that the service has approved, and the values for its gaps."""

    name: str
    #: Empty for the transport's default.
    language: str = ""
    params: list[str] | dict[str, str] = field(default_factory=list)
    #: The parameter of a text header, in a dict if it is named; or the file of a media header.
    header: str | dict[str, str] | Image | File | None = None
    #: In the template's order, with None for a button that takes no parameter.
    buttons: Sequence[TemplateButton | None] = ()


def check_count(options: Sequence[object], limit: int) -> None:
    if not 0 < len(options) <= limit:
        raise LimitExceeded(Code.CHOICE_COUNT(count=len(options), limit=limit))


def check_length(text: str, limit: int) -> None:
    if len(text) > limit:
        raise LimitExceeded(Code.LONG_LABEL(text=text[:80], length=len(text), limit=limit))


def check_distinct(texts: Sequence[str]) -> None:
    if repeated := next((text for text in texts if texts.count(text) > 1), None):
        raise InvalidInput(Code.REPEATED_CHOICE(text=repeated))


def _one_line(value: object) -> str:
    text = " ".join(clean_text("" if value is None else str(value)).split())
    check_length(text, MAX_CHOICE_LENGTH)
    return text
