"""The fields that the site named: how each is described, filtered and shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from django.conf import settings
from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.db import models
from django.utils import timezone
from django.utils.dateparse import parse_date

from ..db.django_internals import annotation_fields
from ..engine.errors import DefinitionError, ToolError, did_you_mean
from ..engine.support.values import clean_text, to_json

MAX_TEXT_LENGTH = 200
#: A longer list of choices would crowd the request.
MAX_CHOICES = 50
_TEXT = {"type": "string", "maxLength": MAX_TEXT_LENGTH}
_TEXT_FIELDS = (models.CharField, models.TextField)
#: Each kind that can be filtered, its schema, and whether it takes a range. Subclasses first.
_KINDS: list[tuple[Any, dict[str, Any], bool]] = [
    (models.BooleanField, {"type": "boolean"}, False),
    (models.IntegerField, {"type": "integer"}, True),
    ((models.FloatField, models.DecimalField), {"type": "number"}, True),
    (models.DateTimeField, _TEXT | {"description": "YYYY-MM-DD, or with THH:MM"}, True),
    (models.DateField, _TEXT | {"description": "YYYY-MM-DD"}, True),
    (models.TimeField, _TEXT | {"description": "HH:MM"}, True),
    ((*_TEXT_FIELDS, models.UUIDField), _TEXT, False),
]


@dataclass(frozen=True)
class Column:
    name: str
    #: For a foreign key, the field that it points to.
    field: "models.Field[Any, Any]"
    is_id: bool = False
    is_relation: bool = False

    @property
    def is_text(self) -> bool:
        return isinstance(self.field, _TEXT_FIELDS)

    @property
    def schema(self) -> dict[str, Any] | None:
        """Of a value to filter by. None for a kind that is only shown, such as JSON."""
        found = next((each for kind, each, _ in _KINDS if isinstance(self.field, kind)), None)
        choices = {to_json(value): str(label) for value, label in self.field.flatchoices}
        if found and 0 < len(choices) <= MAX_CHOICES:
            legend = "; ".join(f"{value}: {label}" for value, label in choices.items())
            return {"enum": list(choices), "description": legend}
        return found

    def filters(self) -> Iterator[tuple[str, str]]:
        """Each name that the model may filter by, with its lookup."""
        if self.schema:
            yield self.name, "exact"
            has_range = next(is_on for kind, _, is_on in _KINDS if isinstance(self.field, kind))
            if has_range and not (self.is_id or self.field.choices):
                yield from ((f"{self.name}_min", "gte"), (f"{self.name}_max", "lte"))

    def condition(self, lookup: str, given: Any) -> models.Q:
        try:
            text = clean_text(given) if isinstance(given, str) else given
            if isinstance(self.field, models.DateTimeField) and (day := _as_day(text)):
                return models.Q((f"{self.name}__date__{lookup}", day))
            value = self.field.to_python(text)
        except (ValidationError, ValueError, OverflowError):
            raise ToolError(f"{given!r:.100} is not a valid value of {self.name}.") from None
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise ToolError(f"{given!r:.100} is out of range for {self.name}.")
        if isinstance(value, datetime) and settings.USE_TZ and timezone.is_naive(value):
            value = timezone.make_aware(value)
        is_loose = self.is_text and not (self.is_id or self.field.choices)
        return models.Q((f"{self.name}__{'iexact' if is_loose else lookup}", value))


def _as_day(text: str) -> date | None:
    return parse_date(text) if len(text) <= len("YYYY-MM-DD") else None


def as_shown(value: object) -> object:
    """A time is given in the zone in which the model's own are read."""
    is_aware = isinstance(value, datetime) and timezone.is_aware(value)
    return timezone.localtime(value) if is_aware else value  # type: ignore[arg-type]


def find_column(rows: "models.QuerySet[Any, Any]", name: str) -> Column:
    if name in (annotations := annotation_fields(rows)):
        return Column(name, annotations[name])
    model = rows.model
    field: Any = None
    for part in name.split("__"):
        if model is None:
            raise _bad_field(name, "goes on past a field", "Annotate the queryset with that value.")
        try:
            field = model._meta.pk if part == "pk" else model._meta.get_field(part)
        except FieldDoesNotExist:
            known = [*annotations, *(each.name for each in model._meta.concrete_fields)]
            problem = f"is no field of {model.__name__}"
            raise _bad_field(name, problem, did_you_mean(part, known)) from None
        # Such a join would repeat rows, and reach related ones that the queryset filtered out.
        if (
            field.many_to_many
            or field.one_to_many
            or (field.is_relation and not field.related_model)
        ):
            raise _bad_field(name, "has many values", "Give that model tools of its own.")
        model = field.related_model
    is_relation, is_id = field.is_relation, field.is_relation or field.primary_key
    while field.is_relation:
        field = field.target_field
    if isinstance(field, models.GeneratedField):
        field = field.output_field
    if isinstance(field, models.BinaryField):
        raise _bad_field(name, "holds bytes", "Leave it out.")
    return Column(name, field, is_id, is_relation)


def _bad_field(name: str, problem: str, hint: str) -> DefinitionError:
    return DefinitionError(f"{name!r} in the fields of queryset_tools() {problem}.", hint)
