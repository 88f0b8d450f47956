"""Reads files that real programs saved, from the folder that THENA_DOCUMENT_SAMPLES names."""

import os
from pathlib import Path

import pytest

from thena_django.memory.readers import Size, Unreadable, read_file

FOLDER = os.environ.get("THENA_DOCUMENT_SAMPLES", "")
pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="THENA_DOCUMENT_SAMPLES does not name a folder."),
    pytest.mark.usefixtures("quick_readers"),
]


@pytest.mark.parametrize(
    ("name", "page", "present", "absent"),
    [
        ("paper.pdf", 1, "seek reasoning, observations", "languagemodels"),
        (
            "borderless-table.pdf",
            1,
            "SKU-9201\nExpected: 780\nActual: 778\nStatus: OK",
            "Location: 780",
        ),
        ("borderless-table.pdf", 2, "Value: $18,720.00\nNotes: Critical", "Audit: Critical"),
        ("paper.docx", None, " > Abstract\nAutoGen is", "base64"),
        ("sheets.xlsx", None, "ColA: 9\nColB: 10", "Sheet1"),
        ("blog.html", None, " > Experiment Setup\n", "Recent posts"),
    ],
)
def test_a_real_file(name, page, present, absent):
    passages = read_file(Path(FOLDER, name), Size())
    assert {each.page for each in passages if present in each.text} == {page}
    assert not any(absent in each.text for each in passages)


def test_a_real_scan():
    with pytest.raises(Unreadable, match="may be a scan"):
        read_file(Path(FOLDER, "scan-with-no-text.pdf"), Size())
