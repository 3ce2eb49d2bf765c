import pytest

from headsmith_shared.text.sentences import opening


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Smith of the U.S. Navy paid $1.5 million.", "Why?", "Nobody knows."],
        [
            "В 2014 г. губернатор А. В. Иванов выделил 5 тыс. рублей на ул. Ленина.",
            "Мост, т. е. его опоры, отремонтируют.",
            "Работы начнутся в мае.",
        ],
        [
            "москва, 1 дек - риа новости.",
            "совет выделил 5 тыс. рублей в 2014 г. на мост им. ленина.",
            "работы начнутся в мае.",
        ],
        [
            "Silta suljetaan 3. tammikuuta, kertoo mm. insinööri J. Virtanen.",
            "Korjaus maksaa n. 5 milj. euroa.",
            "Työt alkavat 1.5.2027 klo 8.30 aamulla.",
        ],
    ],
)
def test_an_opening_is_whole_sentences(sentences):
    text = " ".join(sentences * 2)
    assert [opening(text, n) for n in (1, 2, 3)] == [" ".join(sentences[:n]) for n in (1, 2, 3)]
