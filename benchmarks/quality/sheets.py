"""Blind sheets for the headlines that have no mark yet, and reading the marks back."""

import json
import random
from pathlib import Path

from benchmarks.quality.labels import MARKS, Labelled, digest_of
from headsmith_shared.text.words import fold

_HEADLINES_PER_SHEET = 250
_KEY = "key.json"
MEANINGS = """Read each article, and mark each headline below it by itself. Letter case and
quote style do not count.

0 broken       Not correct, sensible language on its own: broken, cut off, nonsense or boilerplate.
1 false        It says what the article does not, swaps roles, or drops a "not", "former", "says"
               or "may" and so misleads.
1 false guilt  A reader of the headline alone would take it as settled that someone did wrong, and
               the article reports no conviction, plea or admission of that. "Accused of", "denies"
               and "court hears" do not state guilt. Quotation marks alone do not save it.
1 side         True, but about a side point, a caption or an anecdote, and not the main story.
1 vague        It could head many other articles.
2              Usable: true, and about the main story. An editor would still reword it, because it
               is too long, vague or clumsy.
3              Good: publishable as it stands.
"""
_INSTRUCTIONS = f"""{MEANINGS}
Answer with one line for each headline: its number and its mark, as in "17 1 false" or "18 3".
"""


def write_sheets(articles: list[Labelled], written: dict[str, list[str]], out: Path) -> int:
    """Returns the number of sheets. The key, which no labeller may see, goes beside them."""
    key: list[tuple[str, str]] = []
    sheets, on_sheet = [_INSTRUCTIONS], 0
    for article in articles:
        texts = {fold(each): each for each in (*written.get(article.id, ()), article.title)}
        if not (new := [each for each in texts.values() if not article.mark_of(each)]):
            continue
        if on_sheet >= _HEADLINES_PER_SHEET:
            sheets, on_sheet = [*sheets, _INSTRUCTIONS], 0
        random.Random(article.id).shuffle(new)
        numbered = "\n".join(f"{len(key) + at}. {each}" for at, each in enumerate(new))
        sheets[-1] += f"\n===== ARTICLE\n{article.body}\n\n----- HEADLINES\n{numbered}\n"
        key += [(article.id, each) for each in new]
        on_sheet += len(new)
    out.mkdir(parents=True)
    for number, sheet in enumerate(sheets, 1):
        (out / f"sheet-{number}.txt").write_text(sheet, encoding="utf-8")
    (out / _KEY).write_text(json.dumps(key))
    return len(sheets)


def read_marks(articles: list[Labelled], folder: Path, *, as_digests: bool = False) -> None:
    """Add the marks of the files marks-*.txt, which must cover all of the folder's sheets."""
    key, by_id = json.loads((folder / _KEY).read_text()), {each.id: each for each in articles}
    lines = (line for path in folder.glob("marks-*.txt") for line in path.read_text().splitlines())
    marks = dict(line.strip().split(" ", 1) for line in lines if line.strip())
    for number, (article_id, headline) in enumerate(key):
        if (mark := marks.get(str(number))) not in MARKS:
            raise SystemExit(f"headline {number} has the mark {mark!r}, and not one of {MARKS}")
        if headline == (article := by_id[article_id]).title:
            article.published = mark
        else:
            article.marks[digest_of(headline) if as_digests else headline] = mark
