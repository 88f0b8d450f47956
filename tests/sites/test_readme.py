import re

import pytest

from tests.support.processes import ROOT


def links_of(page):
    return re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text())


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}
    assert pages <= {target for target, _ in links_of(ROOT / "README.md")}


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md", "docs/security.md"])
def test_links_lead_somewhere(name):
    page = ROOT / name
    for target, anchor in links_of(page):
        found = page.parent / target if target else page
        assert found.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", found.read_text().lower())
            assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}
