"""Buttons, menus, files and templates from the site and from staff."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.execution.files.helpers import EXAM, PDF, PHOTO, PNG, parts, photo
from thena_django import File, Image, InvalidInput, erase, export_person, send
from thena_django.messaging import (
    Buttons,
    Choice,
    Contact,
    Incoming,
    Menu,
    Template,
    TemplateButton,
    Transport,
    reply,
)
from thena_django.models import Attachment, Conversation, Message, OutboundMessage

from .helpers import WORKFLOW, everything_stored, exchange, heard
from .payloads import ANA, meta, text, upsert

TO = f"+{ANA}"
SLOTS = Menu([Choice("9:00", "slot-4", "Dr Reis"), Choice("10:00", "slot-5")])
LISTED = "Which?\n\n1. 9:00 - Dr Reis\n2. 10:00"


def test_a_long_text_is_split_so_that_its_end_carries_the_buttons(cloud):
    send("clinic", TO, f"{'word ' * 300}\n\nShall I?", attachments=[Buttons(["Yes", "No"])])
    exchange()
    first, last = cloud.sent
    assert last.body["interactive"]["body"]["text"].endswith("Shall I?")
    assert f"{first.text} {last.body['interactive']['body']['text']}".count("word") == 300


def test_several_files_follow_the_text_and_later_runs_know_of_them(cloud, model):
    sheet = SimpleUploadedFile("prices.xls", b"cells")
    send("clinic", TO, "Here.", attachments=[PHOTO, sheet])
    exchange(meta(text("Thanks", user=None)))
    assert [each.body["type"] for each in cloud.sent][:3] == ["text", "image", "document"]
    names = ["rash.png", "prices.xls"]
    history = [each.content for each in model.requests[-1].messages]
    assert 'Here.\n[Sent with the files: ["rash.png", "prices.xls"]]' in history
    assert parts(model.requests[-1]) == []
    exported = export_person(phone_number=TO)["rows"]
    assert [each["filename"] for each in exported["thena_django.Attachment"]] == names
    assert {"files": names} in [each["rich"] for each in exported["thena_django.Message"]]
    erase(phone_number=TO)
    assert "rash.png" not in everything_stored()


def test_an_upload_with_no_answer_is_tried_again_and_a_lost_file_fails(cloud):
    cloud.upload_faults.append(502)
    send("clinic", TO, attachments=[PHOTO])
    exchange()
    assert (OutboundMessage.objects.get().status, cloud.sent) == ("pending", [])
    send("clinic", TO, attachments=[EXAM])
    Attachment.objects.filter(kind="document").delete()
    exchange()
    statuses = OutboundMessage.objects.order_by("pk").values_list("status", flat=True)
    assert (list(statuses), len(cloud.sent)) == (["sent", "failed"], 1)


@pytest.mark.parametrize(
    ("attachments", "problem"),
    [
        (lambda: [Buttons(["abcd"] * 2)], "Two options are both “abcd”"),
        (lambda: [Buttons(list("abcd"))], "There are 4 options. Give from 1 to 3"),
        (lambda: [Menu(list("abcdefghijk"))], "There are 11 options. Give from 1 to 10"),
        (lambda: [Menu([])], "There are 0 options"),
        (lambda: [Buttons("Yes")], "Give the options as a list"),
        (lambda: [Buttons([" "])], "no title"),
        (lambda: [Buttons(["x" * 21])], "21 characters; the limit is 20"),
        (lambda: [Buttons([Choice("a", "1"), Choice("a", "2")])], "both “a”"),
        (lambda: [Menu([Choice("a", description="x" * 73)])], "the limit is 72"),
        (lambda: [Menu(["a"], label="x" * 21)], "the limit is 20"),
        (lambda: [Menu(["a"]), Buttons(["a"])], "one Buttons or one Menu"),
        (lambda: [Image("image/png", b"GIF89a", "a.png")], "does not take files like “a.png”"),
        (lambda: [File("image/png", b"<svg>", "a.png")], "does not take"),
        (lambda: [File("", b"", "a.pdf")], "is empty"),
        (lambda: [photo("big.png", 5 * 2**20 + 1)], "the service takes 5,242,880 bytes"),
        (lambda: ["a.pdf"], "File 1 is a str"),
        (lambda: PHOTO, "must be a list"),
    ],
)
def test_what_the_service_would_refuse_is_refused_before_it_is_stored(cloud, attachments, problem):
    with pytest.raises(InvalidInput, match=problem):
        send("clinic", TO, "Which?", attachments=attachments())
    assert not Conversation.objects.exists()


def test_a_refused_reply_of_staff_takes_nothing_over(cloud, model):
    exchange(meta(text("Oi")))
    with pytest.raises(InvalidInput, match="4 options"):
        reply(Conversation.objects.get(), "Which?", attachments=[Buttons(list("abcd"))])
    assert not Conversation.objects.get().is_held


def test_evolution_gets_files_and_numbered_lines_and_a_number_chooses(evolution, model):
    send("clinic", TO, "Which?", attachments=[SLOTS, EXAM])
    exchange()
    file, question = evolution.sent
    assert (file.body["mediatype"], file.body["fileName"]) == ("document", "exam.pdf")
    assert (evolution.files[file.id], question.text) == (PDF, LISTED)
    exchange(upsert("3"), upsert("1."))
    assert heard(model)[-2:] == ["3", "1.\n[Chosen from a menu. 9:00; Dr Reis; id: slot-4]"]
    exchange(upsert("2"), upsert("2", contextInfo={"stanzaId": question.id}))
    after_another_question, quoting = heard(model)[-2:]
    assert after_another_question == "2"
    assert quoting.endswith("[Chosen from a menu. 10:00; id: slot-5]")


def test_options_that_are_numbers_are_not_numbered_again(evolution, model):
    send("clinic", TO, "How many?", attachments=[Buttons(["2", Choice("4", "table-b")])])
    exchange()
    exchange(upsert("2"), upsert("4"))
    assert evolution.texts[0] == "How many?\n\n- 2\n- 4"
    assert heard(model)[-2:] == [
        "2\n[Chosen from a menu. 2]",
        "4\n[Chosen from a menu. 4; id: table-b]",
    ]


def test_a_number_after_staff_wrote_from_the_phone_chooses_nothing(evolution):
    send("clinic", TO, "Which?", attachments=[SLOTS])
    exchange()
    exchange(upsert("How old is she?", from_me=True), upsert("2"))
    assert Message.objects.get(role="user").content == "2"


def test_a_transport_that_knows_only_text_gets_the_plain_form(db, configure):
    sent = []

    class Pager(Transport):
        def verify(self, request, body):
            return False

        def parse(self, body):
            yield Incoming(id="1", contact=Contact())

        def is_user_id(self, to):
            return to.startswith("p")

        async def send(self, outgoing):
            sent.append((outgoing.to, outgoing.text, outgoing.choices, outgoing.file))
            return "1"

    configure(INBOXES={"pager": {"BACKEND": Pager, "WORKFLOW": WORKFLOW}})
    send("pager", "p7", "Which?", attachments=[SLOTS])
    send("pager", "p7", "Here.", template="results", header=EXAM)
    exchange()
    notice = "Here.\n(The file “exam.pdf” cannot be sent in this chat.)"
    assert sent == [("p7", LISTED, None, None), ("p7", notice, None, None)]


def test_a_template_takes_a_header_and_buttons(cloud, model):
    buttons = [TemplateButton("quick_reply", "visit-7"), None, TemplateButton("url", "a/7")]
    buttons.append(TemplateButton("copy_code", "SAVE10"))
    send("clinic", TO, template="reminder", params=["a", "b"], header=PHOTO, buttons=buttons)
    named = Template(name="reminder", params=["a", "b"], header={"day": "Mon\nday"})
    reply(Conversation.objects.get(), "See you on Monday.", template=named)
    exchange()
    (header, _body, *sent), (words, _) = (e.body["template"]["components"] for e in cloud.sent)
    assert cloud.files[header["parameters"][0]["image"]["id"]] == PNG
    assert [(each["sub_type"], each["index"], *each["parameters"]) for each in sent] == [
        ("quick_reply", 0, {"type": "payload", "payload": "visit-7"}),
        ("url", 2, {"type": "text", "text": "a/7"}),
        ("copy_code", 3, {"type": "coupon_code", "coupon_code": "SAVE10"}),
    ]
    assert words["parameters"] == [{"type": "text", "text": "Mon day", "parameter_name": "day"}]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"header": "x"}, "Pass template="),
        ({"template": "t", "header": "x" * 61}, "the limit is 60"),
        ({"template": "t", "header": b"x"}, "not bytes"),
        ({"template": "t", "buttons": ["x"]}, "TemplateButton or None"),
        ({"template": "t", "attachments": [EXAM]}, "takes no attachments"),
    ],
)
def test_a_template_that_could_not_go_is_refused(cloud, options, problem):
    with pytest.raises(InvalidInput, match=problem):
        send("clinic", TO, "Oi", **options)
