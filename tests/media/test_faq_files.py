"""FAQ files, as shops keep them, become entries with their own question and answer."""

import zipfile
from datetime import datetime
from io import BytesIO
from textwrap import wrap

import openpyxl
import pytest

from bot.media import Unreadable, documents, faq
from bot.media.search import search
from tests.support.files import docx, pdf, typeset, xlsx

SHIP, YES, WRAP, COST = "Do you ship abroad?", "Yes, to the EU.", "Is wrapping free?", "It is 3 €."
PAIRS = [(SHIP, YES), (WRAP, COST)]
PLAIN = f"{SHIP}\n{YES}\n\n{WRAP}\n{COST}\n"
MARKDOWN = f"## {SHIP}\n\n{YES}\n\n## {WRAP}\n{COST}\n"
CSV = f'Question,Answer\n{SHIP},"{YES}"\n{WRAP},{COST}\n'


def run(text, format=""):
    return f"<w:r><w:rPr>{format}</w:rPr><w:t>{text}</w:t></w:r>"


def p(*runs, style=""):
    runs = [each if each.startswith("<") else run(each) for each in runs]
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{"".join(runs)}</w:p>'


def entries(suffix, data):
    return faq.parse(suffix, data.encode() if isinstance(data, str) else data)


def pairs(suffix, data):
    return [(each.question, each.answer) for each in entries(suffix, data)]


