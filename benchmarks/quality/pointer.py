"""A pointer model beside the first sentence, in Finnish and Russian.

`archive` prints the articles to train on, which are none of those of the sets `fi` and `ru`.
`first-sentences` prints the baseline as a run, for the same sheets as the model's.
`score` takes labelled runs of `headsmith suggest --json`.
"""

import argparse
import asyncio
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.quality.labels import FOREIGN, Labelled, is_false, is_usable, read_lines, read_set
from headsmith_evaluator.scoring.overlap import rouge_l
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.verifiers.lexical import LexicalVerifier
from headsmith_shared.text.cleaner import clean_text
from headsmith_shared.text.sentences import first_sentence
from headsmith_shared.text.words import words_of

# English headlines often are a cut-down sentence, so they add many examples of such cuts.
_ARCHIVES = ("fi-*", "ru-*", "en-reuters*", "en-wikinews*", "en-washingtontimes*")
_MOST_CHARACTERS = 100


def print_archive(data: Path) -> None:
    held_out = {each.id for name in FOREIGN for each in read_set(name, data)}
    for path in (path for pattern in _ARCHIVES for path in sorted(data.glob(f"news/{pattern}"))):
        for article in read_lines(path):
            if article["id"] not in held_out:
                print(json.dumps(article))


def print_first_sentences(articles: list[Labelled]) -> None:
    for each in articles:
        suggestion = {"text": first_sentence(clean_text(each.body)), "warnings": []}
        print(json.dumps({"article_id": each.id, "suggestions": [suggestion]}))


def print_firsts(articles: list[Labelled], run: dict[str, list[Any]]) -> None:
    """The means of the first suggestions, with 95% intervals from a bootstrap over articles."""
    rows = []
    for article in articles:
        text = next((each["text"] for each in run.get(article.id, ())), "")
        mark, fits = article.mark_of(text), len(text) <= _MOST_CHARACTERS
        rouge = rouge_l(words_of(text), words_of(article.title))
        rows.append([rouge, 100 * (is_usable(mark) and fits), 100 * (mark == "3" and fits)])
    draws = np.random.default_rng(0).choice(rows, size=(2000, len(rows))).mean(1)
    figures = zip(np.mean(rows, 0), *np.percentile(draws, (2.5, 97.5), axis=0), strict=True)
    for name, (mean, low, high) in zip(("ROUGE-L", "usable", "good"), figures, strict=True):
        print(f"  {name}: {mean:.1f} ({low:.1f} to {high:.1f})")


async def print_aucs(articles: list[Labelled], run: dict[str, list[Any]], language: str) -> None:
    """How often a usable headline has more support than another, by verifier."""
    marks, supports = [], []
    for article in articles:
        suggestions, index = (
            run.get(article.id, []),
            ArticleIndex(clean_text(article.body), (language,)),
        )
        lexical = await LexicalVerifier().verify(index, [each["text"] for each in suggestions], 0)
        marks += [article.mark_of(each["text"]) for each in suggestions]
        supports += [(a["support"], b.support) for a, b in zip(suggestions, lexical, strict=True)]
    scores, usable = np.array(supports), np.array(list(map(is_usable, marks)))
    for name, others in (("unusable", ~usable), ("false", np.array(list(map(is_false, marks))))):
        wins = mannwhitneyu(scores[usable], scores[others]).statistic
        model, words = wins / (usable.sum() * others.sum())
        print(f"  AUC against {others.sum()} {name}: the run's {model:.3f}, lexical {words:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has news/.")
    parser.add_argument("task", choices=("archive", "first-sentences", "score"))
    parser.add_argument("runs", type=Path, nargs="*")
    parser.add_argument("--set", choices=list(FOREIGN), default="fi")
    arguments = parser.parse_args()
    articles = read_set(arguments.set, arguments.data)
    if arguments.task == "archive":
        print_archive(arguments.data)
    elif arguments.task == "first-sentences":
        print_first_sentences(articles)
    for path in arguments.runs:
        responses = read_lines(path)
        run = {each["article_id"]: each["suggestions"] for each in responses}
        print(path.stem)
        print_firsts(articles, run)
        if any(each.get("verifier_version") for each in responses):
            asyncio.run(print_aucs(articles, run, arguments.set))


if __name__ == "__main__":
    main()
