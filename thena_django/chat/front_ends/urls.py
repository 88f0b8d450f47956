"""The front ends' addresses, which `chat.urls` includes."""

from django.urls import path

from . import views

urlpatterns = [
    path("ag-ui", views.run_ag_ui, name="ag_ui"),
    path("ai-sdk", views.send_ai_sdk, name="ai_sdk"),
    path("ai-sdk/messages", views.list_ai_sdk_messages, name="ai_sdk_messages"),
    path("ai-sdk/<str:client_id>/stream", views.resume_ai_sdk, name="ai_sdk_stream"),
]
