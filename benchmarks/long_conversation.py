"""What a run costs in a conversation of 10,000 messages, against one of 200.

    python -m benchmarks.long_conversation        # DATABASE_URL picks PostgreSQL

The model is scripted and in this process, so no request is made and its time hides nothing.
"""

import statistics
import sys
import time

from django.db import connection

from .recall_site import site

LENGTHS = (200, 10_000)
ROUNDS = 100
WARM_UP = 10
MOST = 1.2
#: Question, tool call, result, answer.
EXCHANGE = ("user", "assistant", "tool", "assistant")


def fill(session_id, length):
    from thena_django.engine.state.transcript import sequence_of
    from thena_django.models import Conversation, Message, Run

    count = length // len(EXCHANGE)
    conversation = Conversation.objects.create(session_id=session_id, last_number=2 * count)
    runs = Run.objects.bulk_create(
        Run(
            workflow="desk",
            status="completed",
            finished_at=conversation.created_at,
            conversation=conversation,
            session_id=session_id,
            number=2 * n + 1,
            exchange=2 * n + 2,
        )
        for n in range(count)
    )
    Message.objects.bulk_create(
        Message(
            conversation=conversation,
            run=run,
            exchange=run.exchange,
            sequence=sequence_of(place + 1),
            role=role,
            content="" if place == 1 else "A sentence of the usual length. " * 4,
            tool_calls=[{"name": "look_up", "id": run.pk.hex}] if place == 1 else [],
            tool_call_id=run.pk.hex if role == "tool" else "",
        )
        for run in runs
        for place, role in enumerate(EXCHANGE)
    )


def inline(session_id):
    from thena_django import run

    return run("desk", "Oi", session_id=session_id)


def queued(session_id):
    from thena_django import start
    from thena_django.testing import run_queued

    handle = start("desk", "Oi", session_id=session_id)
    run_queued()
    return handle.result()


def measure(way):
    """Median milliseconds until the model is called, by length. The two take turns."""
    from thena_django.models import Run
    from thena_django.testing import scripted

    times = {length: [] for length in LENGTHS}
    with scripted(default=lambda request: str(time.perf_counter())) as model:
        for _ in range(WARM_UP + ROUNDS):
            for length in LENGTHS:
                began = time.perf_counter()
                result = way(str(length))
                times[length].append((float(result.reply) - began) * 1000)
                if len(model.requests.pop().messages) < 50:
                    sys.exit("The model was not sent a full history.")
                Run.objects.filter(pk=result.run_id).delete()  # The length stays as it is.
    return [statistics.median(times[length][WARM_UP:]) for length in LENGTHS]


def main():
    from thena_django import Agent, register

    ratios = []
    with site(embedder=None):
        register("desk")(type("Desk", (Agent,), {"prompt": "You are the receptionist."}))
        for length in LENGTHS:
            fill(str(length), length)
        if connection.vendor == "postgresql":  # As autovacuum would have. SQLite has none.
            with connection.cursor() as cursor:
                cursor.execute("ANALYZE")
        print(f"{connection.vendor}: until the model's call, median of {ROUNDS} runs")
        for way in (inline, queued):
            short, long = measure(way)
            ratios.append(long / short)
            print(
                f"{way.__name__}: {short:.1f} ms with {LENGTHS[0]} messages, {long:.1f} ms with "
                f"{LENGTHS[1]:,}: {ratios[-1]:.2f} times (at most {MOST})"
            )
    sys.exit(max(ratios) > MOST)


if __name__ == "__main__":
    main()
