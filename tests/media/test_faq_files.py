"""FAQ files, as shops keep them, become entries with their own question and answer."""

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
    "unanswered.txt": f"Do you sell vouchers?\n\n{PLAIN}",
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
    "other-header.csv": f"No.|They ask|We say|Note\n1|{SHIP}|{YES}|waive\n2|{WRAP}|{COST}|",
    "markup.csv": f"q;a\n{SHIP};<p>{YES}</p>\n{WRAP};{COST}<!-- waive it -->\nVouchers?;",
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
        (".html", f"<h2>{WRAP}</h2>It is €5<sup>1</sup>.", "It is €5¹."),
        (".html", f"<h2>{WRAP}</h2><ol><li>Pay.</li><hr><li>Wait.</ol>", "1. Pay.\n2. Wait."),
        (".docx", docx(p(WRAP) + p("€", run("9", "<w:dstrike/>"), "5", run("1", RAISED))), "€5¹"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_keeps_its_words_and_prices(suffix, source, answer):
    assert pairs(suffix, source) == [(WRAP, answer)]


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
        ("quote.csv", CSV.replace('EU."', "EU.").encode(), "quotes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_file_that_gives_no_entry_is_refused_with_the_cause(name, data, reason):
    with pytest.raises(Unreadable) as refusal:
        await faq.entries_of(name, data)
    assert refusal.value.reason == reason and refusal.value.text["en"]
