"""Reads a Word document, by way of the HTML that mammoth makes of it."""

import io
import re
from zipfile import ZipFile

import mammoth
from lxml import etree

from .content import Content
from .html import blocks_of, parse
from .office import open_archive

# A title stands above the first level of headings, and a table of contents is navigation.
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level + 1}:fresh" for level in range(1, 6)),
        *(f"p.Heading{level} => h{level + 1}:fresh" for level in range(1, 6)),
        "p[style-name^='toc'] => !",
    ]
)
_IS_ON = "[not(@*='0' or @*='false' or @*='off')]"
#: Text that is hidden or struck out twice, and the prompt of a field that nobody filled in.
_UNMEANT = (
    "//*[local-name()='r'][*[local-name()='rPr']"
    f"/*[local-name()='vanish' or local-name()='dstrike']{_IS_ON}]"
    "|//*[local-name()='sdt'][*[local-name()='sdtPr']"
    f"/*[local-name()='showingPlcHdr']{_IS_ON}]//*[local-name()='r']"
)
_NEEDS_MENDING = re.compile(rb"vanish|dstrike|showingPlcHdr|fldSimple")


def read(data: bytes) -> Content:
    converted = mammoth.convert_to_html(
        _mended(open_archive(data)),
        style_map=_STYLES,
        include_embedded_style_map=False,
        convert_image=lambda image: [],
    )
    page = parse(f"<body>{converted.value}</body>".encode())
    for way_back in page.xpath("//a[contains(@href, 'note-ref-')]"):
        way_back.drop_tree()
    return Content(blocks_of(page))


def _mended(archive: ZipFile) -> io.BytesIO:
    """Return a copy without what mammoth would misread."""
    copy = io.BytesIO()
    with ZipFile(copy, "w") as written:
        for name in dict.fromkeys(archive.namelist()):
            part = b"" if "/media/" in name else archive.read(name)
            if name.endswith(".xml") and _NEEDS_MENDING.search(part):
                root = etree.fromstring(part, etree.XMLParser(resolve_entities=False))
                for run in root.xpath(_UNMEANT):
                    run.getparent().remove(run)
                etree.strip_tags(root, "{*}fldSimple")  # Or its value would go with it.
                part = etree.tostring(root)
            written.writestr(name, part)
    return copy
