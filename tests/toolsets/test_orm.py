"""Read-only tools over a queryset."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from django.db.models import DecimalField, F, Value
from django.db.models.functions import Cast

from project.clinic.models import Appointment, Doctor, Patient, Slot
from tests.checks.helpers import found as check
from thena_django import DefinitionError, RunFailed, current_phone, current_user, run
from thena_django.orm import queryset_tools
from thena_django.testing import call

from .helpers import answers_to, desk, last_step, offered

ANA, BIA = "+5511900000001", "+5511900000002"
FIELDS = ["id", "slot__starts_at", "slot__doctor__name", "patient__language", "slot", "fee"]


def own():
    fee = Cast(F("id") * Value(10), DecimalField(max_digits=8, decimal_places=2))
    return Appointment.objects.filter(patient__phone=current_phone(required=True)).annotate(fee=fee)


@pytest.fixture
def ask(model, settings):
    """Ana has the appointments 1 to 3, on those days of March at 01:00 UTC. Bia has 4."""
    settings.TIME_ZONE = "America/Sao_Paulo"
    ana, bia = (Patient.objects.create(phone=each, language="pt_BR") for each in (ANA, BIA))
    for day, name in enumerate(["Rui Costa", "Eva Costa", "Rui 100%", "Rui Lima"], 1):
        doctor = Doctor.objects.create(name=name, specialty="Secret")
        slot = Slot.objects.create(doctor=doctor, starts_at=datetime(2031, 3, day, 1, tzinfo=UTC))
        Appointment.objects.create(pk=day, slot=slot, patient=bia if day == 4 else ana)
    desk(queryset_tools(own, fields=FIELDS, limit=2))
    return lambda *calls: answers_to(model, *calls, phone_number=ANA)


def search(**arguments):
    return call("search_appointment", **arguments)


def test_a_search_narrows_the_runs_own_rows(ask):
    cases = [
        (search(query="rui"), [1, 3]),
        (search(query="costa\0 RUI"), [1]),
        (search(query="%"), [3]),
        (search(query="Lima"), []),
        (search(query="Secret"), []),
        (search(where={"id": 4}), []),
        (search(where={"slot__doctor__name": "eva costa"}), [2]),
        (search(where={"slot__starts_at": "2031-03-01"}), [2]),
        (search(where={"slot__starts_at_max": "2031-03-01"}), [1, 2]),
        (search(where={"slot__starts_at_min": "2031-03-01T22:00"}), [2, 3]),
        (search(where={"fee_min": 20.5, "patient__language": "pt_BR"}), [3]),
        (search(where='{"fee_max": "10"}'), [1]),
        (search(order_by="-fee"), [3, 2]),
    ]
    answers = ask(*(each for each, _ in cases))
    found = [{"rows": []} if each == "Nothing was found." else json.loads(each) for each in answers]
    assert [[row["id"] for row in each["rows"]] for each in found] == [ids for _, ids in cases]
    assert ["note" in each for each in found] == [False] * (len(cases) - 1) + [True]


def test_a_look_up_gives_the_named_fields_of_the_runs_own_row(ask, model):
    mine, hers = ask(call("get_appointment", key=1), call("get_appointment", key=4))
    row = json.loads(mine)
    assert Decimal(row.pop("fee")) == 10 and hers == "Nothing was found."
    assert row == {
        "id": 1,
        "slot__starts_at": "2031-02-28T22:00:00-03:00",
        "slot__doctor__name": "Rui Costa",
        "patient__language": "pt_BR",
        "slot": Appointment.objects.get(pk=1).slot_id,
    }
    where = offered(model)["search_appointment"].parameters["properties"]["where"]
    assert where["properties"]["patient__language"]["enum"] == ["en_US", "pt_BR"]


def test_no_other_field_relation_or_lookup_can_be_reached(ask):
    others = [
        "patient__phone",
        "slot__doctor__specialty",
        "slot__doctor__name__regex",
        "_connector",
    ]
    refused = ask(
        *(search(where={name: "x"}) for name in others),
        *(search(order_by=name) for name in [*others, "?"]),
        search(limit=100),
        search(fields=["patient__phone"]),
        search(query="a" * 201),
        call("get_appointment", key={"gt": 0}),
    )
    assert {each.partition(":")[0] for each in refused} == {"Invalid arguments"}
    assert ask(
        search(where={"slot__starts_at": "2031-02-30"}),
        search(where={"slot": 2**63}),
        search(query="a " * 11),
    ) == [
        "'2031-02-30' is not a valid value of slot__starts_at.",
        "9223372036854775808 is out of range for slot.",
        "Search for at most 10 words.",
    ]


def test_sorting_by_a_relation_reaches_none_of_its_fields(ask):
    Slot.objects.filter(appointment=3).update(starts_at=datetime(2030, 1, 1, tzinfo=UTC))
    desk(queryset_tools(own, fields=["id", "slot"]))
    (answer,) = ask(search(order_by="slot"))
    assert [row["id"] for row in json.loads(answer)["rows"]] == [1, 2, 3]


def test_a_run_for_nobody_gets_no_tools(ask, model):
    answers_to(model)
    assert not offered(model)
    assert last_step("agent").meta["unavailable_toolsets"][0].startswith("own: There is no phone")


def test_a_check_finds_bad_fields_with_no_query():
    def mine():
        return Patient.objects.filter(user=current_user(required=True))

    bad = ["nmae", "appointment__id", "user__groups", "name__lower"]
    desk(
        *(queryset_tools(mine, fields=["id", each]) for each in bad),
        queryset_tools(own, fields=FIELDS, search_fields=["slot"]),
        queryset_tools(lambda: own()[:5], fields=FIELDS),
        queryset_tools(own, fields=FIELDS),
        queryset_tools(lambda: Appointment.objects.none(), fields=FIELDS),
        queryset_tools(lambda: Patient.objects.get().appointment_set, fields=["id"]),
    )
    problems = [each for each in check() if "queryset_tools" in each]
    expected = [
        "'appointment__id' in the fields of queryset_tools() has many values",
        "'name__lower' in the fields of queryset_tools() goes on past a field",
        "is no field of Patient. | Did you mean 'name'",
        "'slot' in the search_fields of queryset_tools() is a relation",
        "'user__groups' in the fields of queryset_tools() has many values",
        "is sliced or combined",
    ]
    assert all(part in each for part, each in zip(expected, problems, strict=True)), problems


def test_a_bad_field_that_no_check_can_see_fails_the_run_by_name(model):
    desk(queryset_tools(lambda ctx: ctx.run_id and Patient.objects, fields=["id", "nmae"]))
    with pytest.raises(RunFailed, match=r"'nmae'.*is no field of Patient"):
        run("desk", "Oi")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"queryset": Patient.objects.all()}, "got a QuerySet, not a plain function"),
        ({"fields": []}, "got no fields"),
        ({"fields": "__all__"}, "List names"),
        ({"search_fields": ["phone"]}, "in search_fields but not in fields"),
        ({"limit": 0}, "from 1 to 1,000"),
    ],
)
def test_a_bad_option_is_named(options, problem):
    with pytest.raises(DefinitionError, match=problem):
        queryset_tools(**{"queryset": own, "fields": ["id"]} | options)
