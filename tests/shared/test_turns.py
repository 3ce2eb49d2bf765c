"""The excerpt that has a long article's opening, its turning sentences and its end."""

import pytest

from headsmith_shared.text.excerpt import ExcerptSpec, excerpt_of

SPEC = ExcerptSpec(opening_characters=500, later_characters=300)
LEAD = "A clerk took gold from the bank, a jury was told.\n\n"


def filler(first, last):
    return " ".join(f"Witness number {at} spoke about the vault." for at in range(first, last))


def test_an_article_that_fits_is_read_whole():
    text = LEAD + filler(0, 18)
    assert 500 < len(text) <= 800
    assert (excerpt_of(text, SPEC).text, excerpt_of(text, SPEC).is_partial) == (text, False)


@pytest.mark.parametrize(
    "turn",
    ["The clerk denies theft.", "She pleaded guilty last week.", "He was acquitted of fraud."],
)
def test_a_denial_plea_or_verdict_is_read_wherever_it_stands(turn):
    text = f"{LEAD}{filler(0, 60)} {turn} {filler(60, 90)} The trial continues."
    excerpt = excerpt_of(text, SPEC)
    opening, turning, closing = excerpt.text.split("\n[…]\n")
    assert (text.startswith(opening), opening[-1], len(opening) > 450) == (True, ".", True)
    assert (turning, text.endswith(closing), excerpt.is_partial) == (turn, True, True)
    assert 700 < len(excerpt.text) < 830


def test_a_text_with_no_sentences_is_cut():
    assert excerpt_of("word " * 1000, SPEC).text == "word " * 100


def test_a_denial_in_a_very_long_sentence_is_read():
    denial = (
        "Through her barrister she denied every charge, " + "and said much else, " * 30 + "he said."
    )
    excerpt = excerpt_of(f"{LEAD}{filler(0, 60)} {denial}", SPEC._replace(later_characters=800))
    assert "she denied every charge" in excerpt.text
