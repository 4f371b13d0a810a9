import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.channels.formatting.markdown import render
from bot.channels.formatting.text import FormattedText, Span
from bot.channels.telegram.parts import entities_of
from tests.support.bot_api_methods import checked_entities


def styles(formatted):
    return [(span.kind, formatted.text[span.start : span.end]) for span in formatted.spans]


@pytest.mark.parametrize(
    "text",
    [
        "List<String> and <b>tags</b> &amp; <https://example.com>",
        "snake_case_name, _private_name_ and __init__.py",
        "2*3*4 = 24, 2**3**4, (a+b)*c*(d) and 2 * 3 * 4",
        "src/*.py or lib/*.js, *.txt or **/*.md, f(*args, **kwargs)",
        "**unclosed, `unclosed, [unclosed](https://example.com",
        "handlers[0](event), calls[1]() and [page](../page) and [x](javascript:alert(1))",
        r"C:\Users\*\_new and \\server and ¯\_(ツ)_/¯",
        "[1]: https://example.com",
        "👨‍👩‍👧 🇮🇹 *️⃣ #️⃣",
        "```",
        "```python",
        "#",
        "#hashtag",
        ">>> 1 + 1\n2",
        ">5 items",
        "7. seven\n7. again\n   - nested\n\n\n    indented",
        "a | b\n-|-",
        "ls | wc\n---\ncat | less",
        "Title\n---\n\n***\n\n* * *",
    ],
)
def test_what_is_not_markup_stays_as_written(text):
    assert render(text) == FormattedText(text)


@pytest.mark.parametrize(
    ("source", "text", "spans"),
    [
        ("**a** *b* _c_ ~~d~~", "a b c d", ["bold:a", "italic:b", "italic:c", "strikethrough:d"]),
        ("***both***", "both", ["bold:both", "italic:both"]),
        ("**✅** ok", "✅ ok", ["bold:✅"]),
        ("这是**粗体**字", "这是粗体字", ["bold:粗体"]),
        ("# Title\n\ntext", "Title\n\ntext", ["bold:Title"]),
        ("* **a**: 1\n  * b", "• a: 1\n  • b", ["bold:a"]),
        ("> one\n> *two*\n\nout", "one\ntwo\n\nout", ["blockquote:one\ntwo", "italic:two"]),
        ("1. Run:\n    ```sh\n    a *b*\n    ```\n2. End", "1. Run:\na *b*\n2. End", ["pre:a *b*"]),
        ("```\nstill open", "still open", ["pre:still open"]),
        ("```x = 1\ny = 2\n```", "x = 1\ny = 2", ["pre:x = 1\ny = 2"]),
        ("2*`x`y*4", "2*xy*4", ["code:x"]),
        ('[a](https://a.example "b")', "a (b)", ["text_link:a"]),
        ("[](https://a.example)", "https://a.example", ["text_link:https://a.example"]),
    ],
)
def test_markup_becomes_spans(source, text, spans):
    formatted = render(source)
    assert (formatted.text, [":".join(style) for style in styles(formatted)]) == (text, spans)


