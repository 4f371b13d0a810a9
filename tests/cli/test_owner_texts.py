"""The languages and the reworded texts in the data folder."""

import pickle
import re
from pathlib import Path

import pytest

from bot.locales import owner_files
from bot.media.search import search
from bot.shop.orders import extract
from bot.shop.orders.importing.options import ImportRefused
from bot.shop.orders.samples import EMAIL
from tests.support.bench import ADMIN
from tests.support.shop import PAY_AT_ONCE, labels, last, open_shop, request

MANUAL = (Path(__file__).parents[2] / "docs/chat/languages.md").read_text(encoding="utf-8")
ENGLISH, POLISH = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
QUIET = '[stop]\nnothing = "All quiet."\n'
SHIPPED = "There is nothing to stop."


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (path := tmp_path / "home/locales" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


async def test_the_manuals_rewording_is_used_without_a_restart(bench, write):
    shop = await open_shop(bench)
    assert "Bottega" not in await shop.user.say("/start")
    path = write("en.toml", ENGLISH)
    assert "Bottega Rossi" in await shop.user.say("/start")
    assert "Which email did you give us for order 1002?" in await shop.user.say("/refund 1002")
    await shop.user.say(EMAIL)
    for word in "Aye!", "yes":
        assert await shop.user.say(f"{word} Maybe") == "To be sure, please tap a button."
    path.unlink()
    assert "Bottega" not in await shop.user.say("/start")
    assert shop.admin.messages == []


async def test_the_manuals_language_is_detected_offered_and_completed_by_english(bench, write):
    path = write("pl.toml", POLISH + '[shop.menu]\nrefund = "Poproś o zwrot"')
    shop = await open_shop(bench)
    assert "Jaki jest numer zamówienia?" in await shop.user.say("/refund Chcę zwrócić mój zakup")
    assert "for order 42?" in await shop.user.say("chodzi o zamówienie 42")
    await shop.user.say("/stop")
    assert "20 dni before the request" in await shop.user.say(f"/refund 1002 {EMAIL}")
    menus = {
        x.language: dict(x.commands) for x in await shop.app.menus("telegram")() if not x.groups
    }
    assert menus["pl"]["refund"] == "Poproś o zwrot"
    await shop.user.say("/language")
    assert "Polski" in labels(shop.user)
    path.unlink()
    assert await shop.user.tap("Polski") == "That button is no longer active."


async def test_a_broken_file_keeps_its_last_texts_and_the_admins_are_told(bench, write):
    write("en.toml", QUIET)
    await bench.start()
    write("en.toml", QUIET + "done = Stopped")
    assert await bench.user.say("/stop") == "All quiet."
    await bench.sees(bench.admin, "locales/en.toml: it is not valid TOML")
    await bench.restart()
    assert await bench.user.say("/stop") == SHIPPED
    assert len(bench.admin.messages) == 1
    await bench.stop()
    write("en.toml", QUIET)
    await bench.restart()
    await bench.sees(bench.admin, "no longer fails")
    assert await bench.user.say("/stop") == "All quiet."


@pytest.mark.parametrize(
    ("entry", "mistake"),
    [
        ('[start]\nhelo = "Hi"', "start.helo is not a known key. Did you mean start.hello?"),
        ('[whose]\nwhich = "?"', "Did you mean shop.whose.which?"),
        ('[start]\nunknown = "{nme}"', "unknown placeholder {nme}. It may have {name}."),
        ('[start]\nunknown = "{name.__class__}"', "unknown placeholder {name.__class__}"),
        ('[start]\nunknown = "{name:>999999}"', "unknown placeholder {name:>999999}"),
        ('[start]\nhello = "Hi {}"', "unknown placeholder {}. It may have none."),
        ('[start]\nhello = "Hi :-}"', "unmatched brace"),
        ('[start]\nhello = " "', "is empty"),
        ("[start]\nhello = 5", "must be a text"),
        ('[start]\nhello = ["Hi"]', "must be a text"),
        (f'[start]\nhello = "{"a" * 3001}"', "longer than 3,000"),
        ('[shop.mail]\ncode = "Here it is."', "shop.mail.code must keep {code}."),
        ('[shop.rule]\ndays.one = "a day"', "must have the plural form other"),
        ('[shop.rule]\ndays = {few = "few", other = "{days}"}', "may have only one, other."),
        ('[words]\nyes = "aye"', "must be a list of words"),
        ('[words]\nyes = ["*"]', "has an empty word"),
    ],
)
def test_a_wrong_entry_is_named_and_the_others_are_used(write, entry, mistake):
    file = owner_files.read(write("en.toml", QUIET + entry))
    assert file.entries == {"stop.nothing": "All quiet."}
    [found] = file.mistakes
    assert mistake in found


@pytest.mark.parametrize(
    ("name", "content", "mistake"),
    [
        ("de.toml", '[stop]\ndone = "Schön"'.encode("cp1252"), "not UTF-8"),
        ("de.toml", "[stop]\ndone = „Fertig“", "line 2"),
        ("de.toml", b"#" * 1_000_001, "larger than"),
        ("de.toml", "a = " + "[" * 5000, "not valid TOML"),
        ("fr.toml.txt", QUIET, "Rename it fr.toml."),
        ("French.toml", QUIET, "Rename it fr.toml."),
        ("pt-BR.toml", QUIET, "Rename it pt.toml."),
        ("texts.toml", QUIET, "must be a language's code"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_an_unusable_file_is_named(write, name, content, mistake):
    file = owner_files.read(write(name, content))
    assert file.entries == {} and mistake in file.mistakes[0]


def test_a_code_that_is_also_a_languages_name_is_a_code(write):
    assert owner_files.read(write("ga.toml", QUIET)).language == "ga"


def test_a_file_saved_on_windows_is_read_and_an_editors_leftovers_are_not(write, tmp_path):
    write("EN.toml", '[files]\r\nother = "Words, please."\r\n'.encode("utf-8-sig"))
    for name in ".en.toml.swp", "en.toml~", "en.toml.bak", ".DS_Store":
        write(name, "junk")
    [file] = owner_files.load(tmp_path / "home")
    assert (file.entries, file.mistakes) == ({"files.other": "Words, please."}, [])


def test_an_owners_word_is_not_a_regular_expression(write, tmp_path):
    write("en.toml", '[shop.words]\norder = ["(ref", "p.o"]')
    owner_files.load(tmp_path / "home")
    assert extract.order_number("my P.O 42") == "42"
    assert extract.order_number("my pro 42") is None


def test_a_stop_word_of_one_language_is_a_search_term_in_another():
    texts = [("en", "The war ended."), ("de", "Der Versand war kostenlos.")]
    assert search(texts, "What does the document say about the war?", 1)[0].source == "en"
    assert search(texts, "Wie war das denn mit der Rechnung?", 1) == []


def test_a_refusal_from_the_parsers_process_has_the_owners_words(write, tmp_path):
    sent = pickle.dumps(ImportRefused.because("big.csv", "rows", 100_000))
    write("en.toml", '[shop.import_refused]\nrows = "{limit} rows at most."')
    owner_files.load(tmp_path / "home")
    assert pickle.loads(sent).text["en"] == "big.csv: 100,000 rows at most. Nothing was imported."


async def test_a_reworded_card_still_pays_at_once_if_it_said_so(bench, write):
    write("en.toml", '[shop.card]\napprove_due = "You pay by hand, straight away."')
    shop = await open_shop(bench, PAY_AT_ONCE)
    await request(shop.user, "1002")
    assert last(shop.admin).endswith("straight away.")
    (shop.home / "policy.toml").unlink()
    await shop.admin.tap("Approve")
    assert "will arrange the payment" in last(shop.user)


async def test_doctor_names_each_mistake(command, write, tmp_path):
    write("de.toml", '[shop.whose]\nemail = "{nummer}?"\ncode = "Bitte den Code."')
    write("fr.toml", "[stop")
    write("pl.toml", POLISH)
    (tmp_path / "home/es.toml").write_text(QUIET)
    status, out = await command("doctor", voice="off", models=tmp_path / "models")
    assert status == 1
    assert re.search(r"```\n(FAIL.*?)```", MANUAL, re.DOTALL)[1] in out
    assert "FAIL  texts     locales/fr.toml: it is not valid TOML" in out
    assert "ok    texts     locales/de.toml: shop.whose.code leaves out {minutes}." in out
    assert "ok    texts     locales/pl.toml: entries in use: 3 of" in out
    assert re.search(r"FAIL  texts     Sportello does not read \S+es.toml", out)


@pytest.mark.sqlite
async def test_a_restore_brings_the_texts_back(bench, command, write, tmp_path):
    content = POLISH + '[approval]\napprove = "Zatwierdź"'
    write("pl.toml", content)
    shop = await open_shop(bench)
    await shop.channel.actor(ADMIN, "pl").say("/start")
    await request(shop.user, "1002")
    await shop.stop()
    assert "locales" in (await command("backup", tmp_path / "saved.zip"))[1]
    write("pl.toml", QUIET)
    write("fr.toml", QUIET)
    assert (await command("restore", tmp_path / "saved.zip", "--replace"))[0] == 0
    restored = {x.name: x.read_text(encoding="utf-8") for x in (shop.home / "locales").iterdir()}
    assert restored == {"pl.toml": content}
    await shop.restart()
    resent = [x for x in await shop.channel.settle() if x.chat_key == shop.admin.chat_key]
    assert resent[-1].buttons[0][0].label == "Zatwierdź"
