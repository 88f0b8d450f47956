"""Joins the inboxes to runs and workers. The app imports this when it is ready."""

from ..execution.transitions import runs_ending
from ..execution.worker import worker
from ..outbox.replies import queue_replies
from .pollers import deliver_messages, hand_back_idle, receive_messages

runs_ending.connect(queue_replies)
worker.duties += [receive_messages, deliver_messages, hand_back_idle]
