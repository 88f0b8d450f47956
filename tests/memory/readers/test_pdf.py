import pytest

from tests.memory.files import PICTURE, at, frame, pdf, row

pytestmark = pytest.mark.usefixtures("quick_readers")
PRICES = ["Exame: Raio X\nPreço: 90,00", "Exame: Tomografia\nPreço: 450,00"]


def test_headings_and_pages_stay_and_running_heads_go(passages):
    def page(number, *drawings):
        return [at(72, 30, "Clínica Aurora"), *drawings, at(280, 770, f"Página {number} de 3")]

    content = pdf(
        page(
            1,
            at(72, 100, "Regras", 18),
            at(72, 130, "Atrasos", bold=True),
            at(72, 145, "Até 15 min."),
        ),
        page(2, at(72, 100, "Faltas", bold=True), at(72, 115, "Quem falta sem avisar não")),
        page(3, at(72, 100, "recebe reembolso. Avise antes.")),
    )
    assert [(each.page, each.text) for each in passages("a.pdf", content)] == [
        (1, "Clínica Aurora"),
        (1, "Regras > Atrasos\nAté 15 min."),
        (2, "Regras > Faltas\nQuem falta sem avisar não recebe reembolso."),
        (3, "Regras > Faltas\nAvise antes."),
    ]


def test_two_columns_are_read_one_after_the_other(read):
    left = [f"the left column says thing {n}" for n in range(5)]
    right = [f"the right column says thing {n}" for n in range(5)]
    drawings = [at(72, 60, "A title that runs across both columns of the page", 16)]
    for n, pair in enumerate(zip(left, right, strict=True)):
        drawings += [at(72, 100 + 12 * n, pair[0]), at(320, 100 + 12 * n, pair[1])]
    (text,) = read("a.pdf", pdf(drawings))
    assert text.split("\n", 1)[1].split() == " ".join(left + right).split()


def test_a_hyphen_at_a_lines_end_stays_unless_it_broke_a_word(read):
    lines = ["Abrimos na segunda-", "feira, com atendi-", "mento. O atendimento de segunda-feira."]
    assert read("a.pdf", pdf([at(72, 100 + 12 * n, line) for n, line in enumerate(lines)])) == [
        "Abrimos na segunda-feira, com atendimento. O atendimento de segunda-feira."
    ]


TABLE = [row(100, "Exame", "Preço"), row(120, "Raio X", "90,00"), row(140, "Tomografia", "450,00")]
BY_COLUMN = [
    line for column in zip(*(r.split("\n") for r in TABLE), strict=True) for line in column
]


@pytest.mark.parametrize(
    "drawings",
    [
        TABLE,
        BY_COLUMN,
        TABLE * 2,
        [*TABLE, *(frame(x, y, 150, 20) for x in (68, 218) for y in (86, 106, 126))],
        [*TABLE, *(frame(68, y, 300, 20) for y in (86, 106, 126))],
        [*TABLE, *(frame(x, y, 150, h) for x in (68, 218) for y, h in ((86, 20), (106, 40)))],
    ],
    ids=["bare", "drawn by column", "printed twice", "grid", "ruled rows", "ruled columns"],
)
def test_a_table_however_it_is_drawn(read, drawings):
    assert read("a.pdf", pdf(drawings)) == PRICES


def test_a_table_keeps_its_header_on_the_next_page_and_its_wrapped_cells(passages):
    first = [*TABLE[:2], at(72, 131, "do tórax"), TABLE[2]]
    first[-1] = row(150, "Tomografia", "450,00")
    second = [row(100, "Vacina", "80,00"), row(120, "Retorno", "0,00")]
    found = [(each.page, each.text) for each in passages("a.pdf", pdf(first, second))]
    assert found[0] == (1, "Exame: Raio X do tórax\nPreço: 90,00")
    assert found[2:] == [(2, "Exame: Vacina\nPreço: 80,00"), (2, "Exame: Retorno\nPreço: 0,00")]


def test_a_list_is_no_table(read):
    items = [
        at(x, y, text)
        for y, item in ((100, "RG"), (112, "CPF"))
        for x, text in ((72, "•"), (90, item))
    ]
    assert read("a.pdf", pdf(items)) == ["• RG\n• CPF"]


def test_text_on_its_side_is_kept(read):
    turned = "BT /R 10 Tf 0 1 -1 0 40 300 Tm (Valid until May) Tj ET"
    assert read("a.pdf", pdf([at(72, 100, "Prices."), turned])) == ["Prices.\n\nValid until May"]


def test_scanned_pages_among_others_are_named(read):
    warnings = []
    content = pdf([at(72, 100, "Olá.")], [PICTURE], [])
    assert read("a.pdf", content, warn=warnings.append) == ["Olá."]
    assert [each.endswith("were left out: 2.") for each in warnings] == [True]


def test_a_centred_header_and_groups_of_rows(read):
    header = [at(150, 100, "Exame", bold=True), at(290, 100, "Preço", bold=True)]
    body = [at(72, 120, "Imagem", bold=True), row(140, "Raio X", "90,00")]
    body += [at(72, 160, "Sangue", bold=True), row(180, "Ferro", "20,00")]
    assert read("a.pdf", pdf(header + body)) == [
        "Imagem\nExame: Raio X\nPreço: 90,00",
        "Sangue\nExame: Ferro\nPreço: 20,00",
    ]


def test_a_large_price_stays_with_its_own_plan(read):
    drawings = []
    for y, name, price in ((100, "Básico", "R$ 99"), (200, "Ouro", "R$ 199")):
        drawings += [
            at(72, y, name, 14),
            at(72, y + 25, price, 24),
            at(72, y + 45, "Sem carência."),
        ]
    assert read("a.pdf", pdf(drawings)) == [
        "Básico\nR$ 99\n\nSem carência.",
        "Ouro\nR$ 199\n\nSem carência.",
    ]


@pytest.mark.parametrize(("stated", "title"), [("Price list", "Price list"), ("Ana's report", "")])
def test_a_title_that_the_page_does_not_show_is_not_cited(passages, stated, title):
    content = pdf([at(72, 100, "PRICE LIST")], trailer=f"/Info<</Title({stated})>>")
    assert [each.title for each in passages("a.pdf", content)] == [title]
