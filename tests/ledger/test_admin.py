"""The breakdown and its export, under the access policy."""

import csv
import io
from datetime import timedelta

import pytest

from tests.admin.helpers import ADMIN, by_tenant, make_user, queued, text_of
from thena_django.ledger.entries import today

from .helpers import spend

pytestmark = pytest.mark.django_db
DASHBOARD, PAGE, CSV = (
    f"{ADMIN}/{end}/" for end in ("dashboard", "ledgerentry", "ledgerentry/csv")
)


def exported(client, delimiter=",", **query):
    content = client.get(CSV, query).content.decode("utf-8-sig")
    return list(csv.reader(io.StringIO(content, newline=""), delimiter=delimiter))


def test_each_tenants_staff_see_only_their_own(client, admin_client, configure):
    limits = {"SITE": {"DAILY_USD": 77}, "EACH_TENANT": {"MONTHLY_USD": 3}}
    configure(ACCESS_POLICY=by_tenant, CEILINGS=limits)
    spend("1", "north", model="small")
    spend("2", "north", model="<b>large</b>", unpriced_calls=1)
    spend("5", "south", workflow="secret")
    spend("40", "north", day=today() - timedelta(days=40))
    for tenant in ("north", "south"):
        queued(tenant=tenant)
    client.force_login(make_user("nurse", "view_run", "view_ledgerentry", tenant="north"))
    for url in (DASHBOARD, PAGE):
        whole, own = text_of(admin_client.get(url)), text_of(client.get(url))
        assert "$8.00+" in whole
        assert "The whole site, today $8.00 of $77.00" in whole
        assert "<b>large</b> 1 $2.00+ 66.7% small 1 $1.00 33.3%" in own
        assert "north, this month $3.00 of $3.00 Reached" in own
        assert not any(word in own for word in ("south", "secret", "$77", "$8"))
    assert "south," not in text_of(client.get(PAGE, {"tenant": "south"}))
    assert exported(client, tenant="south")[1:] == []
    since = today() - timedelta(days=40)
    assert [row[6] for row in exported(client, since=since)[1:]] == [
        f"{dollars}.0000000000" for dollars in (40, 2, 1)
    ]
    client.force_login(make_user("clerk", "view_run", tenant="north"))
    assert "Spending" not in text_of(client.get(DASHBOARD))
    assert [client.get(url).status_code for url in (PAGE, CSV)] == [403, 403]


def test_text_stays_text_in_the_export(admin_client):
    names = ["=1+1", "+5", "-5", "@A1", "\t=1", " =1", "007", "2027-01", "'a", "\uff1d1"]
    for name in [*names, 'São "A", B', "a;=1+1", "b\n=1"]:
        spend("0.0000001", name, workflow=name, model=name)
    header, *rows = exported(admin_client)
    assert header[:7] == ["day", "tenant", "workflow", "model", "calls", "tokens", "cost_usd"]
    safe = {f"'{name}" for name in names} - {"'\t=1"} | {"'\t'=1"}
    safe |= {'São "A", B', "a;'=1+1", "b\n'=1"}
    assert {tuple(row[1:7]) for row in rows} == {(n, n, n, "1", "0", "0.0000001000") for n in safe}
    assert not any(cell.startswith("=") for row in exported(admin_client, ";") for cell in row)


def test_bad_days_are_refused_with_the_cause(admin_client):
    for query, cause in [
        ({"since": "soon"}, "Enter a valid date."),
        ({"since": "0001-01-01"}, "Choose from 1 to 366 days."),
        ({"until": "2001-01-01"}, "Choose from 1 to 366 days."),
        ({"tenant": "\x00"}, "Null characters"),
    ]:
        for url in (PAGE, CSV):
            response = admin_client.get(url, query)
            assert (response.status_code, cause in response.content.decode()) == (400, True)
