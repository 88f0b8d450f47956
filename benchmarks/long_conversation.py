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
ROUNDS = 200
WARM_UP = 10
MOST = 1.2
#: Question, tool call, result, answer.
EXCHANGE = ("user", "assistant", "tool", "assistant")


def fill(session_id, length):
    from thena_django.engine.history import sequence_of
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


def measure():
    """Milliseconds from `run()` to the model's call, by length. The two take turns."""
    from thena_django import Agent, register, run
    from thena_django.models import Run
    from thena_django.testing import scripted

    register("desk")(type("Desk", (Agent,), {"prompt": "You are the receptionist."}))
    for length in LENGTHS:
        fill(str(length), length)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    times = {length: [] for length in LENGTHS}
    with scripted(default=lambda request: str(time.perf_counter())) as model:
        for _ in range(WARM_UP + ROUNDS):
            for length in LENGTHS:
                began = time.perf_counter()
                result = run("desk", "Oi", session_id=str(length))
                times[length].append((float(result.reply) - began) * 1000)
                if len(model.requests.pop().messages) < 50:
                    sys.exit("The model was not sent a full history.")
                Run.objects.filter(pk=result.run_id).delete()  # The length stays as it is.
    return [statistics.median(times[length][WARM_UP:]) for length in LENGTHS]


def main():
    with site(embedder=None):
        short, long = measure()
        print(f"{connection.vendor}, median of {ROUNDS} runs, from run() to the model's call")
    print(f"{LENGTHS[0]:>6,} messages: {short:.1f} ms\n{LENGTHS[1]:>6,} messages: {long:.1f} ms")
    print(f"ratio: {long / short:.2f} (at most {MOST})")
    sys.exit(long / short > MOST)


if __name__ == "__main__":
    main()
