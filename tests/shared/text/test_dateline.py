import pytest

from headsmith_shared.text.dateline import without_dateline


@pytest.mark.parametrize(
    "dateline",
    [
        "CAPE ORLEY (AP) — ",
        "ST. ORLEY, Minn. (AP) -- ",
        "LONDON, May 3 (Reuters) - ",
        "Cape Orley, Maine (CNN) ",
        "(CNN) ",
        "CAIRO—",
        "СОЧИ — ",
    ],
)
def test_a_dateline_is_left_out(dateline):
    assert (
        without_dateline(f"By Jo Smith\n{dateline}The pool shut.") == "By Jo Smith\nThe pool shut."
    )


@pytest.mark.parametrize(
    "text",
    [
        "Apple (AAPL) rose on Monday.",
        "Tesla (TSLA) Q3 profit fell.",
        "NATO-Russia talks ended.",
        "NASA — which paid for it — said no.",
        "Jo Smith — Orley's mayor — resigned.",
    ],
)
def test_a_story_that_opens_much_like_one_is_kept(text):
    assert without_dateline(text) == text
