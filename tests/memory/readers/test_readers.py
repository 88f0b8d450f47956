"""Files as people save them give the same entries as clean ones, or an error."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thena_django.memory.readers import Size, Unreadable
from thena_django.memory.readers.passages import split_with_title

CSV = 'Serviço,Preço\nConsulta,"250,00"\n"Vacina; gripe","90,00"\n'
SEMICOLONS = 'Serviço;Preço\nConsulta;250,00\n"Vacina; gripe";90,00\n'
ROWS = ["Serviço: Consulta\nPreço: 250,00", "Serviço: Vacina; gripe\nPreço: 90,00"]
CLEAN = {
    "a.csv": (CSV, ROWS),
    "a.md": (
        "# Clínica\n\n## Horário\n\nDas 8h\nàs 18h.\n",
        ["Clínica > Horário\nDas 8h\nàs 18h."],
    ),
    "a.txt": ("Há vagas?\n\nSim – grátis.\n\nSó Pix.\n", ["Há vagas?\nSim – grátis.", "Só Pix."]),
    "a.jsonl": ('{"text": "Olá", "preço": 90.50}\n"Só Pix"\n', ["Olá\npreço: 90.50", "Só Pix"]),
}
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "spaces": lambda text: ("\n" + text.replace("\n", " \n") + "\n\n").encode(),
    "stray nul": lambda text: text.encode() + b"\x00",
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("name", CLEAN)
def test_however_it_was_saved(read, name, way):
    text, entries = CLEAN[name]
    assert read(name, SAVED[way](text)) == entries


@pytest.mark.parametrize(
    "content",
    [
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "Serviço\tPreço\nConsulta\t250,00\nVacina; gripe\t90,00",
        "Tabela de preços\n" + CSV,
        "Preços, 2026\n" + SEMICOLONS,
        "Tabela;\n;\n" + SEMICOLONS + ";\n;\n",
        CSV.replace("\n", "\n\n"),
        CSV.replace("\n", ",,\n"),
        CSV.replace("\nConsulta", "\n---,---\nConsulta"),
        CSV + "Serviço,Preço\n",
        f"```csv\n{CSV}```\n",
        ";Serviço;Preço\n;Consulta; 250,00 \n" + ';"Vacina; gripe";90,00',
    ],
)
def test_tables_as_spreadsheets_write_them(read, content):
    assert read("a.CSV", content) == ROWS


@pytest.mark.parametrize(
    "encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("text", ["Oi", "AÇÃO É ÓTIMA", "nº;R$\n1;20", "€ 5 – “x” ½ ± §"])
def test_short_or_unusual_text_is_not_taken_for_another_encoding(read, text, encoding):
    assert read("a.txt", text.encode(encoding)) == [text]


@pytest.mark.parametrize(
    "content",
    [CSV.encode("cp850"), "Привет".encode("cp1251"), "Olá\n".encode() + "Olá".encode("cp1252")],
)
def test_a_file_that_only_passes_for_windows_1252_is_not_read_silently(read, content):
    warnings = []
    read("a.txt", content, warn=warnings.append)
    assert len(warnings) == 1
    assert "a.txt was read as cp1252" in warnings[0]


def test_a_given_encoding_must_fit_and_yields_to_a_byte_order_mark(read):
    assert read("a.csv", CSV.encode("utf-8-sig"), encoding="cp850") == ROWS
    with pytest.raises(Unreadable, match="Line 2 is not valid ascii"):
        read("a.txt", "Oi\nOlá", encoding="ascii")


def test_json_lines_copied_from_a_chat(read):
    assert read("a.jsonl", '```jsonl\n{"text": "Olá"}\n```\n') == ["Olá"]


def test_notes_above_a_header_and_a_single_column(read):
    assert read("a.csv", "Por;Ana\n\nA;B;C\nx;y;z\n") == ["A: x\nB: y\nC: z"]
    assert read("a.csv", "Planos\n\nNome\nAmil\nUnimed\n") == ["Nome: Amil", "Nome: Unimed"]


def test_options_settle_what_is_ambiguous(read):
    assert read("a.csv", "Por;Ana\n\n" + SEMICOLONS, header_line=3) == ROWS
    assert read("a.csv", CSV.encode("cp850"), encoding="cp850") == ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", 'A,B\nx,"open\ny,z\n', "line 2 has a quote that is not closed"),
        ("a.csv", "A,B\nx,1\nConsulta,250,00\n", "Line 3 has a value in column 3"),
        ("a.csv", "Consulta;250,00\nVacina;90,00\n", "'250,00' is no name"),
        ("a.csv", "Por;Ana\n\n" + SEMICOLONS, "may be line 1 or line 3"),
        ("a.csv", "A,B\n", "no entries"),
        ("a.csv", b"PK\x03\x04...", "an Excel or Word file"),
        ("a.csv", CSV.encode("mac_roman"), "not valid UTF-8, UTF-16 or Windows-1252"),
        ("a.txt", "Olá".encode("utf-16")[:-1], "not valid UTF-8, UTF-16 or Windows-1252"),
        ("a.txt", b"\x89PNG\r\n\x1a\n", "control character"),
        ("a.md", "", "no entries"),
        ("a.md", "Hi\n<!-- oops\n\nPrices", "comment that begins on line 2"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2 is not JSON"),
        ("a.jsonl", '[\n {"text": "a"}\n]', "a JSON array"),
        ("a.jsonl", "[1]", "Line 1 is neither an object nor a string"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.odt", "x", "Only these kinds"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_error_names_the_file_and_the_cause(read, name, content, cause):
    with pytest.raises(Unreadable, match=f"{name}: .*{cause}"):
        read(name, content)


def test_markdown_is_split_by_its_headings(read):
    text = (
        "---\ntitle: Hidden\ntags:\n  - a\n---\nIntro.\n\nTop\n===\n\n## One ##\n\n"
        "```\n# no heading\n\n<!-- code -->\n```\n\n<!-- staff\nonly -->\n## Closed today\n"
        "## C#\nText.\n\n---\n\nMore.\n"
    )
    assert read("a.md", text) == [
        "Intro.",
        "Top > One\n```\n# no heading\n\n<!-- code -->\n```",
        "Top > Closed today",
        "Top > C#\nText.\n\nMore.",
    ]


@pytest.mark.parametrize(
    ("text", "entries"),
    [
        ('<a id="x"></a>\n# Top\nText.', ['<a id="x"></a>', "Top\nText."]),
        ("One\ntwo.\n---\nThree.", ["One\ntwo.\n\nThree."]),
        ("===\nTop\n===\nText.", ["Top\nText."]),
        ("- item\n---\n> # quoted", ["- item\n\n> # quoted"]),
        ("- ```\n  # code\n  ```\n# Top\nText.", ["- ```\n  # code\n  ```", "Top\nText."]),
        ("A <!-- b\n\n# c --> `<!-- d -->`", ["A  `<!-- d -->`"]),
        ("<!--\n```\n-->\n# Top\n3) **a** &amp; \\*", ["Top\n3) **a** &amp; \\*"]),
    ],
)
def test_markdown_keeps_its_own_lines_under_the_right_heading(read, text, entries):
    assert read("a.md", text) == entries


def test_each_piece_of_a_long_table_keeps_its_header(read):
    rows = [f"| Exam {number} | {number} |" for number in range(30)]
    pieces = read("a.md", "\n".join(["# Prices", "| Exam | Price |", "|---|---|", *rows]), 150)
    assert len(pieces) > 3
    assert all(piece.startswith("Prices\n| Exam | Price |\n|---|---|\n") for piece in pieces)
    assert [line for piece in pieces for line in piece.split("\n")[3:]] == rows


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["word", " ", ". ", "\n", "x" * 70]), max_size=200).map("".join))
def test_cutting_loses_nothing_and_keeps_the_bound(body):
    pieces = split_with_title("Title", body, Size(100))
    assert all(len(piece) <= 100 for piece in pieces)
    kept = "".join(piece.removeprefix("Title") for piece in pieces)
    assert "".join(kept.split()) == "".join(body.split())


BASE64 = "iVBORw0KGgo+/" * 5_000 + "=="


@pytest.mark.parametrize(
    ("picture", "left"),
    [
        (f"![A map](data:image/png;base64,{BASE64})", "\n\nA map"),
        ('![](data:image/svg+xml;charset=utf-8,%3Csvg%3E "Map")', ""),
        (f"[image1]: <data:image/png;base64,{BASE64}>", ""),
        (f'<img src="data:image/png;base64,{BASE64[:76]}\n{BASE64[:76]}">', '\n\n<img src="">'),
    ],
    ids=range(4),
)
def test_an_embedded_picture_is_left_out(read, picture, left):
    assert read("a.md", f"# Way\nTurn left.\n\n{picture}\n") == [f"Way\nTurn left.{left}"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,name,description\n7,Kettle,{}"),
        ("a.csv", "description,id,name\n{},7,Kettle"),
        ("a.jsonl", '{{"id": 7, "name": "Kettle", "description": "{}"}}'),
    ],
)
def test_each_piece_of_a_long_row_names_it(read, name, content):
    pieces = read(name, content.format(" ".join(f"Fact {n} is true." for n in range(150))))
    assert len(pieces) > 2
    assert all(piece.startswith("id: 7\nname: Kettle\n") for piece in pieces)
    assert sum(piece.count("is true.") for piece in pieces) == 150
