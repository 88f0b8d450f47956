"""Notes which rows changed. This is all that runs inside the site's `save()` and `delete()`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, router, transaction
from django.db.models import Model, QuerySet, signals

from ...db.transactions import savepoint
from ...engine.errors import DefinitionError, InvalidInput
from ...engine.support.secrets import locate_error
from ...models import RowChange
from ..scope import MemoryScope
from .declaration import Declaration, declarations, registered
from .keys import key_of
from .searchable import SearchableModel

logger = logging.getLogger("thena_django")

ClassT = TypeVar("ClassT", bound=type[SearchableModel])
Changed = list[tuple[Declaration, Any]]
_BATCH = 200
_BEFORE = "_thena_related_before"


def searchable(dataset: str) -> Callable[[ClassT], ClassT]:
    """Keep the rows that a `SearchableModel` describes in `dataset`."""
    if not isinstance(dataset, str) or not dataset:
        raise DefinitionError('searchable needs the name of a dataset, as in @searchable("shop").')
    try:
        MemoryScope(dataset=dataset)
    except InvalidInput as error:
        raise DefinitionError(str(error)) from None

    def register(cls: ClassT) -> ClassT:
        if not (isinstance(cls, type) and issubclass(cls, SearchableModel)):
            raise DefinitionError(f"@searchable is for a subclass of SearchableModel, not {cls!r}.")
        registered.append(Declaration(dataset, cls()))
        if apps.models_ready:  # Otherwise the app's `ready` does it.
            connect_receivers()
        return cls

    return register


def reindex(rows: QuerySet[Any] | Iterable[Model]) -> None:
    """Have a worker index these rows after the commit, as if each had been saved."""
    pks: dict[tuple[type[Model], str], list[Any]] = {}
    if isinstance(rows, QuerySet):
        using = rows.select_for_update().db
        pks[rows.model, using] = list(rows.using(using).values_list("pk", flat=True))
    else:
        for row in rows:
            if not isinstance(row, Model) or row.pk is None:
                raise InvalidInput(f"reindex takes a queryset or saved rows, not {row!r:.50}.")
            using = row._state.db or router.db_for_write(type(row))
            pks.setdefault((type(row), using), []).append(row.pk)
    for (model, using), chosen in pks.items():
        if not any(_shares_rows(model, each) for each in _watched()):
            raise InvalidInput(f"No searchable model has or follows {model._meta.label}.")
        for start in range(0, len(chosen), _BATCH):
            batch = chosen[start : start + _BATCH]
            _note(_own(model, batch) + _related(model, batch, using), using)


def connect_receivers() -> None:
    # By sender, since a receiver for all would slow every deletion on the site.
    watched = _watched()
    for model in apps.get_models():
        if any(_shares_rows(model, each) for each in watched):
            signals.pre_save.connect(_before_save, model)
            signals.post_save.connect(_after_save, model)
            signals.pre_delete.connect(_before_delete, model)
    for declaration in declarations().values():
        for field in declaration.relations.values():
            if field.many_to_many:
                through = getattr(field, "through", None) or field.remote_field.through
                signals.m2m_changed.connect(_on_link, through)


def _watched() -> set[type[Model]]:
    return {
        model
        for each in declarations().values()
        for model in (each.model, *(field.related_model for field in each.relations.values()))
    }


def _shares_rows(one: type[Model], other: type[Model]) -> bool:
    """Whether they are the same model, or one is the other's proxy, parent or child."""
    first: Any = one._meta.concrete_model
    second: Any = other._meta.concrete_model
    return issubclass(first, second) or issubclass(second, first)


def _before_save(sender: type[Model], instance: Model, using: str, **kwargs: Any) -> None:
    # The row that it belongs to now may lose it. That is noted after the save, or with no
    # transaction a worker could come too early.
    with _never_failing(sender):
        if instance.pk is not None and (found := _related(sender, [instance.pk], using, True)):
            vars(instance)[_BEFORE] = found


def _after_save(sender: type[Model], instance: Model, using: str, **kwargs: Any) -> None:
    _note_row(instance, using, vars(instance).pop(_BEFORE, []))


def _before_delete(sender: type[Model], instance: Model, using: str, **kwargs: Any) -> None:
    # Django sends this inside the deletion's transaction, while the relations still stand.
    _note_row(instance, using, [])


def _on_link(instance: Model, action: str, using: str, **kwargs: Any) -> None:
    if action in ("post_add", "pre_remove", "pre_clear"):
        _note_row(instance, using, [])


def _note_row(row: Model, using: str, also: Changed) -> None:
    with _never_failing(model := type(row)):
        _note(also + _own(model, [row.pk]) + _related(model, [row.pk], using), using)


def _own(model: type[Model], pks: list[Any]) -> Changed:
    sharing = [each for each in declarations().values() if _shares_rows(model, each.model)]
    return [(each, pk) for each in sharing for pk in pks]


def _related(model: type[Model], pks: list[Any], using: str, may_move: bool = False) -> Changed:
    """Return the rows that reach these. With `may_move`, only by a key that these hold."""
    changed: Changed = []
    for each in declarations().values():
        for lookup, field in each.relations.items():
            if may_move and (field.concrete or field.many_to_many):
                continue
            if _shares_rows(model, field.related_model):
                rows = each.model._base_manager.using(using).filter(**{f"{lookup}__pk__in": pks})
                with savepoint(using):
                    changed += [(each, pk) for pk in rows.order_by().values_list("pk", flat=True)]
    return changed


def _note(changed: Changed, using: str) -> None:
    keys = dict.fromkeys((each, key_of(each.model, pk)) for each, pk in changed)
    if not (notes := [RowChange(**each.columns, key=key) for each, key in keys]):
        return
    if using == DEFAULT_DB_ALIAS:
        # In the change's own transaction, so that both are committed or neither is.
        _insert(notes)
    else:
        transaction.on_commit(partial(_insert_after_commit, changed[0][0].model, notes), using)


def _insert(notes: list[RowChange]) -> None:
    with savepoint():
        RowChange.objects.bulk_create(notes, _BATCH)


def _insert_after_commit(model: type[Model], notes: list[RowChange]) -> None:
    with _never_failing(model):
        _insert(notes)


@contextmanager
def _never_failing(model: type[Model]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.error(
            "A change to %s will not be indexed until `manage.py thena_index` runs. %s",
            model._meta.label,
            locate_error(error),
        )
