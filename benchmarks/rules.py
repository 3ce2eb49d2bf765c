"""Whether rules still leave four headlines, and what rules, warnings and ranking cost in time."""

import argparse
import asyncio
import json
import random
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.news import names_in, sample
from headsmith_cli.tasks.connect import connect
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.bulk_client import BATCHABLE, in_order
from headsmith_shared.client import Article as Message
from headsmith_shared.client import AsyncClient, Decoding, Rules
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import length_of

MAX_CHARS = 60


def rules_for(article: Article) -> Rules:
    """Any of its names, wherever it stands, and whether or not the model reads that far."""
    names = names_in(article)
    return Rules(
        max_chars=MAX_CHARS, require=[random.Random(article.body).choice(names)] if names else []
    )


async def full_sets(client: AsyncClient, articles: list[Article], show: bool) -> dict[str, float]:
    async def ask(article: Article) -> list[str]:
        message = Message(lead=article.lead, body=article.body)
        response = await client.generate(message, rules=rules_for(article), timeout=600)
        return [each.text for each in response.suggestions]

    full, broken = [], 0
    async for article, headlines in in_order(articles, ask, BATCHABLE // 2):
        required = [each.lower() for each in rules_for(article).require]
        full.append(len(headlines) == 4)
        broken += sum(
            length_of(text) > MAX_CHARS or any(each not in text.lower() for each in required)
            for text in headlines
        )
        if show:
            print(required, headlines, flush=True)
    return {"with_four_headlines": mean(full), "violations": broken}


async def costs(client: AsyncClient, articles: list[Article]) -> dict[str, float]:
    """Total time over that of the bare search. They take turns, to share the noise."""
    usual_width = Decoding(groups=(await client.get_model()).default_decoding.groups)
    seconds = defaultdict[str, float](float)
    for turn in range(len(articles)):
        for offset, name in enumerate(("bare", "default", "rules_one_search", "rules")):
            # Far enough apart that the server has forgotten an article when it comes again.
            article = articles[(turn + offset * len(articles) // 4) % len(articles)]
            ways: dict[str, dict[str, Any]] = {
                "bare": {"decoding": Decoding(raw=True)},
                "default": {},
                "rules_one_search": {"rules": rules_for(article), "decoding": usual_width},
                "rules": {"rules": rules_for(article)},
            }
            began = time.perf_counter()
            await client.generate(Message(lead=article.lead, body=article.body), **ways[name])
            seconds[name] += time.perf_counter() - began
    bare = seconds.pop("bare")
    ratios = {f"{name}_over_bare": each / bare for name, each in seconds.items()}
    return ratios | {"bare_seconds": bare / len(articles)}


async def measure(arguments: argparse.Namespace) -> dict[str, float]:
    articles = sample(arguments.files, max(arguments.articles, arguments.timed))
    results: dict[str, float] = {}
    options = GeneratorOptions("google/flan-t5-base", threads=arguments.threads, verifier="none")
    async with connect(options) as client:
        if arguments.articles:
            results |= await full_sets(client, articles[: arguments.articles], arguments.show)
        if arguments.timed:
            results |= await costs(client, articles[: arguments.timed])
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--articles", type=int, default=300)
    parser.add_argument("--timed", type=int, default=30, help="Articles to time: 12 or more.")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--show", action="store_true", help="Print the headlines.")
    results = asyncio.run(measure(parser.parse_args()))
    for name, value in results.items():
        print(f"{name:<28}{value:>8.3f}")
    print(json.dumps(results))


if __name__ == "__main__":
    main()
