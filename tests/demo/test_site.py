"""Settings, the seed command and the clinic's admin."""

import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from io import StringIO

import pytest
from django.contrib.auth import authenticate
from django.core.management import call_command

from project.clinic.models import Appointment, Patient, Slot
from project.secret_key import stored_secret_key
from thena_django.models import MemoryEntry

from .helpers import ANA, BRUNO, booked, slot_at
from .site import manage, serve


def seed():
    call_command("seed_clinic", "--admin", "admin", stdout=(output := StringIO()))
    return output.getvalue()


def test_seeding_again_keeps_the_password_the_slots_and_the_bookings(db):
    password = re.search(r"Password: (\S+)", seed())[1]
    Appointment.objects.create(slot=slot_at(1), patient=Patient.objects.create(phone=ANA))
    slots, passages = list(Slot.objects.all()), set(MemoryEntry.objects.all())
    assert "changepassword admin" in seed()
    assert authenticate(username="admin", password=password).is_superuser
    assert list(Slot.objects.all()) == slots
    assert set(MemoryEntry.objects.all()) == passages != set()
    assert booked() == [slot_at(1)]


def test_the_secret_key_is_made_once_and_is_private(tmp_path):
    path = tmp_path / "key"
    with ThreadPoolExecutor(8) as pool:
        [key] = set(pool.map(stored_secret_key, [path] * 8))
    assert len(key) >= 50
    assert path.stat().st_mode & 0o077 == 0
    assert list(tmp_path.iterdir()) == [path]


def get(server, path, scheme="https"):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=20)
    connection.request("GET", path, headers={"Host": "clinic.test", "X-Forwarded-Proto": scheme})
    response = connection.getresponse()
    return response.status, response.getheader("Location") or response.read().decode()


def test_production_passes_the_deploy_check_and_serves_its_static_files(
    transactional_db, tmp_path, cloud
):
    production = {
        "ALLOWED_HOSTS": "clinic.test",
        "STATIC_ROOT": str(tmp_path),
        "SECRET_KEY": secrets.token_urlsafe(50),
        "WHATSAPP_BASE_URL": cloud.inbox()["OPTIONS"]["base_url"],
        "WHATSAPP_APP_SECRET": "s",
        "WHATSAPP_VERIFY_TOKEN": "v",
        "WHATSAPP_ACCESS_TOKEN": "t",
        "WHATSAPP_PHONE_NUMBER_ID": "1",
    }
    manage("check", "--deploy", "--fail-level", "WARNING", **production)
    manage("collectstatic", "--no-input", **production)
    with serve(**production) as server:
        assert get(server, "/", "http") == (301, "https://clinic.test/")
        assert get(server, "/") == (302, "/accounts/login/?next=/")
        assert get(server, "/simulator/")[0] == get(server, "/thena/webhooks/simulator/")[0] == 404
        handshake = "/thena/webhooks/clinic/?hub.mode=subscribe&hub.verify_token=v&hub.challenge=7"
        assert get(server, handshake) == (200, "7")
        styles = re.search(r"/static/clinic/site\.\w+\.css", get(server, "/accounts/login/")[1])
        assert "color-scheme" in get(server, styles[0])[1]


@pytest.fixture
def appointment(clinic):
    return Appointment.objects.create(slot=slot_at(1), patient=Patient.objects.create(phone=ANA))


@pytest.mark.parametrize(
    ("model", "query", "shown"),
    [
        ("doctor", "cardio", "Dr. Rafael Lima"),
        ("patient", "0001", ANA),
        ("slot", "Costa", "icon-yes"),
        ("appointment", "900000001", "Dr. Helena Costa"),
    ],
)
def test_staff_can_search_the_clinics_tables(admin_client, appointment, model, query, shown):
    assert shown in admin_client.get(f"/admin/clinic/{model}/", {"q": query}).text


def test_staff_cannot_add_a_patient_again_without_the_ninth_digit(admin_client):
    Patient.objects.create(phone="+5511987654321")
    response = admin_client.post("/admin/clinic/patient/add/", {"phone": "+551187654321"})
    assert "already exists" in response.text


def test_staff_cannot_double_book_until_they_cancel(admin_client, appointment):
    second = {"slot": appointment.slot.pk, "patient": Patient.objects.create(phone=BRUNO).pk}
    assert "That slot is taken." in admin_client.post("/admin/clinic/appointment/add/", second).text
    cancel = {"action": "cancel", "_selected_action": appointment.pk}
    admin_client.post("/admin/clinic/appointment/", cancel)
    admin_client.post("/admin/clinic/appointment/add/", second)
    assert (booked(ANA), booked(BRUNO)) == ([], [appointment.slot])
