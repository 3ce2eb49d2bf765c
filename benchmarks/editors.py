"""A simulation: do editors who prefer a style take more first suggestions, round after round?

It plays real articles through `headsmith up` to simulated editors, and runs `headsmith retrain`
between the rounds. It also trains on shuffled headlines, and puts that model through the gate.
"""

import argparse
import asyncio
import json
import random
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks.news import sample
from headsmith.v1.evaluator_pb2 import RecordRequest
from headsmith.v1.events_pb2 import EditorPick, Event
from headsmith.v1.generator_pb2 import Decoding, GenerateResponse
from headsmith_cli.tasks.steps import run_step
from headsmith_shared.bulk_client import BATCHABLE, BulkRequest, in_order
from headsmith_shared.client import AsyncClient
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


async def answers(address: str, articles: list[Article]) -> list[GenerateResponse]:
    request = BulkRequest(
        None, Decoding(), allow_any_language=True, timeout=600, purpose="editorial"
    )
    async with AsyncClient(address) as client:
        found = in_order(articles, lambda each: request.generate(client, each), BATCHABLE)
        return [
            a if isinstance(a, GenerateResponse) else GenerateResponse() async for _, a in found
        ]


def edit(articles: list[Article], paths: list[str], dice: random.Random) -> float:
    """Return the share of the articles for which the editors took the first suggestion."""
    flags = (*paths, "--publish-text", "--verifier=none")
    with server_process(*flags, drain_log=True, serve=["up"]) as server:
        events, firsts = [], 0
        for each, answer in zip(articles, asyncio.run(answers(server.grpc, articles)), strict=True):
            pick = pick_for(each, answer, dice)
            firsts += any(pick.suggestion_id == first.id for first in answer.suggestions[:1])
            events.append(Event(id=f"pick-{each.id}", article_id=each.id, editor_pick=pick))
        with open_evaluator(EvaluatorAddress(evaluator=server.grpc), print) as call:
            call(RecordRequest(events=events))
        server.process.terminate()  # So that its last events are stored.
        server.process.wait()
    return firsts / len(articles)


def train_on_shuffled(articles: list[Article], model: Path, out: Path) -> Path:
    titles = random.Random(0).sample([each.title for each in articles], len(articles))
    rows = ({"title": t, "body": each.text} for each, t in zip(articles, titles, strict=True))
    (archive := out / "shuffled.jsonl").write_text(
        "".join(json.dumps(each) + "\n" for each in rows)
    )
    corpus, trained = out / "shuffled-corpus", out / "shuffled"
    run_step("corpus", "prepare", str(archive), f"--out={corpus}")
    run_step("train", "adapter", f"model={model}", f"corpus={corpus}", f"out={trained}")
    return trained


def show(name: str, output: str) -> None:
    for each in json.loads(output)["rounds"]:
        kept = {key: each.get(key) for key in ("outcome", "finding", "reasons", "counts")}
        print(name, json.dumps(kept), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to retrain.")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument(
        "--articles", type=int, nargs="+", default=[600, 200, 200, 200, 200], help="in each round"
    )
    flags, others = parser.parse_known_args()

    out, drawn, dice = flags.out, sample(flags.files, sum(flags.articles)), random.Random(0)
    stories = (replace(each, id=f"story-{number}") for number, each in enumerate(drawn))
    out.mkdir(parents=True)
    paths = [f"--store={out / 'store'}", f"--database={out / 'events.db'}"]
    retrain = ["retrain", *paths, f"--work={out}", "--min-new=150", "--verifier=none", *others]

    first = json.loads(run_step("models", "add", flags.model, "--promote", paths[0]))["id"]
    for number, count in enumerate(flags.articles, 1):
        taken = edit(edited := list(islice(stories, count)), paths, dice)
        print(f"Round {number}: {taken:.1%} of {count} first suggestions were taken", flush=True)
        if number == 1:
            shuffled = train_on_shuffled(edited[:200], out / "store/versions" / first, out)
            show("Shuffled", run_step(*retrain, f"--challenger={shuffled}", "--test-articles=100"))
        if number < len(flags.articles):
            show("Retrain", run_step(*retrain))


if __name__ == "__main__":
    main()
