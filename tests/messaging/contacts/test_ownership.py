"""People swap a few numbers at random, and a simple model says who owns what."""

import os
import random
import re
from dataclasses import dataclass, field

import pytest

from tests.messaging.helpers import post
from tests.messaging.payloads import item, meta, text, upsert
from thena_django import send
from thena_django.messaging.testing import process_messages
from thena_django.models import Conversation, Message

T = 1_790_000_000
PEOPLE = ("ana", "bia", "caio")
LINES = [f"55218765000{number}" for number in range(5)]
STEPS = 24
SEEDS = range(int(os.environ.get("OWNERSHIP_SEEDS", "3")))


@dataclass(frozen=True)
class Service:
    """What it tells. Each tells enough for owners to be kept apart."""

    name: str
    #: The chances that a message has a user id, and that a move has a notice.
    user_ids: float
    notices: float
    late_notices: bool = False
    site_sends: bool = False


SERVICES = [
    Service("meta", user_ids=1, notices=0.6, late_notices=True),
    Service("meta", user_ids=0.5, notices=1, site_sends=True),
    Service("meta", user_ids=0, notices=1, site_sends=True),
    Service("evolution", user_ids=1, notices=0),
]


@dataclass
class World:
    service: Service
    dice: random.Random
    now: int = T
    lines: dict = field(default_factory=lambda: dict(zip(PEOPLE, LINES, strict=False)))
    moves: dict = field(default_factory=lambda: dict.fromkeys(PEOPLE, 0))
    #: Webhooks on their way, each with the (line, owner) pairs that it shows.
    delayed: list = field(default_factory=list)
    #: By line, the latest (time, owner) that the site has been shown.
    shown: dict = field(default_factory=dict)
    said: list = field(default_factory=list)
    log: list = field(default_factory=list)

    def step(self):
        self.now += 10
        person, roll = self.dice.choice(PEOPLE), self.dice.random()
        if roll < 0.3:
            self.move(person)
        elif roll < 0.45 and self.delayed:
            self.deliver(*self.delayed.pop(self.dice.randrange(len(self.delayed))))
        elif roll < 0.55 and self.service.site_sends:
            self.log.append(f"send to {person} {self.lines[person]}")
            send("clinic", f"+{self.phone(person)}", f"<{person} reminder>")
        else:
            self.write(person)

    def phone(self, person):
        line = self.lines[person]
        return self.dice.choice([line, f"{line[:4]}9{line[4:]}"])

    def user_id(self, person):
        if self.service.name == "evolution":
            return f"{PEOPLE.index(person)}@lid"
        return f"BR.{person}{self.moves[person]}"

    def write(self, person):
        user = self.user_id(person) if self.chance(self.service.user_ids) else None
        phone = None if self.service.user_ids == 1 and self.chance(0.2) else self.phone(person)
        self.said.append(words := f"<{person} {self.now - T}>")
        if self.service.name == "meta":
            body = meta(text(words, phone=phone, user=user, at=self.now))
        else:
            jid = phone and f"{phone}@s.whatsapp.net"
            body = upsert(words, jid=user, alt=jid, messageTimestamp=self.now)
        shows = {self.lines[person]: person} if phone else {}
        self.dispatch(body, shows, f"{words} {phone} {user}", may_be_late=True)

    def move(self, person):
        old_line, old_phone, old_user = self.lines[person], self.phone(person), self.user_id(person)
        self.lines[person] = self.dice.choice(sorted(set(LINES) - set(self.lines.values())))
        self.moves[person] += 1
        if self.chance(self.service.notices):
            system = {"type": "user_changed_number", "wa_id": self.phone(person)}
            if self.chance(self.service.user_ids):
                system |= {"user_id": self.user_id(person), "previous_user_id": old_user}
            body = meta(item("system", system, phone=old_phone, user=None, at=self.now))
            shows = {old_line: None, self.lines[person]: person}
            about = f"{person} moves at {self.now - T} from {old_phone} {system}"
            self.dispatch(body, shows, about, may_be_late=self.service.late_notices)

    def chance(self, of):
        return self.dice.random() < of

    def dispatch(self, body, shows, about, *, may_be_late):
        webhook = (body, {line: (self.now, owner) for line, owner in shows.items()}, about)
        if may_be_late and self.chance(0.3):
            self.delayed.append(webhook)
        else:
            self.deliver(*webhook)

    def deliver(self, body, shows, about):
        self.log.append(about)
        for _ in range(self.dice.choice([1, 1, 2])):
            post(body)
        for line, news in shows.items():
            self.shown[line] = max(news, self.shown.get(line, news), key=lambda each: each[0])
        process_messages()

    def check(self):
        story = "\n".join(self.log)
        for conversation in Conversation.objects.filter(continued_in=None):
            history = " ".join(conversation.messages.values_list("content", flat=True))
            people = set(re.findall(r"<(\w+) ", history))
            assert len(people) <= 1, story
            for phone in (conversation.reply_to, conversation.phone_number):
                line = re.sub(r"^\+?(5521)9?(\d{8})(@s.*)?$", r"\1\2", phone)
                if people and line in self.shown:
                    assert {self.shown[line][1]} == people, f"{story}\n{people} at {phone}"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("service", SERVICES, ids=lambda each: f"{each.name}-{each.user_ids}")
def test_nobody_gets_anothers_history_or_number(request, db, model, service, seed):
    request.getfixturevalue("cloud" if service.name == "meta" else "evolution")
    world = World(service, random.Random(seed))
    for _ in range(STEPS):
        world.step()
        world.check()
    for webhook in world.delayed:
        world.deliver(*webhook)
        world.check()
    heard = Message.objects.filter(role="user").values_list("content", flat=True)
    assert sorted(heard) == sorted(world.said)