SAME = {
    "plain.txt": PLAIN,
    "no-blank-lines.txt": PLAIN.replace("\n\n", "\n"),
    "all-blank-lines.txt": PLAIN.replace("\n", "\n\n"),
    "notepad.txt": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "windows.txt": PLAIN.encode("cp1252"),
    "labelled.txt": f"Our FAQ\n=======\nQ: {SHIP}\nA: {YES}\n-----\nD. {WRAP}\nR. {COST}",
    "numbered.txt": f"1. {SHIP}\n   {YES}\n2) {WRAP}\n   {COST}",
    "one-line-each.txt": f"{SHIP} {YES}\n{WRAP} {COST}",
    "sections.txt": f"SHIPPING\n\n{SHIP}\n{YES}\n\nGifts\n{WRAP}\n{COST}",
    "contents.txt": f"{SHIP}\n{WRAP}\n\n{PLAIN}",
    "mixed.txt": f"{SHIP}\n{YES}\n\n{WRAP} {COST}",
    "notes.txt": f"---\nnote: waive it\n---\n{PLAIN}<!-- it costs us 40 cents -->",
    "headings.md": f"# How can we help?\n{MARKDOWN}",
    "plain.md": PLAIN,
    "pasted.md": f"##{SHIP}\n{YES}\n##\xa0{WRAP}\n{COST}",
    "front-matter.md": f"\ufeff---\n# draft\nnote: waive it\n\nby: Marta\n---\n{MARKDOWN}",
    "toml.md": f"<!-- ours -->\n+++\nnote = 'waive it'\n+++\n{MARKDOWN}",
    "unclosed.md": f"---\nnote: waive it\n\n{MARKDOWN}<!-- waive it\n\n## Why?\nBecause.",
    "comments.md": f"{MARKDOWN}[//]: # (waive it)\n<!-- a\n\n## Cost?\n40 -->%% secret %%",
    "rules.md": f"---\nQ: {SHIP}\nA: {YES}\n\n---\n**Q:** {WRAP}\n**A:** {COST}",
    "rule-and-label.txt": f"---\nQuestion: {SHIP}\nAnswer: {YES}\n---\n{WRAP}\n{COST}",
    "rules-below-answers.md": f"## {SHIP}\n{YES}\n---\n## {WRAP}\n\n{COST}\n---",
    "underlined.md": f"{SHIP}\n---\n{YES}\n\n{WRAP}\n===\n{COST}",
    "numbered-table.md": f"| 1 | {SHIP} | {YES} |\n|-|-|-|\n| 2. | {WRAP} | {COST} |",
    "permalinks.html": "".join(f"<h2>{q} <a href='#x'>¶</a></h2>{a}" for q, a in PAIRS),
    "labels.html": "".join(f"<input><label>{q}</label>{a}<dialog>Join!</dialog>" for q, a in PAIRS),
    "hidden-parts.html": "<main hidden></main><main><table>"
    + "".join(f"<tr><td>{q}<td>{a}<td hidden>Waive it." for q, a in PAIRS),
    "spaced.csv": f'Question, Answer\n{SHIP}, "{YES}"\n , \n{WRAP}, {COST}',
    "bold.md": f"**{SHIP}**\n{YES}\n\n- **{WRAP}** {COST}",
    "contents.md": f"- [{SHIP}](#a)\n- [{WRAP}](#b)\n\n{MARKDOWN}",
    "table.md": f"| {SHIP} | {YES} |\n|-|-|\n| {WRAP} | {COST} |",
    "details.md": "".join(
        f"<details><summary>{q}</summary>\n\n{a}\n</details>\n" for q, a in PAIRS
    ),
    "page.html": f"""<title>FAQ</title><style>p {{}}</style><header>Casa Lino</header>
        <nav>Home</nav><h3>{SHIP}</h3><p>Yes,
        to the <b>EU</b>.<!-- waive it --><p hidden>Waive it.<script>x()</script>
        <h3>{WRAP}</h3>It is 3&nbsp;&euro;.<button>Buy</button><footer>© 2026</footer>""",
    "accordion.html": "".join(
        f'<div><button>{q}<i aria-hidden="true">+</i></button><div hidden><p>{a}</div></div>'
        for q, a in PAIRS
    ),
    "icons.html": f"""<label>{SHIP}</label><span>+</span><div hidden>{YES}</div>
        <button><i>▸</i> {WRAP}<span>+</span></button><div><span>−</span></div><p>{COST}""",
    "banners.html": f"""<div class="footer-fixed"><div class="announcement-bar">Sale</div>
        <h3>{SHIP}</h3><p id="cookies">{YES}<h3>{WRAP}</h3><div class="card-footer">{COST}</div>
        <div class="site-footer">© 2026</div></div><div id="cookie-notice">Accept?</div>""",
    "wrappers.html": "".join(f"<div class='faq-question'><h3>{q}</h3>{a}</div>" for q, a in PAIRS),
    "list.htm": f"<dl><dt>{SHIP}<dd>{YES}<dt>{WRAP}<dd>{COST}</dl>".encode("cp1252"),
    "plain.docx": docx(p(SHIP) + p(YES) + p() + p(WRAP) + p(COST)),
    "styled.docx": docx(
        p(SHIP, style="TOC2")
        + p("Do you ", "ship abroad?", style="Titolo2")
        + p(YES, run("Waive it.", "<w:vanish/>"), f"<w:del>{run('Never.')}</w:del>")
        + p(run(WRAP, "<w:b/>"), f"<w:ins>{run(f' {COST}')}</w:ins>")
    ),
    "table.docx": docx(
        "<w:tbl>"
        + "".join(f"<w:tr><w:tc>{p(q)}</w:tc><w:tc>{p(a)}</w:tc></w:tr>" for q, a in PAIRS)
        + "</w:tbl>"
    ),
    "plain.pdf": typeset([SHIP, YES, WRAP], [COST]),
    "bold.pdf": typeset([f"#{SHIP}", YES, f"#{WRAP}", COST]),
    "plain.csv": CSV,
    "excel.csv": f"FAQ;\r\n;\r\nDOMANDA;RISPOSTA\r\n{SHIP};{YES}\r\n;\r\n{WRAP};{COST}".encode(
        "cp1252"
    ),
    "unicode.tsv": f"{SHIP}\t{YES}\n{WRAP}\t{COST}".encode("utf-16"),
    "unquoted.csv": CSV.replace('"', ""),
    "other-header.csv": f"No.|They ask|We say\n1|{SHIP}|{YES}\n2|{WRAP}|{COST}",
    "notes.csv": "Question #;Question;Answer by;Reply to customer (English)\n"
    + "".join(f"1;{q};Marta;{a}\n" for q, a in PAIRS),
    "markup.csv": f"q;a\n{SHIP};<p>{YES}</p>\n{WRAP};{COST}<!-- waive it -->",
    "columns.xlsx": xlsx(
        [["Our FAQ"], [], ["Question ID", "Answer notes", "Answer", "Question"]]
        + [[n, "Waive it.", a, q] for n, (q, a) in enumerate(PAIRS)]
    ),
    "languages.xlsx": xlsx(
        [["Question EN", "Answer EN", "Frage", "Antwort"], [SHIP, YES, WRAP, COST]]
    ),
    "misnamed.csv": xlsx(PAIRS),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_to_keep_a_faq_gives_the_same_entries(name):
    assert pairs(name[name.index(".") :], SAME[name]) == PAIRS


def test_an_answer_keeps_its_paragraphs_lists_links_and_subheadings():
    source = f"""# Returns
## How do I return it?
Changed your mind?

1. Fill in [our form](https://shop.example/form).
2. Quote <order number>.

### By post
| Italy | 5 € |
|-|-|
| Spain | 9 € |

# Gifts
## Wrapping
Free of charge

## {WRAP}
{COST}"""
    returns, wrapping, _ = entries(".md", source)
    assert (returns.topic, returns.question) == ("Returns", "How do I return it?")
    assert returns.answer == (
        "Changed your mind?\n1. Fill in our form (https://shop.example/form).\n"
        "2. Quote <order number>.\n\nBy post\nItaly | 5 €\nSpain | 9 €"
    )
    assert wrapping == faq.Entry("Wrapping", "Free of charge", "Gifts")


RAISED = '<w:vertAlign w:val="superscript"/>'


@pytest.mark.parametrize(
    ("suffix", "source", "answer"),
    [
        (".md", f"---\n## {WRAP}\nItaly: 5 €\n\n---\n", "Italy: 5 €"),
        (".md", f"## {WRAP}\nIt is 10%% off, with 22%% VAT.", "It is 10%% off, with 22%% VAT."),
        (".md", f"## {WRAP}\nPrint the <label>.", "Print the <label>."),
        (".md", f"| {WRAP} | No. | It is 3 €. |\n|-|-|-|", "No. | It is 3 €."),
        (".csv", f"Q,A\n{WRAP},No, it is 5,90 € for 38, 40", "No, it is 5,90 € for 38, 40"),
        (".html", f"<h2>{WRAP}</h2>It is <strike>9</strike> <bdi>5 €</bdi>.", "It is 5 €."),
        (".html", f"<h2>{WRAP}</h2>For 2 <b>+</b> 1, ages 3<b>+</b>", "For 2 + 1, ages 3+"),
        (
            ".pdf",
            typeset([WRAP, "Mainland England", "Free", "Islands £2"]),
            "Mainland England\nFree\nIslands £2",
        ),
        (".html", f"<h2>{WRAP}</h2>It is €5<sup>1</sup>.", "It is €5¹."),
        (".html", f"<h2>{WRAP}</h2><ol><li>Pay.</li><hr><li>Wait.</ol>", "1. Pay.\n2. Wait."),
        (".docx", docx(p(WRAP) + p("€", run("9", "<w:dstrike/>"), "5", run("1", RAISED))), "€5¹"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_keeps_its_words_and_prices(suffix, source, answer):
    assert pairs(suffix, source) == [(WRAP, answer)]


@pytest.mark.parametrize(
    "answer", ["We don’t ship.", "4,90 €; ab 50 € frei", "Men’s shirts", "Lino™ ©2026", "£4.95"]
)
def test_windows_text_keeps_its_signs(answer):
    assert pairs(".txt", f"{WRAP}\r\n{answer}".encode("cp1252")) == [(WRAP, answer)]


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_an_answer_may_ask_a_question_back(gap):
    answer = f"Yes. Want a card too?{gap}Write your message at checkout."
    source = f"{WRAP}{gap}{answer}\n\nIt is late. What now?{gap}Write to us."
    assert pairs(".txt", source) == [(WRAP, answer), ("It is late. What now?", "Write to us.")]


@pytest.mark.parametrize(
    ("suffix", "source"),
    [
        (".txt", f"Vouchers?\n\n{PLAIN}"),
        (".txt", f"{PLAIN}\nVouchers?"),
        (".md", f"# Need help?\n## Vouchers?\n![](a.png)\n{MARKDOWN}"),
        (".csv", f"{CSV}Vouchers?,<!-- to do -->"),
        (".csv", f"{SHIP};{YES}\nVouchers?;\n{WRAP};{COST}"),
        (".xlsx", xlsx([["Question", "Answer"], *PAIRS, ["Vouchers?", "#N/A"]])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_question_without_an_answer_is_reported(suffix, source):
    assert sorted(pairs(suffix, source)) == [*PAIRS, ("Vouchers?", "")]


@pytest.mark.parametrize(
    "title",
    [
        '<div role="button" aria-controls="c"><a>Gift cards</a></div>',
        '<div class="elementor-tab-title">Gift cards</div>',
        '<h2><button aria-controls="c">Gift cards<i class="material-icons">add</i></button></h2>',
        '<button class="accordion">Gift cards</button>',
        '<input type="checkbox"><label>Gift cards</label>',
    ],
)
def test_an_accordions_title_need_not_be_a_question(title):
    page = f'<h2>{SHIP}</h2><p>{YES}</p>{title}<div id="c" style="display:none">From £10.</div>'
    assert pairs(".html", page) == [(SHIP, YES), ("Gift cards", "From £10.")]


def saved(book):
    book.save(file := BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.1, "0%", "10%"),
        (0.075, "0.0%", "7.5%"),
        (9.9, '"£"0.00', "£9.90"),
        (2.675, "[$€-410]\\ #,##0.00", "€ 2.68"),
        (1200, '_-* #,##0.00\\ "€"_-;\\-* #,##0.00\\ "€"_-', "1200.00 €"),
        (-5, "$0;[Red]-$0", "-$5"),
        (1803123456, "00000 000000", "01803 123456"),
        (5551234567, "(###) ###-####", "(555) 123-4567"),
        (2.5, '0.## "kg"', "2.5 kg"),
        (30, 'General" days"', "30 days"),
        (0.5, "# ?/?", "0.5"),
        (100, "@", "100"),
        (datetime.fromisoformat("2026-12-18"), "dd/mm/yy", "2026-12-18"),
    ],
)
def test_a_workbooks_number_is_read_as_it_is_shown(value, number_format, shown):
    book = openpyxl.Workbook()
    book.active.append([WRAP, value])
    book.active["B1"].number_format = number_format
    assert pairs(".xlsx", saved(book)) == [(WRAP, shown)]


async def test_a_workbook_keeps_its_links_and_leaves_out_what_is_hidden():
    book = openpyxl.Workbook()
    for row in [SHIP, "Waive it.", "See here"], ["Old?", None, "Secret."], [WRAP, None, COST]:
        book.active.append(row)
    book.active["C1"].hyperlink = "https://shop.example/eu"
    book.active.row_dimensions[2].hidden = book.active.column_dimensions["B"].hidden = True
    book.active["XFD1048576"].number_format = "0%"
    found = await faq.entries_of("faq.xlsx", saved(book))
    assert [x.text for x in found] == [
        f"{SHIP}\nSee here (https://shop.example/eu)",
        f"{WRAP}\n{COST}",
    ]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("heading", "published", "draft"),
    [
        ("Status", "Published", "Draft"),
        ("Status", "", "In review"),
        ("status", "live", "ask the lawyer"),
        ("Published?", "TRUE", "FALSE"),
        ("is_published", "x", ""),
        ("Stato", "Pubblicata", "BOZZA"),
        ("Veröffentlicht", "", "nein"),
        ("Statut", "Publié", "Brouillon"),
        ("Publicado", "Sí", "No"),
        ("Estado", "", "em revisão"),
        ("Notas", "", "Borrador"),
        ("Draft", "no", "yes"),
        ("Internal", "", "x"),
        ("Notes", "checked", "unpublished"),
    ],
)
def test_a_sheets_drafts_are_left_out(suffix, heading, published, draft):
    rows = [["Question", "Answer", heading], [SHIP, YES, published]]
    rows += [["Any sale?", "Half price in May", draft], ["", "and in June.", ""]]
    rows += [["[Draft] Free mugs?", "Yes.", published], [WRAP, COST, published]]
    data = "\n".join(map(";".join, rows)) if suffix == ".csv" else xlsx(rows)
    assert pairs(suffix, data) == PAIRS


def test_a_sheet_of_drafts_is_left_out_and_a_file_of_drafts_says_so():
    book = openpyxl.Workbook()
    book.active.append([SHIP, YES])
    book.create_sheet("Bozze").append([WRAP, COST])
    book.save(file := BytesIO())
    assert pairs(".xlsx", file.getvalue()) == [(SHIP, YES)]
    with pytest.raises(Unreadable) as raised:
        pairs(".csv", f"Question,Answer,Status\n{WRAP},{COST},Draft")
    assert raised.value.reason == "drafts"


def test_an_open_document_sheet_is_read_as_it_is_shown():
    def row(question, answer, visibility="visible"):
        note = "<o:annotation><p>Waive it.</p></o:annotation>"
        cells = (f"<t:table-cell>{note}<p>{x}</p></t:table-cell>" for x in (question, "x", answer))
        return f'<t:table-row t:visibility="{visibility}">{"".join(cells)}</t:table-row>'

    space = "urn:oasis:names:tc:opendocument:xmlns"
    content = f"""<o:document xmlns:o="o" xmlns:t="{space}:table:1.0" xmlns:s="{space}:style:1.0"
        xmlns:x="http://www.w3.org/1999/xlink">
        <s:style s:name="off"><s:table-properties t:display="false"/></s:style>
        <t:table><t:table-column/><t:table-column t:visibility="collapse"/>
        {row(SHIP, 'See<s/><a x:href="https://shop.example/eu">here</a>')}
        {row("Old?", "Secret.", "collapse")}{row(WRAP, "£9.90")}</t:table>
        <t:table t:style-name="off">{row("Margin?", "Half.")}</t:table></o:document>"""
    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        archive.writestr("content.xml", content)
    assert pairs(".ods", file.getvalue()) == [
        (SHIP, "See here (https://shop.example/eu)"),
        (WRAP, "£9.90"),
    ]


LONG_PAIRS = [
    ("Can I bring a parcel back to the shop if I bought it online?", "Yes, on any working day"),
    (SHIP, YES),
    ("Wie lange dauert die Lieferung einer Bestellung nach Österreich?", "Drei Tage."),
    ("My parcel is very late. What can I do?", "Write to us, and we will ask the carrier for it."),
]


@pytest.mark.parametrize("width", [24, 32, 45])
@pytest.mark.parametrize("layout", ["table", "bold", "spaced"])
def test_a_pdfs_questions_are_whole_in_a_table_or_a_narrow_column(layout, width):
    lines = [(50, 815, "Question"), (320, 815, "Answer")] if layout == "table" else []
    for n, (question, answer) in enumerate(LONG_PAIRS):
        top, asked = 800 - 150 * n, wrap(question, width)
        lines += [(50, top - 13 * k, "#" * (layout == "bold") + x) for k, x in enumerate(asked)]
        left, top = (320, top) if layout == "table" else (50, top - 13 * len(asked))
        top -= 10 * (layout == "spaced")
        lines += [(left, top - 13 * k, x) for k, x in enumerate(wrap(answer, width))]
    assert pairs(".pdf", typeset(lines)) == LONG_PAIRS


def test_an_emoji_after_a_question_belongs_to_the_question():
    assert pairs(".txt", f"{SHIP} ✈️\n{YES}\n{WRAP} 🎁\n{COST}") == [
        (f"{SHIP} ✈️", YES),
        (f"{WRAP} 🎁", COST),
    ]


def test_a_link_in_a_word_document_keeps_its_address():
    link = f'<w:hyperlink r:id="rId1">{run("our form")}</w:hyperlink>'
    found = pairs(".docx", docx(p("Returns", style="Titolo2") + p("Use ", link, ".")))
    assert found == [("Returns", "Use our form (https://shop.example/form).")]


def test_a_text_without_questions_is_split_into_passages():
    found = entries(".txt", "\n\n".join(f"Rule {n} is that we are kind." * 12 for n in range(5)))
    assert len(found) == 5 and not any(each.question for each in found)


def test_a_pdfs_wrapped_lines_are_joined_and_its_page_numbers_dropped():
    wrapped = "Can I bring a parcel back to the shop in Prato if I bought it from the", "website?"
    first = "Casa Lino", *wrapped, "Yes.", "#Opening hours", "Nine to six.", "Page 1 of 2"
    second = "Casa Lino", "On Sunday we rest.", SHIP, YES, "Page 2 of 2"
    assert pairs(".pdf", typeset(first, second))[1:] == [
        (" ".join(wrapped), "Yes."),
        ("Opening hours", "Nine to six.\nOn Sunday we rest."),
        (SHIP, YES),
    ]


async def test_ligatures_do_not_defeat_the_search_and_a_forms_values_are_read():
    fields = {"Tenant": "Zoë Rossi", "Pets": "/Yes", "Garage": "/Off", "Notes": ""}
    text = await documents.text_of("a.pdf", typeset(["The ﬁrst ﬂoor oﬀice."], fields=fields))
    assert text == "The first floor office.\n\nTenant: Zoë Rossi\n\nPets: Yes"
    assert search([("a.pdf", text)], "Which floor?", 1)


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("scan.pdf", pdf(""), "empty"),
        ("locked.pdf", pdf("Hi.", password="x"), "locked"),
        ("notes.md", b"---\na: b\n---\n<!-- later -->", "empty"),
        ("questions.md", b"## Do you ship?\n## Is it free?", "unanswered"),
        ("cut.docx", SAME["plain.docx"][:200], "damaged"),
        ("unclosed-tags.html", f"<h2>{SHIP}</h2><div>{YES}".encode() * 300, "damaged"),
        ("old.doc", b"anything", "faq_kind"),
        ("orders.csv", b"order,email\n1001,a@example.com", "columns"),
        (
            "staff.csv",
            f"Kundenfrage;Zuständig;Antworttext\n{SHIP};Marta;{YES}".encode(),
            "ambiguous",
        ),
        ("topic.csv", f"Question,Category,Text\n{WRAP},Pricing,{COST}".encode(), "ambiguous"),
        ("date.csv", f"Question,Reply date,Text\n{WRAP},May,{COST}".encode(), "ambiguous"),
        ("twice.csv", f"Question,Answer 1,Answer 2\n{WRAP},No,{COST}".encode(), "ambiguous"),
        ("no-header.xlsx", xlsx([[COST, WRAP, "Marta"]]), "ambiguous"),
        ("old.xls", b"\xd0\xcf\x11\xe0", "old_workbook"),
        ("quote.csv", CSV.replace('EU."', "EU.").encode(), "quotes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_file_that_gives_no_entry_is_refused_with_the_cause(name, data, reason):
    with pytest.raises(Unreadable) as refusal:
        await faq.entries_of(name, data)
    assert refusal.value.reason == reason and refusal.value.text["en"]
