"""Builds small PDF, Word and Excel files."""

import io
import zlib
from zipfile import ZIP_DEFLATED, ZipFile

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def at(x, y, text, size=10, bold=False):
    """Draw a text, `y` points from the top of the page."""
    font = "B" if bold else "R"
    return f"BT /{font} {size} Tf {x} {792 - y} Td <{text.encode('cp1252').hex()}> Tj ET"


def row(y, *cells, bold=False):
    return "\n".join(at(72 + 150 * n, y, cell, bold=bold) for n, cell in enumerate(cells))


def frame(x, y, width, height):
    return f"{x} {792 - y - height} {width} {height} re S"


PICTURE = "q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"


def pdf(*pages, trailer=""):
    """Each page is a list of drawings, or a compressed stream."""
    font = "<</Type/Font/Subtype/Type1/BaseFont/{}/Encoding/WinAnsiEncoding>>".format
    fonts = f"<</Font<</R {font('Helvetica')}/B {font('Helvetica-Bold')}>>>>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/Resources {fonts}>>".encode(),
    ]
    for page in pages:
        stream = page if isinstance(page, bytes) else zlib.compress("\n".join(page).encode())
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents %d 0 R>>"
            % (len(objects) + 2),
            b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(stream), stream),
        ]
    data, table = b"%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    end = (
        f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(data)}\n%%EOF"
    )
    return data + (table + end).encode()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, style=""):
    properties = f'<w:pPr><w:pStyle w:val="{style}"/></w:pPr>' if style else ""
    return f"<w:p>{properties}{content if '<' in content else run(content)}</w:p>"


def word_table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in each) for each in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{each}</w:tr>' for each in cells)}</w:tbl>"


def docx(*body):
    # As Word in Portuguese saves them: the ids are translated, and the names are not.
    names = {"Ttulo": "Title", "Ttulo1": "heading 1", "Ttulo2": "heading 2", "Sumrio1": "toc 1"}
    styles = "".join(
        f'<w:style w:type="paragraph" w:styleId="{id}"><w:name w:val="{name}"/></w:style>'
        for id, name in names.items()
    )
    document = f"<w:document {W}><w:body>{''.join(body)}</w:body></w:document>"
    return archive(
        {"word/document.xml": document, "word/styles.xml": f"<w:styles {W}>{styles}</w:styles>"}
    )


def archive(parts):
    with ZipFile(data := io.BytesIO(), "w", ZIP_DEFLATED) as written:
        for name, content in parts.items():
            written.writestr(name, content)
    return data.getvalue()


def xlsx(rows, adjust=lambda sheet: None):
    from openpyxl import Workbook

    book = Workbook()
    for each in rows:
        book.active.append(each)
    adjust(book.active)
    book.save(data := io.BytesIO())
    return data.getvalue()