PIECES = [*"*_`~#>[]()<&\\|-! \n\t", "**", "```", "\n\n", "> ", "\r", "a", "b7", "é", "😀", "\xa0"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_markup_loses_only_its_marks(source):
    formatted = render(source)
    languages = "".join(span.language or "" for span in formatted.spans)
    kept = [
        sorted(re.sub(r"[*_`~#>•\s]", "", text)) for text in (source, formatted.text + languages)
    ]
    assert kept[0] == kept[1]
    for piece in formatted.split():
        checked_entities(piece.text, [entity.to_dict() for entity in entities_of(piece) or []])


def test_offsets_count_utf_16_and_the_limit_counts_code_points():
    [piece] = FormattedText("😀" * 4095 + "x", (Span("bold", 4095, 4096),)).split()
    assert [(entity.offset, entity.length) for entity in entities_of(piece)] == [(8190, 1)]


@pytest.mark.parametrize("character", ["x", "e\u0301\u0302", "👨‍👩‍👧", "👍🏽", "🇮🇹", "❤️"])
def test_a_cut_breaks_no_character(character):
    text = "a" + character * 5000
    pieces = [piece.text for piece in FormattedText(text).split()]
    assert "".join(pieces) == text
    assert all(len(piece) <= 4096 and piece.endswith(character) for piece in pieces)


def test_a_code_block_goes_on_in_the_next_message():
    code = "\n".join(f"    line_{number}()" for number in range(600))
    pieces = render(f"```python\n{code}\n```").split()
    assert "\n".join(piece.text for piece in pieces) == code
    assert all(p.spans == (Span("pre", 0, len(p.text), language="python"),) for p in pieces)


def test_no_message_has_over_a_hundred_entities():
    pieces = render(" ".join(f"**w{number}**" for number in range(250))).split()
    assert [len(piece.spans) for piece in pieces] == [100, 100, 50]


def test_a_narrow_table_keeps_its_columns_in_a_fixed_width_font():
    formatted = render("Costs:\n\n| Item | € |\n|---|--:|\n| Rent | 900 |\n| Caffè | 5 |\n\nEnd")
    table = "Item     €\n-----  ---\nRent   900\nCaffè    5"
    assert formatted.text == f"Costs:\n\n{table}\n\nEnd"
    assert formatted.spans == (Span("pre", 8, 8 + len(table)),)


def test_a_wide_table_becomes_a_paragraph_for_each_row():
    formatted = render(
        "Risk | **Test** | Cost\n:-|:-:|-\n"
        "No buyers | Ask *ten* people | `a|b` \\| c\n"
        "Rent | | 900 | more\n"
        "End"
    )
    assert formatted.text == (
        "Risk: No buyers\n• Test: Ask ten people\n• Cost: a|b | c\n\n"
        "Risk: Rent\n• Cost: 900\n• more\nEnd"
    )
    bold = [formatted.text[x.start : x.end] for x in formatted.spans if x.kind == "bold"]
    assert bold == ["Risk: No buyers", "Risk: Rent"]


@pytest.mark.parametrize("rule", ["|---|---|", "|-|-|-|-|", "| — | — | — |"])
def test_a_carelessly_written_table_is_still_laid_out(rule):
    source = f"| A | B | C |\n{rule}\n| 1 | 2 | 3 |\n|---|---|---|\n| - | - | - |\nSay yes | no"
    assert render(source).text == "A  B  C\n-  -  -\n1  2  3\n-  -  -\nSay yes | no"


def test_a_table_in_a_code_block_stays_and_a_long_heading_is_not_repeated_whole():
    table = "| a | b |\n|---|---|\n| 1 | 2 |"
    assert render(f"```\n{table}\n```").text == table
    text = render(f"a | {'h' * 5000}\n-|-\n" + "1|2\n" * 500).text
    assert text.count("h" * 5000) == 1 and len(text) < 40_000


def work_for(markdown):
    """Count the lines of Python that rendering and splitting execute. A count is not noisy."""
    lines = 0

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        render(markdown).split()
    finally:
        sys.settrace(earlier)
    return lines


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("# Title\n\n**bold** and [a link](https://a.example)\n\n", ""),
        ("`a` ", ""),
        ("2*3*4 **b** ", ""),
        ("> a\nb\n", ""),
        ("*a ", " a*"),
        ("**", "**"),
        ("[a](b", ")"),
        ("a|b\n-|-\n1|**2**\n\n", ""),
        ("a|b\n-|-\n", ""),
        ("| a ", "|\n"),
    ],
)
def test_ten_times_the_markdown_is_ten_times_the_work(opening, closing):
    render("")  # This builds the parser.
    small, large = (work_for(f"{opening * n}a{closing * n}") for n in (60, 600))
    assert large < small * 13


def test_emphasis_that_is_nested_too_deep_stays_as_written():
    formatted = render("*a " * 10 + "b" + " a*" * 10)
    assert len(formatted.spans) == 8 and formatted.text.count("*") == 4
