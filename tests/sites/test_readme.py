import re

from tests.support.processes import ROOT

INDEX = ROOT / "docs/README.md"
PAGES = set(ROOT.glob("docs/**/*.md"))


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links_of(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", prose):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page).lower())
    return {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}


def test_the_index_lists_every_page():
    assert PAGES - {target for target, _ in links_of(INDEX)} == {INDEX}


def test_links_lead_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in [ROOT / "README.md", *sorted(PAGES)]
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)
