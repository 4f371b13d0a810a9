import io
import json

import openpyxl
import pytest

from bot.cli import examples, tickets
from bot.cli.settings import Settings
from bot.errors import OperatorError
from bot.llm.encoder.spelling import SpellingEncoder
from bot.runtime.agents.schema import Intent
from bot.store.tables import Example

INTENTS = [Intent(id=name, name=name, description=name) for name in ("order_status", "claim")]
LABELS = {'Hallo, wo ist mein "Sofa"?\nGrüße; Jo': "order_status", "Kaputt, leider": "claim"}
OBJECTS = [{"id": 7, "text": text, "intent": intent} for text, intent in LABELS.items()]
FIRST = '"Hallo, wo ist mein ""Sofa""?\nGrüße; Jo"'
EXCEL = f"2026\r\n;\r\nNr; Intent ;TEXT\r\n1;Order Status;{FIRST}\r\n;;\r\n2;claim;Kaputt, leider"


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in ["Tickets"], [], ["Intent", "Text"], *([i, text] for text, i in LABELS.items()):
        book.active.append(row)
    book.save(file)
    return file.getvalue()


SAVED = {
    "lines": "\n\n".join(map(json.dumps, OBJECTS)).encode(),
    "list": json.dumps(OBJECTS, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "csv": f'text,intent\n{FIRST},order_status\n"Kaputt, leider",claim\n'.encode(),
    "excel": EXCEL.encode("cp1252"),
    "tabs": f"text\tintent\n{FIRST}\torder-status\nKaputt, leider\tCLAIM\n".encode("utf-16"),
    "workbook": workbook(),
}


@pytest.mark.parametrize("kind", SAVED)
def test_each_way_to_save_tickets_gives_the_same(kind):
    parsed = tickets.parse(SAVED[kind])
    assert {text: tickets._plain(intent) for _, text, intent in parsed} == LABELS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", 'needs the columns "text" and "intent"'),
        ("message,topic\nHi,claim", 'needs the columns "text" and "intent"'),
        ('text,intent\nHi,claim\n"Oops,claim\nHo,claim', "quotation mark"),
        ("text,intent\nHi,claim\nHo,claims", "row 3: «claims» is no intent. Is it claim"),
        ("intent,text\nclaim,Hi, it broke", "row 2 has more cells than the header"),
        ("text,intent\n-,claim", "row 2: «-» is no customer's message"),
        ("text,intent\n#N/A,claim", "row 2: «#N/A» is no customer's message"),
        ("text,intent\n#DIV/0!,claim", "row 2: .* is no customer's message"),
        ("text,intent\n<p>&nbsp;</p>,claim", "row 2: the text is missing"),
        (
            "text,intent\nHi,claim\nhi ,order_status",
            "row 3: .* order_status here and claim in row 2",
        ),
        ("text,intent\nHi,", "row 2: the intent is missing"),
        ('{"text": "Hi", "intent": "claim"}\n{"text": "Ho",', "line 2 is not a JSON object"),
        ('// 2026\n{"text": "Hi", "intent": "claim"}', "line 1 is not a JSON object"),
        ('{"intent": "claim"}', "line 1: the text is missing"),
        pytest.param("text,intent" + "\nHi,claim" * 2001, "the limit is 2,000", id="too many"),
    ],
)
async def test_a_wrong_file_is_refused_with_the_cause(tmp_path, content, cause):
    (file := tmp_path / "tickets.csv").write_text(content)
    with pytest.raises(OperatorError, match=f"tickets.csv.*{cause}"):
        await tickets.read(file, INTENTS)


async def test_html_is_learnt_as_its_text_and_a_repeated_ticket_once(tmp_path):
    texts = "<div>It <b>broke</b></div>", "It broke", "Cup &amp; lid", "Jo <a@example.com>", "#1002"
    (file := tmp_path / "t.csv").write_text("text,intent" + "".join(f"\n{x},claim" for x in texts))
    assert [*await tickets.read(file, INTENTS)] == ["It broke", "Cup & lid", *texts[3:]]


def test_what_no_database_stores_is_dropped():
    cut = rb'{"text": "It broke\u0000 \ud83d\ude22\ud83d", "intent": 0}'
    assert tickets.parse(cut) == [("line 1", "It broke 😢", "0")]


async def test_an_example_cannot_be_both_accepted_and_discarded(tmp_path):
    with pytest.raises(OperatorError, match="Example 2 cannot be both"):
        await examples.review(Settings(home=tmp_path), None, [1, 2], [2])


async def test_a_running_bot_uses_the_tickets_and_a_second_import_adds_nothing(bench, capsys):
    intents = [
        {"id": name, "name": name, "description": name, "answer": f"About {name}."}
        for name in ("order_status", "claim")
    ]
    bench.agent(intents=intents)
    await bench.start()
    settings = Settings(home=bench.home, database_url=bench.database_url)
    agent = bench.app.services.agents.load("tester")
    labels = {
        f"{word} {'x' * n}": name
        for word, name in [("sofa", "order_status"), ("kaputt", "claim")]
        for n in range(1, 7)
    }
    for new in 12, 0:
        await examples.learn(settings, agent, labels, SpellingEncoder())
        assert f"of which {new} are new" in capsys.readouterr().out
    assert len(await bench.rows(Example)) == 12
    assert await bench.user.say("kaputt") == "About claim."
