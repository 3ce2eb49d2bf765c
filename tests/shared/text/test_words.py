import pytest

from headsmith_shared.text.words import words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Bridge_shut: 40,000 cars!", ["bridge", "shut", "40", "000", "cars"]),
        ("Straße’s ﬁnal\u00a0Мост", ["strasse", "s", "final", "мост"]),
        ("पुल बंद", ["पुल", "बंद"]),
        ("NHK東京2𠮷a😀b", ["nhk", "東", "京", "2", "𠮷", "a", "b"]),
    ],
)
def test_words_are_runs_of_letters_or_single_characters_of_unspaced_scripts(text, words):
    assert words_of(text) == words
