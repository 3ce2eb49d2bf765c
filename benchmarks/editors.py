"""A simulation: do editors who prefer a style get more of it after a retrain?

It plays real articles through `headsmith up` to simulated editors, runs `headsmith retrain`, and
asks both models about articles that played no part. Then it trains a model on shuffled headlines,
and puts that through the gate.
"""

import argparse
import asyncio
import json
import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from benchmarks.news import sample
from headsmith.v1.evaluator_pb2 import RecordRequest
from headsmith.v1.events_pb2 import EditorPick, Event
from headsmith.v1.generator_pb2 import Decoding, GenerateResponse
from headsmith_cli.flags import Remote, Target
from headsmith_cli.tasks.connect import connect
from headsmith_cli.tasks.steps import run_step
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.bulk_client import BATCHABLE, BulkRequest, in_order
from headsmith_shared.text.article import Article
from headsmith_workflows.evaluator_calls import open_evaluator
from headsmith_workflows.options import EvaluatorAddress
from tests.support.processes import server_process

OWN_HEADLINES = 0.4  # How often an editor ignores the suggestions.


def in_title_case(headline: str) -> bool:
    return all(word[0].isupper() for word in headline.split() if len(word) > 3 and word.isalpha())


def title_cased(headline: str) -> str:
    return " ".join(w[0].upper() + w[1:] if len(w) > 3 else w for w in headline.split())


def pick_for(article: Article, answer: GenerateResponse, dice: random.Random) -> EditorPick:
    """The first suggestion in the style, or else the real headline put into it."""
    pick = EditorPick(generation_id=answer.generation_id)
    taken = next((each for each in answer.suggestions if in_title_case(each.text)), None)
    if taken and dice.random() > OWN_HEADLINES:
        pick.suggestion_id = taken.id
    else:
        pick.published_headline = title_cased(article.title)
    return pick


async def answers(target: Target, articles: list[Article], purpose: str) -> list[GenerateResponse]:
    request = BulkRequest(None, Decoding(), allow_any_language=True, timeout=600, purpose=purpose)
    async with connect(target) as client:
        found = in_order(articles, lambda each: request.generate(client, each), BATCHABLE)
        return [
            a if isinstance(a, GenerateResponse) else GenerateResponse() async for _, a in found
        ]


def edit(articles: list[Article], paths: list[str]) -> None:
    dice = random.Random(0)
    with server_process(
        *paths, "--publish-text", "--verifier=none", drain_log=True, serve=["up"]
    ) as server:
        remote = Remote(server.grpc, None, False, None)
        given = zip(articles, asyncio.run(answers(remote, articles, "editorial")), strict=True)
        events = [
            Event(
                id=f"pick-{each.id}", article_id=each.id, editor_pick=pick_for(each, answer, dice)
            )
            for each, answer in given
        ]
        with open_evaluator(EvaluatorAddress(evaluator=server.grpc), print) as call:
            call(RecordRequest(events=events))
        server.process.terminate()  # So that its last events are stored.
        server.process.wait()


def follows(model: Path, articles: list[Article], style: Callable[[str], bool]) -> list[bool]:
    given = asyncio.run(answers(GeneratorOptions(str(model)), articles, "evaluation"))
    return [any(style(each.text) for each in answer.suggestions[:1]) for answer in given]


def train_on_shuffled(articles: list[Article], model: Path, out: Path, keys: list[str]) -> Path:
    titles = random.Random(0).sample([each.title for each in articles], len(articles))
    rows = ({"title": t, "body": each.text} for each, t in zip(articles, titles, strict=True))
    (archive := out / "shuffled.jsonl").write_text(
        "".join(json.dumps(each) + "\n" for each in rows)
    )
    corpus, trained = out / "shuffled-corpus", out / "shuffled"
    run_step("corpus", "prepare", str(archive), f"--out={corpus}")
    run_step("train", "finetune", f"model={model}", f"corpus={corpus}", f"out={trained}", *keys)
    return trained


def summary(verdict: dict[str, Any]) -> dict[str, Any]:
    return {key: verdict.get(key) for key in ("outcome", "reasons", "counts")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--articles", type=int, default=600, help="for the editors")
    parser.add_argument("--unseen", type=int, default=200)
    parser.add_argument("--set", action="append", default=[], dest="keys", metavar="KEY=VALUE")
    flags = parser.parse_args()

    out, drawn = flags.out, sample(flags.files, flags.unseen + flags.articles)
    drawn = [replace(each, id=f"story-{number}") for number, each in enumerate(drawn)]
    unseen, edited = drawn[: flags.unseen], drawn[flags.unseen :]
    out.mkdir(parents=True)
    paths = [f"--store={out / 'store'}", f"--database={out / 'events.db'}"]
    retrain = ["retrain", *paths, f"--work={out}", "--min-new=100"]

    first = json.loads(run_step("models", "add", flags.model, "--promote", paths[0]))["id"]
    edit(edited, paths)
    before = out / "store/versions" / first
    shuffled = train_on_shuffled(edited[: len(edited) // 2], before, out, flags.keys)
    refusal = json.loads(run_step(*retrain, f"--challenger={shuffled}"))
    verdict = json.loads(run_step(*retrain, *(f"--set={each}" for each in flags.keys)))

    after = before.with_name(verdict["challenger"])
    old, new = (follows(each, unseen, in_title_case) for each in (before, after))
    gained = sum(now > was for was, now in zip(old, new, strict=True))
    lost = sum(now < was for was, now in zip(old, new, strict=True))
    style = {"articles": len(unseen), "before": sum(old), "after": sum(new)}
    # McNemar's exact test.
    p_value = binomtest(gained, gained + lost).pvalue if gained + lost else 1
    print(f"First suggestions in title case: {sum(old)}, then {sum(new)}, p = {p_value:.2g}")
    print(f"The retrained model was {verdict['outcome']}, and the shuffled {refusal['outcome']}")
    results = {"retrained": summary(verdict), "shuffled": summary(refusal)}
    print(json.dumps({"in_style": style | {"p_value": p_value}} | results))


if __name__ == "__main__":
    main()
