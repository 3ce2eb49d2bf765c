import json
import random
from dataclasses import replace

import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer

from headsmith_evaluator.reports.page import write_report
from headsmith_evaluator.scoring.articles import key_of, sample_articles
from headsmith_evaluator.scoring.evaluation import Evaluation
from headsmith_evaluator.scoring.overlap import corpus_scores, overlap
from headsmith_evaluator.scoring.predictions import Prediction, System
from headsmith_evaluator.scoring.report import evaluation_report
from headsmith_shared.text.sentences import first_sentence
from tests.support.newsroom import articles


def system(items, write, name="ours"):
    return System(name, {}, {key_of(each): Prediction.of_texts(write(each)) for each in items})


def test_rouge_equals_rouge_score_on_ascii():
    scorer, draw = RougeScorer(["rouge1", "rouge2", "rougeL"]), random.Random(0)
    words = ["", *"the The bridge U.S. 1,000 don't co-op a_b $5m -- 'shut' to to of 2-2".split()]
    for _ in range(1000):
        ours, theirs = (" ".join(draw.choices(words, k=draw.randint(0, 12))) for _ in "ab")
        expected = [100 * score.fmeasure for score in scorer.score(theirs, ours).values()]
        assert overlap(ours, theirs)[:3] == pytest.approx(expected)


@pytest.mark.parametrize("text", ["я иду", "sää on", "大桥关闭", "पुल बंद", "“Shut” IT"])
def test_a_headline_in_any_script_matches_itself(text):
    assert overlap(text, text.lower()) == pytest.approx([100] * 5)


def test_letters_beyond_ascii_tell_words_apart():
    assert overlap("sää", "söö")[:4] == [0, 0, 0, 0]
    assert all(0 < score < 100 for score in overlap("大桥关闭", "大桥开放"))


def test_three_pairs_of_which_only_the_first_matches():
    ours = ["bridge to close today", "ferry fares go up", "school wins a prize"]
    theirs = [ours[0], "storm hits the coast", "mayor quits her job"]
    pooled = corpus_scores(ours, theirs)
    assert pooled["corpus_bleu2"] == pytest.approx(100 / 3)
    assert pooled["corpus_chrf"] == pytest.approx(sacrebleu.corpus_chrf(ours, [theirs]).score)
    items = [replace(each, title=title) for each, title in zip(articles(), theirs, strict=False)]
    scores = Evaluation(system(items, lambda a: [ours[items.index(a)]]), None, items).as_json()
    assert scores["bleu2"] == pytest.approx(100 / 3)
    assert scores["chrf"] < 50


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Sen. Ash met U.S. envoys on Jan. 5. They left.", "Sen. Ash met U.S. envoys on Jan. 5."),
        ("A lead with no stop\n\nThe body.", "A lead with no stop"),
        (
            "Silta suljetaan 5. tammikuuta mm. ruosteen vuoksi. Lautta kulkee.",
            "Silta suljetaan 5. tammikuuta mm. ruosteen vuoksi.",
        ),
        (
            "Мост на ул. Мира закроют в 2030 г. на ремонт. Будет паром.",
            "Мост на ул. Мира закроют в 2030 г. на ремонт.",
        ),
    ],
)
def test_the_first_sentence(text, first):
    assert first_sentence(text) == first


def test_first_best_and_mean_by_brand_beside_the_baseline():
    items = articles(12)
    ours = system(items, lambda a: [a.title, "nothing alike"][:: 1 if "Post" in a.brand else -1])
    scores = Evaluation(ours, system(items, lambda a: [], "mute"), items).as_json()
    assert (scores["rougeL"], scores["best_rougeL"], scores["mean_rougeL"]) == (50, 100, 50)
    assert [each["rougeL"] for each in scores["brands"].values()] == [100, 0]
    assert (scores["diversity"], scores["words"], scores["seconds"]) == (100, 3.5, None)
    assert scores["intervals"]["rougeL"] == pytest.approx([25, 75], abs=9)
    assert scores["baseline"]["rougeL"] == pytest.approx(200 * 4 / 15)
    assert (scores["versus"]["rougeL"], scores["versus"]["diversity"]) == (0, None)
    gain = scores["comparisons"][0]["differences"]["best_rougeL"]
    assert (gain["value"], gain["p_value"] < 0.002) == (100, True)


def test_an_article_that_one_side_lacks_is_left_out_of_both():
    items = articles(4)
    ours, theirs = (system(items, lambda a: [a.title], name) for name in "ab")
    theirs.failures[key_of(items[0])] = "refused"
    scores = Evaluation(ours, theirs, items).as_json()
    assert (scores["articles"], [each["id"] for each in scores["left_out"]]) == (3, ["a-0"])


def test_the_published_lengths_stand_under_their_own_columns():
    items = [replace(each, title="Council shuts two schools") for each in articles(3)]
    report = evaluation_report(Evaluation(system(items, lambda a: [a.title]), None, items))
    [table] = [each for each in report.blocks if each.title == "Sets, length and latency"]
    cells = dict(zip(table.columns, table.rows[-1], strict=True))
    filled = {column: cell for column, cell in cells.items() if cell}
    assert filled == {"System": "published", "Words": "4.0", "Characters": "25.0"}


def test_the_page_keeps_headlines_as_text_and_loads_nothing(tmp_path):
    markup = '<script>alert(1)</script> $a^$ {{7*7}} "大"'
    items = [replace(each, title=markup, brand=markup) for each in articles(3)]
    evaluation = Evaluation(system(items, lambda a: [markup], markup), None, items)
    page = write_report(tmp_path, evaluation_report(evaluation), evaluation.as_json()).read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; $a^$ {{7*7}}" in page
    assert page.count("src=") == page.count('src="data:image/svg+xml') == 2
    assert json.loads((tmp_path / "report.json").read_text())["rougeL"] == 100


def test_a_sample_is_even_over_brands_and_grows_without_changing():
    items = [
        replace(each, brand="small" if n < 3 else "LARGE" if n % 2 else "large")
        for n, each in enumerate(articles(12))
    ]
    four = sample_articles(items, 4, seed=0)
    assert sum(each.brand == "small" for each in four) == 2
    assert (
        sample_articles(items[::-1] * 2, 9, seed=0)[:4] == four != sample_articles(items, 4, seed=1)
    )
    assert len(sample_articles(items * 2, None, 0)) == len(sample_articles(items, 50, 0)) == 12
