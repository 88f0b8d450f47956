"""Joins the inboxes to runs and workers. The app imports this when it is ready."""

from ..execution import worker
from ..models.transitions import runs_ending
from .duties import deliver_messages, hand_back_idle, receive_messages
from .replies import queue_replies

runs_ending.connect(queue_replies)
worker.duties += [receive_messages, deliver_messages, hand_back_idle]
