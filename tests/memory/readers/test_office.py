"""Word and Excel files, as people save them."""

from datetime import date, datetime, time

import pytest

from tests.memory.files import docx, paragraph, run, word_table, xlsx

pytestmark = pytest.mark.usefixtures("quick_readers")
HEADER, BODY = ["Exame", "Preço"], [["Raio X", 90], ["Vacina", 80.5]]
ROWS = ["Exame: Raio X\nPreço: 90", "Exame: Vacina\nPreço: 80.5"]


def bold(*rows):
    def adjust(sheet):
        from openpyxl.styles import Font

        for cell in (cell for number in rows for cell in sheet[number]):
            cell.font = Font(bold=True)

    return adjust


def test_a_word_document_keeps_its_headings_and_tables(read):
    content = docx(
        paragraph("Manual", "Ttulo"),
        paragraph("Preços 2", "Sumrio1"),
        paragraph("Preços", "Ttulo1"),
        word_table(HEADER, ["Raio X", "90"]),
        paragraph(run("Convênios", "<w:b/>")),
        paragraph("Só Amil."),
    )
    assert read("a.docx", content) == [
        "Manual > Preços\nExame: Raio X\nPreço: 90",
        "Manual > Preços > Convênios\nSó Amil.",
    ]


def control(properties, text):
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{run(text)}</w:sdtContent></w:sdt>"


def test_a_tick_box_in_word_says_whether_it_is_ticked(read):
    space = "http://schemas.microsoft.com/office/word/2010/wordml"
    box = f'<x:checkbox xmlns:x="{space}"><x:checked x:val="{{}}"/></x:checkbox>'.format
    line = control(box(1), "x") + run(" Amil ") + control(box(0), "o") + run(" Unimed")
    assert read("a.docx", docx(paragraph(line))) == ["☒ Amil ☐ Unimed"]


def test_what_is_deleted_struck_out_or_hidden_in_word_is_left_out(read):
    runs = [
        run("Custa "),
        "<w:del><w:r><w:delText>70</w:delText></w:r></w:del>",
        run("80", "<w:strike/>"),
        run("85", "<w:dstrike/>"),
        f"<w:ins>{run('9')}</w:ins><w:fldSimple>{run('0')}</w:fldSimple>",
        control("<w:showingPlcHdr/>", "Clique aqui"),
        run(" (custo: 20)", "<w:vanish/>"),
        run(".", '<w:vanish w:val="0"/>'),
    ]
    assert read("a.docx", docx(paragraph("".join(runs)))) == ["Custa 90."]


@pytest.mark.parametrize(
    "lines",
    [
        ["Segunda | das 8 às 18", "Sábado | fechado"],
        ["Cor | Azul", "Potência | 1500", "Tensão | 220"],
        ["Nome | Aurora", "Telefone | 33334444"],
        ["Segunda | Ana | manhã", "Terça | Rui | tarde"],
    ],
)
def test_a_table_with_no_header_gets_none(read, lines):
    table = word_table(*(line.split(" | ") for line in lines))
    assert read("a.docx", docx(table)) == ["\n".join(lines)]


def test_each_piece_of_such_a_table_has_its_first_row(read):
    pieces = read("a.xlsx", xlsx([["Sala", "Andar"], *([f"S{n}", n] for n in range(40))]), 100)
    assert all(piece.startswith("Sala | Andar\n") for piece in pieces)
    assert sum(piece.count("\n") for piece in pieces) == 40 > len(pieces) > 1


@pytest.mark.parametrize(
    ("rows", "entries"),
    [
        ([HEADER, *BODY], ROWS),
        ([[], [], *([None, *each] for each in [HEADER, *BODY])], ROWS),
        ([HEADER, [], BODY[0], [], BODY[1]], ROWS),
        ([HEADER, BODY[0], HEADER, BODY[1]], ROWS),
        ([["Tabela"], [], HEADER, *BODY], [f"Tabela\n{each}" for each in ROWS]),
        ([["Tabela"], ["De 2026"], HEADER, *BODY], ["Tabela\nDe 2026", *ROWS]),
        ([["Por", "Ana"], [], HEADER, *BODY], [f"Por | Ana\n{each}" for each in ROWS]),
        ([HEADER, *BODY, [], ["Sujeito a mudança."]], [*ROWS, "Sujeito a mudança."]),
        ([HEADER, ["Raio X", "#N/A"], BODY[1]], ["Exame: Raio X", ROWS[1]]),
        (
            [HEADER, ["Raio X", "a combinar"], BODY[1]],
            ["Exame: Raio X\nPreço: a combinar", ROWS[1]],
        ),
        ([HEADER, ["-", "(R$)"], BODY[0], BODY[0]], ["Exame: Raio X\nPreço (R$): 90"] * 2),
        (BODY, ["Raio X | 90\nVacina | 80.5"]),
        (
            [HEADER, *BODY, [], ["Salas"], ["Sala", "Andar"], ["Azul", 2]],
            [*ROWS, "Salas\nSala: Azul\nAndar: 2"],
        ),
    ],
)
def test_a_sheet_however_it_is_laid_out(read, rows, entries):
    assert read("a.xlsx", xlsx(rows)) == entries


