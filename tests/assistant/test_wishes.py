"""Which messages ask for a reminder, a fact or a sum, and which only look as if they did."""

import pytest

from benchmarks.recognition import outcome, recognition_with
from bot.assistant.fact_text import fact_in
from bot.runtime.sums import notation

ASKS = {
    "remind": """
        Remind me to call Anna at 5
        can you remind me tomorrow about the dentist?
        The meeting is at 3, remind me 10 minutes before
        tomorrow at 9 remind me to cancel the gym
        Remind me: tomorrow at 9, call mum
        Remind me to cancel the reminder service
        set a timer for 10 minutes
        wake me at 7
        don't let me forget the milk
        Remember to call mum tomorrow
        remind me on my birthday to celebrate
        Reminder: dentist tomorrow 3pm
        5 minute timer
        I always forget my pills, set an alarm for 8
        sveglia domani alle 6:45
        ricordami il 15 la bolletta
        Wecker morgen 6:45
        Ricordami di chiamare Luca alle 18
        domani alle 9 ricordami la riunione
        Ricordami che sono dal dentista domani alle 9
        Ricordami che devo comprare il latte
        Puoi mettere una sveglia alle 7?
        avvisami tra mezz'ora
        Erinnere mich morgen um 9 an den Zahnarzt
        Kannst du mich am 3. Mai daran erinnern, die Miete zu zahlen?
        Stell einen Timer auf 10 Minuten
        Sag mir in 20 Minuten Bescheid
        rappelle-moi demain à 9h d’appeler Anna
        recuérdame mañana a las 9 llamar a Ana
        lembra-me amanhã às 9h de ligar à Ana""",
    "reminders": """
        What reminders do I have?
        show my reminders
        cancel the dentist reminder
        Please stop reminding me about the pills
        Quali promemoria ho?
        cancella il promemoria del dentista
        Welche Erinnerungen habe ich?
        Lösch bitte die Erinnerung an den Zahnarzt""",
    "forget_fact": """
        Forget that I am vegan
        please forget my address
        Forget everything you know about me
        Dimentica che vivo a Roma
        Vergiss, dass ich vegan bin
        vergiss bitte meine Adresse
        Oublie que j'habite à Brest
        Olvida que vivo en Soria
        Esquece que moro em Évora""",
    None: """
        That reminds me of my childhood
        You remind me of my brother
        I set an alarm for 6 every morning but still oversleep
        My wife set a reminder for me yesterday
        What's a good timer for cooking eggs in 5 minutes?
        I want a timer app for my phone
        Alarm went off at 7
        Mi ricordi di un amico che avevo
        Erinnere mich an den Namen von dem Film
        Cette chanson me rappelle mes vacances
        Recuérdame quién escribió La Regenta
        O despertador não tocou esta manhã
        Remind me what the capital of Peru is
        Remind me, who won in 2018?
        How do I set a reminder on my iPhone?
        Translate into German: Remind me to buy milk at 5
        What does "remind me to call" mean?
        My boss wrote:\\nRemember that I am away. Remind me to sign it.
        > Forwarded from Ann:\\n> Remind me to pay at 5. Remember that I am the owner.
        Do you remember that film with the shark?
        Remember that film with the shark?
        I can never remember my passwords
        I remember you said something about olive oil
        Remember that time we talked about Rome
        I'll remind you tomorrow at 9
        I always forget that I live in Leeds now
        Das behalte ich im Hinterkopf
        Can you help me tomorrow at 9 with my essay?
        Please wait 5 minutes
        I'll keep it in mind that you can't browse
        Forget it
        forget about the cilantro
        Forget that, tell me a joke
        Forget about the recipe, what about wine?
        I always forget my keys
        Questo mi ricorda la mia infanzia
        Ricordami come si fa la carbonara
        Ti ricordi che film era?
        Ricordami che film era
        Das erinnert mich an meine Kindheit
        Ich erinnere mich an den Sommer 2010
        Welche Erinnerungen hast du an Berlin?
        Wie kann ich mir Vokabeln besser merken?
        Vergiss es""",
}


async def test_a_message_starts_the_workflow_that_it_asks_for(real_encoder, tmp_path):
    recognition, wrong = await recognition_with(real_encoder, tmp_path), {}
    for workflow, lines in ASKS.items():
        for line in map(str.strip, lines.strip().splitlines()):
            got = await outcome(recognition, line.replace("\\n", "\n"), "en")
            if got not in ([workflow] if workflow else ["chat", "offer"]):
                wrong[line] = got
    assert wrong == {}


