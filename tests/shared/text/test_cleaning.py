import pytest

from headsmith_shared.text.cleaning import clean_text, is_binary


@pytest.mark.parametrize(
    ("dirty", "clean"),
    [
        ("<p>One <a href='/x'>link</a>.</p><p>Two<br>lines</p>", "One link.\n\nTwo\nlines"),
        ("<div>Text<script>var a = '<p>';</script><style>p {}</style></div>", "Text"),
        ("<figure><img src=a><figcaption>Photo: X</figcaption></figure>Story", "Story"),
        ("<P CLASS=x>Wrapped\nline<!-- note --></P>", "Wrapped line"),
        ("First <b>bold</b>\r\n\r\nSecond", "First bold\n\nSecond"),
        ("Fish &amp; chips&nbsp;&#8211; &euro;5", "Fish & chips – €5"),
        ("See x.org/?a=1&copy=2", "See x.org/?a=1&copy=2"),
        ("a < b and <XON> rose; if a <b and c> d", "a < b and <XON> rose; if a <b and c> d"),
        ("\ufeffsoft\xadhyphen\x00 \t here\n\n\n\n next ", "softhyphen here\n\nnext"),
        ("Niinisto\u0308", "Niinistö"),
        ("<div>" * 5000 + "Deep", "Deep"),
        ("<!-- only a comment -->", ""),
    ],
    ids=lambda text: text[:20],
)
def test_cleaning(dirty, clean):
    assert clean_text(dirty) == clean


def test_binary_data_is_told_from_text_with_a_stray_control_character():
    assert is_binary(bytes(range(256)).decode("latin-1"))
    assert is_binary("%PDF-1.7\n1 0 obj")
    assert not is_binary("A story with a stray \x00 and a \ufffd in it")
