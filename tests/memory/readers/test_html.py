import pytest

pytestmark = pytest.mark.usefixtures("quick_readers")


def test_a_pages_content_stays_and_its_navigation_goes(passages):
    page = """<html><head><title>Loja</title><link rel=canonical href="https://shop.test/ajuda">
    <style>p {}</style></head><body class="has-sidebar">
    <header><a href=/>Início</a> Ligue já</header>
    <div class="top-menu"><a href=a>Ofertas</a> <a href=b>Conta</a></div><nav>Ajuda</nav>
    <div id="cookie-banner">Usamos cookies.</div><form><h1>Ajuda</h1><!-- só nós -->
    <div class=menu><p>Sopa: <del>R$ 12</del> R$&nbsp;9<sup>90</sup><br>Pão <b>grá</b>tis</div>
    <h2><button aria-controls=r>Entregam?</button></h2><div id=r hidden>Sim:
    <ol start=3><li><p>Peça</p><li>Pague</ol></div><p style="display: none">Rascunho</p>
    <button>Comprar</button></form><script>alert(1)</script><footer>© Loja</footer>"""
    found = passages("a.html", page)
    assert [each.text for each in found] == [
        "Ajuda\nSopa: R$ 9^90\nPão grátis",
        "Ajuda > Entregam?\nSim:\n\n3. Peça\n4. Pague",
    ]
    assert (found[0].title, found[0].url) == ("Ajuda", "https://shop.test/ajuda")


def test_a_table_of_data_inside_one_that_lays_out_the_page(read):
    table = """<table><caption>Fretes</caption><tr><th>Zona<th>Modo<th>Preço
    <tr><td rowspan=2>Sul<td>Normal<td>10<tr><td>Rápido<td><img alt=Grátis></table>"""
    assert read("a.htm", f"<table><tr><td>Olá.<td>{table}</table>")[-1:] == [
        "Fretes\nZona: Sul\nModo: Rápido\nPreço: Grátis"
    ]


@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [
        ("", "utf-8", "Ação – já"),
        ("", "utf-16", "Ação – já"),
        ("utf-8", "cp1252", "Ação – já"),
        ("iso-8859-1", "utf-8", "Ação – já"),
        ("iso-8859-1", "cp1252", "Ação – já"),
        ("windows-1251", "cp1251", "Привет"),
        ("shift_jis", "shift_jis", "配送"),
        ("nonsense", "cp1252", "Ação"),
    ],
)
def test_a_page_in_any_encoding(read, declared, encoding, text):
    assert read("a.html", f'<meta charset="{declared}"><p>{text}'.encode(encoding)) == [text]


@pytest.mark.parametrize(
    "page",
    ["<font>" * 600 + "<p>One.<p>Two.", "<html><body><p>One.</body></html><p>Two."],
    ids="ab",
)
def test_a_careless_page_is_read_to_its_end(read, page):
    assert read("a.html", page) == ["One.\n\nTwo."]


def test_spans_that_a_style_sheet_parts_are_not_run_together(read):
    page = "<p><span class=a>Sala 1</span><span class=b>90</span> <span>grá</span><span class=c>tis"
    assert read("a.html", page) == ["Sala 1 90 grátis"]


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("<div class=card-header><h5><a href=#a>Dogs?</a></h5></div>", "Dogs?\nNo."),
        ("<h5>Dogs?<a class=headerlink href=#a>¶</a></h5>", "Dogs?\nNo."),
        ("<div class=card-header><a data-toggle=collapse>Dogs?</a></div>", "Dogs?\n\nNo."),
        ("<div class=header><button data-bs-toggle=collapse>Dogs?</button></div>", "Dogs?\n\nNo."),
        ("<p><input type=checkbox id=a>Dogs?", "Dogs?\n\nNo."),
    ],
)
def test_an_answer_keeps_the_question_that_unfolds_it(read, question, text):
    assert read("a.html", f"{question}<div class=collapse>No.</div>") == [text]


def test_no_value_moves_to_another_column_and_no_old_price_stays(read):
    table = """<table><tr class=header><th class=header><a href=?a>Exam</a><th><button>Was</button>
    <th><a href=?c>Card price</a><tr><td>Scan<td class=old-price>130
    <td><span style="text-decoration: line-through">120</span> <i class=hover:line-through>95</i>"""
    assert read("a.html", table) == ["Exam: Scan\nCard price: 95"]


def test_a_paragraph_in_a_headings_style_is_not_repeated(read):
    texts = read("a.html", f"<h2>{'Fast first. ' * 60}</h2>{'<p>Bring your card.' * 9}")
    assert "".join(texts).count("Fast first.") == 60
