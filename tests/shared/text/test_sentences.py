import pytest

from headsmith_shared.text.sentences import opening


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Smith of the U.S. Navy paid $1.5 million.", "Why?", "Nobody knows."],
        [
            "The road shuts at 7 p.m. Monday and opens at 6 a.m. EST next week.",
            "Work ends at 4 p.m.",
            "About 300 drivers will meet at 10 a.m. Nov. 5 in the hall.",
        ],
        [
            "В 2014 г. губернатор А. В. Иванов выделил 5 тыс. рублей на ул. Ленина.",
            "Мост, т. е. его опоры, отремонтируют.",
            "Работы начнутся в мае.",
        ],
        [
            "дж. буш обещал 3 млн. долларов.",
            "совет выделил 5 тыс. рублей в 2014 г. на мост им. ленина.",
            "работы начнутся в мае.",
        ],
        [
            "Silta suljetaan 3. tammikuuta, kertoo mm. insinööri J. Virtanen.",
            "”Korjaus maksaa n. 5 milj. euroa”, hän sanoi.",
            "Työt alkavat 1.5.2027 klo 8.30 aamulla.",
        ],
    ],
)
def test_an_opening_is_whole_sentences(sentences):
    text = " ".join(sentences * 2)
    assert [opening(text, n) for n in (1, 2, 3)] == [" ".join(sentences[:n]) for n in (1, 2, 3)]


@pytest.mark.parametrize(
    "dateline", ["москва, 1 дек- риа новости. ", "С.-ПЕТЕРБУРГ, 30 ноя — Р-Спорт, обзор.\n\n"]
)
def test_an_agencys_dateline_is_no_sentence(dateline):
    assert (
        opening(f"{dateline}Совет закрыл мост. Работы начнутся в мае.", 1) == "Совет закрыл мост."
    )
