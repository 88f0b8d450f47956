"""Removes from a web page what is not its content."""

import re

from lxml.html import HtmlElement

_NEVER_CONTENT = (
    *("script", "style", "template", "noscript", "svg", "iframe", "object", "canvas"),
    *("nav", "dialog", "select", "textarea"),
)
_ROLES = {"navigation", "banner", "contentinfo", "search", "menu", "menubar", "dialog"}
_MAIN = "self::main or @role='main'"
_NAVIGATION_NAME = re.compile(
    r"(?<![a-z])(nav|navbar|navigation|menu|breadcrumbs?|sidebar|footer|header|pagination|toc"
    r"|share|social|skip|hash-link|headerlink)",
    re.I,
)
_COOKIE_NOTICE = re.compile(r"cookie.?(banner|bar|consent|notice|law)", re.I)
_UNDISPLAYED = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_STRUCK_STYLE = re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.I)
_STRUCK_NAME = re.compile(
    r"(?<![:a-z])(line-through|strike-?through|(old|was)[-_]?price|price[-_]*(old|was))\b", re.I
)
_IN_HEADING = "|".join(f"ancestor::h{level}" for level in range(2, 7))
_FOLDING_NAME = re.compile(r"accordion|collaps|answer|resposta|faq|tab-?pane", re.I)


def main_content(page: HtmlElement) -> HtmlElement:
    """Return the element that has the page's content, stripped of navigation."""
    for element in list(page.iter(*_NEVER_CONTENT)):
        element.drop_tree()
    mains = [each for each in page.xpath(f"//*[{_MAIN}]") if each.text_content().strip()]
    root = mains[0] if len(mains) == 1 else page
    folded = {id for ids in root.xpath(".//@aria-controls") for id in ids.split()}
    for element in root.xpath(".//*[not(self::body)]"):
        if _is_hidden(element, folded):
            element.drop_tree()
        elif _is_struck_out(element) or (_is_navigation(element) and not _is_label(element)):
            _remove(element)
    return root


def _remove(element: HtmlElement) -> None:
    if element.tag in ("td", "th"):  # Without it, the next cells would fall under other columns.
        element[:], element.text = [], None
    else:
        element.drop_tree()


def _is_struck_out(element: HtmlElement) -> bool:
    style = element.get("style", "")
    return bool(_STRUCK_STYLE.search(style) or _STRUCK_NAME.search(_names(element)))


def _is_label(element: HtmlElement) -> bool:
    """Return whether it can be clicked, but names content: a column, a section or an answer."""
    if element.xpath("ancestor-or-self::th|self::tr/th|self::thead"):
        return True
    if len(controls := list(element.iter("a", "button"))) != 1:
        return False
    [control] = controls
    if "collapse" in (control.get("data-toggle"), control.get("data-bs-toggle")):
        return True
    # A heading's link to itself, such as ¶, is no part of it.
    is_anchor = control is element and element.tag == "a"
    return not is_anchor and bool(control.xpath(_IN_HEADING))


def _is_navigation(element: HtmlElement) -> bool:
    names = _names(element)
    if element.get("role") in _ROLES or _COOKIE_NOTICE.search(names):
        return True
    if element.tag == "button":  # Unless it is a question that unfolds its answer.
        return not element.get("aria-expanded") and not _FOLDING_NAME.search(names)
    if element.tag in ("header", "footer"):
        inside = f"ancestor::*[self::article or self::section or {_MAIN}]"
        if not element.xpath(f"{inside}|.//h1"):
            return True
    # A name alone is not enough: a restaurant's "menu" is content.
    if element.tag == "aside" or _NAVIGATION_NAME.search(names):
        linked = sum(map(_length, element.iter("a")))
        return linked > 0.6 * _length(element) and not element.xpath(".//h1")
    return False


def _is_hidden(element: HtmlElement, folded: set[str]) -> bool:
    """Return whether visitors never see it. They do see a folded answer, after a click."""
    if element.get("hidden") is None and not _UNDISPLAYED.search(element.get("style", "")):
        return False
    is_panel = element.get("id") in folded or element.get("role") in ("tabpanel", "region")
    return not is_panel and not _FOLDING_NAME.search(_names(element))


def _names(element: HtmlElement) -> str:
    return f"{element.get('id', '')} {element.get('class', '')}"


def _length(element: HtmlElement) -> int:
    return len("".join(element.text_content().split()))
