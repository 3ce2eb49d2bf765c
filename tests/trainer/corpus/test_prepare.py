import json
import random
import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import count

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.readers.entries import ArticleEntry, Rejected
from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.filters import reason_to_drop
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.prepare import prepare_corpus
from headsmith_trainer.corpus.workers import screen_here
from tests.support.archives import articles, day, rows_of, story
from tests.support.places import ARTICLE

in_this_process = partial(screen_here, workers=1)


def records(archive):
    return [
        ArticleEntry(f"at {each.id}", each) if isinstance(each, Article) else each
        for each in archive
    ]


@pytest.fixture
def prepare(tmp_path):
    numbers = count()

    def prepare(archive, **options):
        """Returns the report, with the folder and each kept id's split added."""
        out = tmp_path / f"corpus-{next(numbers)}"
        report = prepare_corpus(records(archive), out, CorpusOptions(**options), in_this_process)
        split_of = {row["id"]: split for split, rows in rows_of(out).items() for row in rows}
        return report | {"out": out, "split_of": split_of}

    return prepare


@pytest.mark.parametrize(
    ("title", "body", "reason"),
    [
        ("Bridge to shut", ARTICLE, None),
        ("", ARTICLE, None),
        ("Bridge to shut", "More soon.", "stub"),
        ("Tonight's TV listings", ARTICLE, "listing"),
        ("Lottery results for Saturday", ARTICLE, "listing"),
        ("TV guide editor resigns", ARTICLE, None),
        (
            "Evening",
            "\n".join(f"{n}:30 The show that is on then" for n in range(12, 23)),
            "listing",
        ),
        ("Weekend", "Harbour Rovers 2-1 Old Town United\n" * 8, "listing"),
        ("Standings", "Harbour Rovers 12 8 2 26\n" * 8, "listing"),
        ("Rovers win", ARTICLE + "\nHarbour Rovers 2-1 Old Town United" * 8, None),
        ("Sudoku 412", ARTICLE, "listing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_filters(title, body, reason):
    dropped = reason_to_drop(
        Article(body, title=title), CorpusOptions(listing_patterns=("^sudoku",))
    )
    assert (dropped and dropped[0]) == reason


def test_every_record_is_accounted_for(prepare):
    first, *rest = articles(20)
    report = prepare(
        [
            replace(first, id="copy", body=first.body.upper() + "!", date=day(50)),
            first,
            *rest,
            replace(first, id="draft", draft=True, brand="METRO"),
            Article(story("untitled"), brand="metro"),
            Rejected("file:3", "not valid JSON"),
            Rejected("a.png", "is a picture", is_fault=False),
        ]
    )
    assert (report["read"], report["kept"], report["with_headline"]) == (25, 21, 20)
    [(brand, counts)] = report["brands"].items()
    assert (brand, sum(counts.values()), counts["dropped"]) == ("Metro", 23, 2)
    assert report["lengths"]["text_words"]["p50"] == 200

    lines = (report["out"] / "rejected.jsonl").read_text().splitlines()
    rejected = [(each["place"], each["reason"]) for each in map(json.loads, lines)]
    assert rejected == [
        ("at draft", "draft"),
        ("file:3", "unreadable"),
        ("a.png", "not_an_article"),
        ("at copy", "duplicate"),
    ]
    assert report["dropped"]["duplicate"]["examples"][0]["cause"] == "the same as at Metro-0"
    assert json.loads((report["out"] / "corpus.json").read_text())["format_version"] == 1


def edited(body, seed, changes):
    words, dice = body.split(), random.Random(seed)
    for at in dice.sample(range(len(words)), changes):
        words[at] = f"new{dice.random()}"
    return " ".join(words)


def test_near_copies_go_and_the_earliest_with_a_headline_stays(prepare):
    originals = articles(200)
    later = {"brand": "Wire", "date": day(999)}
    copies = [
        *(
            replace(a, id=f"edited {a.id}", body=edited(a.body, a.id, 8), **later)
            for a in originals
        ),
        *(
            replace(a, id=f"longer {a.id}", body=f"{a.body} {story(a.id, 400)}", **later)
            for a in originals
        ),
        *(replace(a, id=f"untitled {a.id}", title="", date=day(-9)) for a in originals),
    ]
    cousins = [replace(a, id=f"cousin {a.id}", body=edited(a.body, a.id, 45)) for a in originals]
    report = prepare(copies + originals + cousins)
    assert set(report["split_of"]) == {each.id for each in originals + cousins}
    assert report["dropped"]["near_duplicate"]["count"] == 400
    assert prepare(copies + originals, similarity=1)["kept"] == 600


def test_near_copies_are_found_in_a_script_without_spaces(prepare):
    dice = random.Random(0)
    text, other = ("".join(chr(0x4E00 + dice.randrange(900)) for _ in range(300)) for _ in "ab")
    bodies = [text, text[:100] + "新" + text[101:], other]
    assert prepare([Article(body, id=str(n)) for n, body in enumerate(bodies)])["kept"] == 2


def test_each_brands_newest_articles_are_held_out_from_the_recorded_cutoffs(prepare):
    archive = articles(100) + articles(40, "Post", date=lambda n: day(1000 + n // 2))
    report = prepare(archive)
    assert report["brands"] == {
        "Metro": {"train": 90, "validation": 5, "test": 5, "dropped": 0},
        "Post": {"train": 36, "validation": 2, "test": 2, "dropped": 0},
    }
    cutoffs = {each["brand"]: each for each in report["cutoffs"]}
    for article in archive:
        passed = (
            article.date.isoformat() >= cutoffs[article.brand][key]
            for key in ("validation_from", "test_from")
        )
        assert report["split_of"][article.id] == ["train", "validation", "test"][sum(passed)]


@pytest.mark.parametrize("date", [lambda _: None, lambda _: day(0)], ids=["none", "all the same"])
def test_without_usable_dates_the_split_is_by_hash_and_new_articles_move_nothing(prepare, date):
    archive = articles(600, date=date)
    before, after = prepare(archive[:300]), prepare(archive)
    assert [each["by"] for each in after["cutoffs"]] == ["hash"]
    assert all(15 < after["splits"][split] < 45 for split in ("validation", "test"))
    assert before["split_of"].items() <= after["split_of"].items()


def test_a_day_with_more_articles_than_the_cap_still_puts_no_later_one_in_train(prepare):
    archive = articles(300, date=lambda n: day(n // 10))
    report = prepare(archive, max_test=3)
    dates = {
        split: [a.date for a in archive if report["split_of"][a.id] == split]
        for split in report["splits"]
    }
    assert len(dates["test"]) == 3
    assert (
        max(dates["train"])
        < min(dates["validation"])
        <= max(dates["validation"])
        <= min(dates["test"])
    )


def test_order_and_sharding_change_nothing_but_content_changes_the_fingerprint(prepare):
    archive = articles(60) + articles(60, "Post", date=lambda _: None)
    archive += [replace(a, id=f"twin {a.id}", body=edited(a.body, a.id, 2)) for a in archive[::3]]
    first = prepare(archive)
    second = prepare(random.Random(0).sample(archive, len(archive)), shard_rows=25)
    assert (first["split_of"], first["fingerprint"]) == (second["split_of"], second["fingerprint"])
    assert len(list((second["out"] / "train").iterdir())) == -(-second["splits"]["train"] // 25)
    retitled = [replace(each, title="Another") for each in archive]
    assert prepare(retitled)["fingerprint"] != first["fingerprint"]


def test_the_caps_hold_over_all_brands(prepare):
    archive = [a for n in range(7) for a in articles(60, f"B{n}", day if n % 2 else lambda _: None)]
    report = prepare(archive, validation_share=0.3, test_share=0.3, max_validation=10, max_test=3)
    assert report["splits"] == {"train": 407, "validation": 10, "test": 3}


def test_a_failed_run_leaves_the_old_corpus_and_nothing_else(tmp_path):
    def interrupted():
        yield from records(articles(5))
        raise KeyboardInterrupt

    run = partial(
        prepare_corpus, out=tmp_path / "c", options=CorpusOptions(), screen_all=in_this_process
    )
    run(records(articles(3)))
    with pytest.raises(HeadsmithError, match="--overwrite"):
        run(records(articles(4)))
    with pytest.raises(KeyboardInterrupt):
        run(interrupted(), overwrite=True)
    with pytest.raises(HeadsmithError, match="no article was kept: 1 stub, such as at x"):
        run(records([Article("Short", id="x")]), overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["c"]
    assert len(rows_of(tmp_path / "c")["train"]) == 3

    assert run(records(articles(4)), overwrite=True)["kept"] == 4
    (tmp_path / "c/notes.txt").write_text("Mine")
    with pytest.raises(HeadsmithError, match="not a corpus's"):
        run(records(articles(4)), overwrite=True)


def test_a_worker_does_not_load_arrow():
    script = "import sys, headsmith_trainer.corpus.workers; print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"
