from django.apps import apps
from django.test import Client

from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation

from .payloads import credentials, encode

WORKFLOW = "messaging_desk"
URL = "/thena/webhooks/clinic/"


def post(body, *, url=URL, headers=None, expect=200):
    body = encode(body)
    headers = credentials(body) if headers is None else headers
    client = Client(enforce_csrf_checks=True)
    response = client.post(url, body, content_type="application/json", headers=headers)
    assert response.status_code == expect
    return response


def exchange(*bodies):
    """Post webhooks, and do all that follows from them."""
    for body in bodies:
        post(body)
    process_messages(deliver=True)


def heard(model):
    """The user's messages in the latest request."""
    return [each.content for each in model.requests[-1].messages if each.role == "user"]


def transcript(conversation=None):
    messages = (conversation or Conversation.objects.get()).messages.for_contact().in_order()
    return [each.content for each in messages]


def everything_stored():
    models = apps.get_app_config("thena_django").get_models()
    return repr([list(model._base_manager.values()) for model in models])