def test_merged_cells_and_groups(read):
    def adjust(sheet):
        bold(1, 2, 3)(sheet)
        sheet.title = "Centro"
        for cells in ("A1:A2", "B1:B2", "C1:D1", "A4:A5"):
            sheet.merge_cells(cells)
        sheet["XFD1048576"].number_format = "0"

    rows = [["Médico", "Dia", "Preço"], [None, None, "Pix", "Cartão"], ["Cardiologia"]]
    rows += [["Ana", "Seg", 90, 95], [None, "Ter", 80, 85]]
    assert read("a.xlsx", xlsx(rows, adjust))[1:] == [
        "Centro > Cardiologia\nMédico: Ana\nDia: Ter\nPreço Pix: 80\nPreço Cartão: 85"
    ]


def test_values_are_read_as_the_sheet_means_them(read):
    cases = [
        (0.1 + 0.2, "General", "0.3"),
        (7891234567895, "General", "7891234567895"),
        (0.15, "0%", "15%"),
        (1234.5, '"R$"\\ #,##0.00', "R$ 1234.50"),
        (89.995, "_-[$R$-416]\\ * #,##0.00_-;\\-[$R$-416]\\ * #,##0.00_-", "R$ 90.00"),
        (-5, "0.0;[Red]0.0", "-5.0"),
        (1310100, "00000\\-000", "01310-100"),
        (2.5, '0.## "kg"', "2.5 kg"),
        (2.5, 'General" kg"', "2.5 kg"),
        (0, '0.00;-0.00;"Grátis"', "Grátis"),
        (0, "0.00;-0.00;0.00", "0.00"),
        (date(2026, 2, 1), 'mmm" de "yy', "2026-02"),
        (date(2026, 2, 1), "dd/mm/yyyy", "2026-02-01"),
        (datetime(2026, 2, 1, 8, 30), "dd/mm/yyyy hh:mm", "2026-02-01 08:30"),
        (time(8), "h:mm", "08:00"),
    ]

    def adjust(sheet):
        bold(1)(sheet)
        for number, case in enumerate(cases, 2):
            sheet.cell(number, 2).number_format = case[1]

    content = xlsx([["A", "B"], *(["x", case[0]] for case in cases)], adjust)
    assert read("a.xlsx", content) == [f"A: x\nB: {case[2]}" for case in cases]


def test_what_a_sheet_strikes_out_or_does_not_show_is_left_out(read):
    def adjust(sheet):
        from openpyxl.cell.rich_text import CellRichText, TextBlock
        from openpyxl.cell.text import InlineFont
        from openpyxl.styles import Font

        sheet["B2"] = CellRichText(TextBlock(InlineFont(strike=True), "120"), " 90")
        sheet["B3"].font = Font(strike=True)
        sheet["B4"].number_format, sheet["B5"].number_format = ";;;", "0;-0;;@"

    content = xlsx([HEADER, ["Raio X"], ["A", 120], ["B", 20], ["C", 0]], adjust)
    assert read("a.xlsx", content) == [ROWS[0], "Exame: A", "Exame: B", "Exame: C"]


def test_what_is_hidden_in_a_workbook_is_left_out_with_a_warning(read):
    def adjust(sheet):
        sheet.column_dimensions["C"].hidden = sheet.row_dimensions[4].hidden = True
        (other := sheet.parent.create_sheet("Salários")).append(["Ana", 9000])
        other.sheet_state = "hidden"

    rows, warnings = [[*HEADER, "Custo"], *([*each, 1] for each in BODY), ["Velho", 5]], []
    assert read("a.xlsx", xlsx(rows, adjust), warn=warnings.append) == ROWS
    assert warnings[0].endswith("left out: Sheet, Salários.")
