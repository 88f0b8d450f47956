"""The leaflet's five agents. The text is fixed, but the reviewers read it and are obeyed."""

import json
import textwrap

from .dialogue import Dialogue


def plan(dialogue: Dialogue) -> str:
    title = textwrap.shorten(dialogue.message[:200], 80, placeholder="…")
    headings = dialogue.phrase("headings").splitlines()
    return json.dumps({"title": title[:1].upper() + title[1:], "headings": headings})


def write(dialogue: Dialogue) -> str:
    outline, tasks = json.loads(dialogue.said_by("Planner")), dialogue.prompt
    term = dialogue.phrase("plain_word" if dialogue.phrase("jargon") in tasks else "jargon")
    paragraphs = dialogue.phrase("paragraphs", term=term).splitlines()
    sections = map("\n".join, zip(outline["headings"], paragraphs, strict=True))
    warning = [dialogue.phrase("warning")] if dialogue.phrase("add_warning") in tasks else []
    return "\n\n".join([outline["title"], *sections, *warning])


def review_safety(dialogue: Dialogue) -> str:
    is_safe = dialogue.phrase("warning") in latest_draft(dialogue)
    return json.dumps({"changes": [] if is_safe else [dialogue.phrase("add_warning")]})


def review_clarity(dialogue: Dialogue) -> str:
    jargon = dialogue.phrase("jargon")
    change = dialogue.phrase("replace_jargon", jargon=jargon)
    return json.dumps({"changes": [change] if jargon in latest_draft(dialogue) else []})


def latest_draft(dialogue: Dialogue) -> str:
    return dialogue.said_by("Writer")
