import pytest

from benchmarks.quality.labels import Labelled
from benchmarks.quality.scores import rates
from benchmarks.quality.sheets import read_marks, write_sheets


def test_marks_go_from_a_blind_sheet_to_a_runs_rates(tmp_path):
    article = Labelled("a", "Pool shuts", "The pool shut.", None, {"Town loses pool": "3"})
    written = ["Town Loses Pool", "Pool opens", "POOL OPENS", "Pool floods"]
    out = tmp_path / "sheets"
    assert write_sheets([article], {"a": written}, out) == 1
    lines = (out / "sheet-1.txt").read_text().partition("HEADLINES\n")[2].splitlines()
    shown = dict(line.lower().split(". ") for line in lines)
    assert sorted(shown.values()) == ["pool floods", "pool opens", "pool shuts"]

    with pytest.raises(SystemExit, match="has the mark None"):
        read_marks([article], out)
    marks = (f"{n} {'2' if text == 'pool shuts' else '1 false'}\n" for n, text in shown.items())
    (out / "marks-1.txt").write_text("".join(marks))
    read_marks([article], out)
    assert (article.published, "Pool shuts" in article.marks) == ("2", False)

    offered = [{"text": text, "warnings": ["!"] * ("floods" in text)} for text in written]
    found = rates([article], {"a": {"suggestions": offered}})
    names = ("first good", "all usable", "false", "false, unwarned")
    assert [found[name].split()[0] for name in names] == ["100.0", "25.0", "75.0", "50.0"]
