"""Asks for versions, a named lead, different angles and each slot, and scores the blind marks.

`run` writes a line for each article, and a rerun resumes. `sheets` makes the sheets for that, and
`score` reads their marks-*.txt.
"""

import argparse
import asyncio
import json
import random
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.quality.labels import FOLDER, Labelled, is_false, is_usable, read_lines, read_set
from benchmarks.quality.sheets import MEANINGS
from headsmith.v1 import generator_pb2 as pb
from headsmith_shared.model_store.locate import DEFAULT_MODEL, DEFAULT_VERIFIER
from headsmith_workflows.serving import serving

# Model-written, for 50 articles of `genres`. Each names a fact that the opening lacks.
LEADS: dict[str, str] = json.loads((FOLDER / "leads.json").read_bytes())
PURPOSES = {
    "seo": "a page's title for search engines",
    "push": "a news alert for phones",
    "social": "a newspaper's post on social media",
    "newsletter": "the subject line of a newsletter",
    "standfirst": "a standfirst: a whole sentence, which adds to a headline",
    "description": "a meta description for search results: a whole sentence",
}
_ARTICLES_PER_SHEET = 8
_HOW = """Each group of texts has a question. Answer with one line for each text: its number, its
mark, and yes or no, as in "17 1 false no" or "18 3 yes". Mark a text as the kind that its group
names. A fact that an instruction names counts as the main story.
"""


def requests_for(article: Labelled) -> dict[str, pb.GenerateRequest]:
    request = partial(pb.GenerateRequest, article=pb.Article(body=article.body))
    shorter = pb.Rules(max_chars=len(article.title) * 2 // 3)
    return {
        "shorten": request(headline=article.title, rules=shorter),
        "lead": request(instructions=LEADS[article.id]),
        "angles": request(),
    } | {slot: request(slot=slot) for slot in PURPOSES}


def question_for(task: str, article: Labelled) -> str:
    if task == "shorten":
        return (
            f"Shorter versions of the headline “{article.title}”. Does it tell the same news, and "
            "drop nothing that changes its meaning?"
        )
    if task == "lead":
        return (
            f"Headlines for the instruction “{LEADS[article.id]}”. Does it follow that, so that "
            "the editor would not need to ask again?"
        )
    if task == "angles":
        return (
            "One set of headlines, with “|” between them. Give the mark of its best. Do at least "
            "three lead on different facts or voices, each of which makes the main story plain?"
        )
    return f"Each is meant as {PURPOSES[task]}. Would an editor accept it as that kind of text?"


async def run(articles: list[Labelled], out: Path, at_once: int) -> None:
    places = asyncio.Semaphore(at_once)

    async def texts_for(request: pb.GenerateRequest) -> list[str]:
        async with places:
            response = (await pipeline.generate(request, writer)).response
        return [each.text for each in response.suggestions]

    async with serving([DEFAULT_MODEL], DEFAULT_VERIFIER) as (pipeline, [writer]):
        for article in articles:
            first, *others = (requests := requests_for(article)).values()
            texts = [await texts_for(first), *await asyncio.gather(*map(texts_for, others))]
            by_task = dict(zip(requests, texts, strict=True))
            by_task["angles"] = [" | ".join(by_task["angles"])]  # The set is judged as a whole.
            line = {"article_id": article.id, "texts": by_task}
            with out.open("a", encoding="utf-8") as file:
                print(json.dumps(line, ensure_ascii=False), file=file)


def numbered(lines: list[Any]) -> dict[tuple[str, str, str], int]:
    """Each text's number on the sheets, by its article and task. A task's texts are shuffled."""
    keys = []
    for line in lines:
        for task, texts in line["texts"].items():
            shuffled = random.Random(line["article_id"]).sample(texts, len(texts))
            keys += [(line["article_id"], task, each) for each in shuffled]
    return {key: number for number, key in enumerate(keys)}


def write_sheets(articles: list[Labelled], lines: list[Any], folder: Path) -> None:
    groups = defaultdict[str, dict[str, str]](lambda: defaultdict(str))
    for (article_id, task, text), number in numbered(lines).items():
        groups[article_id][task] += f"{number}. {text}\n"
    folder.mkdir(parents=True)
    for number, start in enumerate(range(0, len(articles), _ARTICLES_PER_SHEET), 1):
        sheet = f"{MEANINGS}\n{_HOW}"
        for article in articles[start : start + _ARTICLES_PER_SHEET]:
            sheet += f"\n===== ARTICLE\n{article.body}\n"
            for task, texts in groups[article.id].items():
                sheet += f"\n----- {question_for(task, article)}\n{texts}"
        (folder / f"sheet-{number}.txt").write_text(sheet, encoding="utf-8")


def scores(lines: list[Any], folder: Path) -> dict[str, dict[str, float]]:
    """In percent. An answer with no suggestion counts against its first one."""
    answers, numbers = dict[int, tuple[str, bool]](), numbered(lines)
    for path in folder.glob("marks-*.txt"):
        for number, *mark, verdict in filter(None, map(str.split, path.read_text().splitlines())):
            answers[int(number)] = " ".join(mark), verdict == "yes"
    cases = defaultdict[str, dict[str, list[bool]]](lambda: defaultdict(list))
    for line in lines:
        for task, texts in line["texts"].items():
            marks = [answers[numbers[line["article_id"], task, each]] for each in texts]
            cases[task]["first"].append(any(is_usable(m) and fits for m, fits in marks[:1]))
            cases[task]["four"].append(len(marks) == 4)
            for name in (task, "all slots") if task in PURPOSES else (task,):
                cases[name]["false"] += [is_false(mark) for mark, _ in marks]
    return {
        task: {name: round(100 * sum(each) / len(each), 1) for name, each in its.items()}
        for task, its in cases.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("run", "sheets", "score"))
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("out", type=Path, help="A folder for the answers, sheets and marks.")
    parser.add_argument("--at-once", type=int, default=4)
    flags = parser.parse_args()
    articles = [each for each in read_set("genres", flags.data) if each.id in LEADS]
    answers, sheets = flags.out / "answers.jsonl", flags.out / "sheets"
    if flags.step == "run":
        flags.out.mkdir(parents=True, exist_ok=True)
        answers.touch()
        done = {each["article_id"] for each in read_lines(answers)}
        asyncio.run(run([each for each in articles if each.id not in done], answers, flags.at_once))
    elif flags.step == "sheets":
        write_sheets(articles, read_lines(answers), sheets)
    else:
        print(json.dumps(scores(read_lines(answers), sheets), indent=2))


if __name__ == "__main__":
    main()