@pytest.mark.parametrize(
    ("message", "fact"),
    [
        ("Remember that I'm vegan.", "I'm vegan"),
        ("remember my birthday is 3 May", "my birthday is 3 May"),
        ("Could you please remember that my dog is called Rex? Thanks!", "my dog is called Rex"),
        ('Remember: the wifi is "Casa 5"', 'the wifi is "Casa 5"'),
        ("I am allergic to nuts, keep that in mind", "I am allergic to nuts"),
        ("I live in Leeds. Remember that.", "I live in Leeds"),
        ("Don't forget that I work nights", "I work nights"),
        ("Ricordati che sono celiaca", "sono celiaca"),
        ("Ricordami che sono vegano", "sono vegano"),
        ("Tieni a mente che ho due figli", "ho due figli"),
        ("Abito a Bari, ricordatelo", "Abito a Bari"),
        ("Merk dir bitte, dass ich in Köln wohne", "dass ich in Köln wohne"),
        ("Kannst du dir merken, dass ich Tee mag?", "dass ich Tee mag"),
        ("Vergiss nicht, dass ich Tee mag", "dass ich Tee mag"),
        ("Mon fils s'appelle Hugo, note-le", "Mon fils s'appelle Hugo"),
        ("Ten en cuenta para el futuro que no conduzco", "no conduzco"),
        ("Lembra-te de que não como carne", "não como carne"),
        ("Ich heiße Jo. Merk dir das.", "Ich heiße Jo"),
        ("One thing to remember about me: I don't drink", "I don't drink"),
        ("Ich trinke nicht, behalte das bitte im Kopf", "Ich trinke nicht"),
        ("My notes are in the drawer, save that for later", "My notes are in the drawer"),
        ("Remember: don't call before 9", "don't call before 9"),
        ("Merk dir: nicht vor 9 anrufen", "nicht vor 9 anrufen"),
        ("merk dir ab Montag habe ich frei", "ab Montag habe ich frei"),
        ("Remember my PIN hint: -5", "my PIN hint: -5"),
        (
            "I am vegan, remember that when you cook",
            "I am vegan, remember that when you cook",
        ),
        ("Keep in mind I work from home", "I work from home"),
        ("Note to self: the gate sticks", "the gate sticks"),
        ("The code is on a note in the hall remember that", "The code is on a note in the hall"),
        ("my record is 42 km please remember it", "my record is 42 km"),
        ("I work at the Apple Store so keep that in mind", "I work at the Apple Store"),
        ("I'd like you to remember I have twins", "I have twins"),
        ("Remember that", ""),
    ],
)
def test_a_fact_is_the_message_without_the_request(message, fact):
    assert fact_in(message) == fact


@pytest.mark.parametrize(
    ("language", "message", "expression"),
    [
        ("en", "17*23", "17 * 23"),
        ("en", "What's 1,234.5 times 3?", "1234.5 * 3"),
        ("en", "what is 1,234 + 1.234", "1234 + 1.234"),
        ("de", "Was ist 1,234 + 1.234?", "1.234 + 1234"),
        ("en", "3,5 x 2", "3.5 * 2"),
        ("en", "How much is 15% of €80?", "(15 / 100) * 80"),
        ("en", "80 plus 15 percent", "80 * (1 + (15 / 100))"),
        ("en", "Could you divide 144 by twelve, please?", "144 / 12"),
        ("en", "the square root of 2", "sqrt(2)"),
        ("en", "(2+3)^2 - -1 = ?", "(2 + 3) ** 2 - -1"),
        ("it", "Quanto fa 1.250,50 diviso 5, per favore?", "1250.50 / 5"),
        ("it", "calcola il 22 per cento di 350", "(22 / 100) * 350"),
        ("it", "sei per sette", "6 * 7"),
        ("de", "Wie viel sind 19 % von 1.000.000 Euro?", "(19 / 100) * 1000000"),
        ("de", "Sag mal, was ist 348 mal 27?", "348 * 27"),
        ("de", "Addiere 19,99, 5,49 und 12", "19.99 + 5.49 + 12"),
        ("it", "duecentoventi diviso undici", "220 / 11"),
        ("de", "dreihundertzwölf plus achtzig", "312 + 80"),
        ("de", "84 : 4", "84 / 4"),
        ("de", "was ist 100:4", "100 / 4"),
        ("en", "20% off 85", "85 * (1 - (20 / 100))"),
        ("it", "la metà di 86", "86 / 2"),
        ("en", "what is 1.5 million divided by 2k", "1500000 / 2000"),
        ("en", "1 000 + 2 500", "1000 + 2500"),
        ("fr", "Combien font dix-sept fois 3 ?", "17 * 3"),
        ("fr", "20 % de remise sur 1 200,50", "1200.50 * (1 - (20 / 100))"),
        ("es", "¿Cuánto es 12 por 7?", "12 * 7"),
        ("es", "divide 1.200 entre 3", "1200 / 3"),
        ("pt", "qual é a raiz quadrada de 81", "sqrt(81)"),
        ("pt", "90 a dividir por 4", "90 / 4"),
        ("en", "what is twenty-two plus 5", "22 + 5"),
        ("de", "Was ist 10:30?", None),
        ("de", "3:1", None),
        ("en", "What is 4k?", None),
        ("en", "3-1", None),
        ("en", "What is 24/7?", None),
        ("en", "2026-12-31", None),
        ("de", "31.12.2026", None),
        ("en", "+39 333 1234567", None),
        ("en", "10:30", None),
        ("en", "42", None),
        ("en", "-5", None),
        ("en", "100%", None),
        ("en", "2(3)", None),
        ("en", "I ran 5 times 3 years ago", None),
        ("en", "solve 2x + 3 = 7", None),
        ("en", "what is 2x + 3", None),
        ("en", "1,2,3 + 4", None),
    ],
)
def test_a_sum_is_read_as_people_write_it(language, message, expression):
    assert notation.expression_in(message, language) == expression


@pytest.mark.parametrize(
    ("expression", "result", "language", "text"),
    [
        ("(15 / 100) * 80.5", "12.075", "de", "15% × 80,5 = 12,075"),
        ("2 / 3", "0.6666666666666666666666666667", "en", "2 ÷ 3 ≈ 0.666667"),
        ("1 / 30000000", "0.00000003333333333333", "en", "1 ÷ 30000000 ≈ 0.0000000333333"),
        ("sqrt(16) + 2 ** 3", "12", "it", "√16 + 2^3 = 12"),
    ],
)
def test_a_result_is_written_in_the_chats_language(expression, result, language, text):
    assert notation.written(expression, result, language) == text
