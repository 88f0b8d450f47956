import asyncio
from datetime import timedelta

from django.db.models import F
from django.test import Client
from django.utils import timezone

from tests.admin.helpers import ADMIN, make_user
from thena_django import ambient, hand_off
from thena_django.models import Conversation, NoticeDelivery, Worker
from thena_django.notices.poller import send_due_notices

SITE = "https://clinic.example"
DESK = {"EMAIL": ["desk@clinic.example"]}


def send():
    """Do what a worker does at its next look."""
    asyncio.run(send_due_notices())


def let_pass(**time):
    span = timedelta(**time)
    NoticeDelivery.objects.update(due_at=F("due_at") - span, batched_at=F("batched_at") - span)


def make_worker(name, seconds_left):
    at = timezone.now() + timedelta(seconds=seconds_left)
    return Worker.objects.create(name=name, capacity=1, heartbeat_at=at, expires_at=at)


def ask_for_a_person(session_id="s-ana", reason="Toothache", **contact):
    with ambient(session_id=session_id, **contact):
        hand_off(reason)
    return Conversation.objects.get(session_id=session_id)


def signed_in(*permissions, **columns):
    client = Client()
    client.force_login(make_user(f"{len(permissions)} {columns}", *permissions, **columns))
    return client


def badges(client):
    found = client.get(f"{ADMIN}/notice/badges/").json()["badges"]
    return {badge["kind"]: badge["count"] for badge in found}
