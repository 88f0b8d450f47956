"""An upload and a conflict, in Chromium and under a strict CSP."""

from tests.admin.test_browser import STRICT, wsgi_server
from tests.memory.helpers import read_uploads
from tests.support.browser import expect, sign_in
from thena_django.memory import MemoryScope, add_document, edit_entry

from .helpers import ADMIN

FAQ = MemoryScope(dataset="faq")


def test_staff_watch_an_upload_and_settle_its_conflict(transactional_db, settings, page, boss):
    settings.MIDDLEWARE = STRICT["MIDDLEWARE"]
    entry = add_document(FAQ, "Exam,Fee\nScan,100\n", "fees.csv").passages().get()
    edit_entry(FAQ, entry.pk, text="A scan costs 110.")
    files = {"fees.csv": b"Exam,Fee\nScan,120\nVaccine,90\n", "rules.pdf": b"No PDF"}
    with wsgi_server() as server:
        sign_in(page, server.url, boss)
        page.goto(f"{server.url}{ADMIN}/document/add/?dataset=faq")
        page.get_by_label("Files").set_input_files(
            [
                {"name": name, "mimeType": "text/plain", "buffer": data}
                for name, data in files.items()
            ]
        )
        page.get_by_role("button", name="Upload").click()
        rows = page.locator("#thena-rows")
        expect(rows).to_contain_text("Queued")
        read_uploads()
        expect(rows).to_contain_text("1 conflict")
        expect(rows).to_contain_text("Refused")
        page.get_by_role("link", name="fees.csv").click()
        page.get_by_role("button", name="Keep the correction").click()
        expect(page.locator("#thena-document")).not_to_contain_text("The file now says")
        expect(page.locator("#thena-document")).to_contain_text("A scan costs 110.")
        page.close()
