"""An LLM server simply asked for four headlines, beside a generator that has it as its writer.

It writes two runs for `benchmarks.quality`, and prints the median seconds of each.
"""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import openai
from google.protobuf.json_format import MessageToDict

from benchmarks.quality.entailments import index_of
from benchmarks.quality.labels import Labelled, read_set
from headsmith_generator.writers.remote.answer import drafts_in
from headsmith_generator.writers.remote.prompt import ARTICLE_CHARACTERS
from headsmith_shared.client import Client
from headsmith_shared.text.news import news_of

_TIMEOUT_SECONDS = 1000


def simply_asked(llm: openai.OpenAI, model: str, article: Labelled) -> dict[str, Any]:
    """It reads the same text as Headsmith sends, and its list is taken apart with as much care."""
    news = news_of(index_of(article.body), ARTICLE_CHARACTERS)
    prompt = f"Article:\n{news}\n\nWrite four headlines for this news article, as a numbered list."
    [choice] = llm.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": prompt}],
        max_tokens=256,
        temperature=0.7,
        seed=1,
    ).choices
    drafts = drafts_in(choice.message.content or "", choice.finish_reason == "length")
    texts = [each.text.strip('"*') for each in drafts if each.text]
    return {"suggestions": [{"text": text, "warnings": []} for text in texts[:4]]}


def through_headsmith(generator: Client, article: Labelled) -> dict[str, Any]:
    return MessageToDict(
        generator.generate(article.body, purpose="evaluation"),
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("out", type=Path, help="A folder for the runs.")
    parser.add_argument("--generator", required=True, metavar="HOST:PORT")
    parser.add_argument("--writer-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--articles", type=int, default=100)
    parser.add_argument("--at-once", type=int, default=1, help="Above 1, ignore the seconds.")
    arguments = parser.parse_args()
    generator = Client(arguments.generator, timeout=_TIMEOUT_SECONDS)
    llm = openai.OpenAI(base_url=arguments.writer_url, api_key="none", timeout=_TIMEOUT_SECONDS)
    systems = {
        "writer": partial(through_headsmith, generator),
        "simply-asked": partial(simply_asked, llm, arguments.model),
    }
    seconds: dict[str, list[float]] = {name: [] for name in systems}

    def ask(article: Labelled) -> None:
        for name, system in systems.items():
            start = time.perf_counter()
            response = system(article) | {"article_id": article.id}
            seconds[name].append(time.perf_counter() - start)
            with (arguments.out / f"{name}.jsonl").open("a") as file:
                file.write(json.dumps(response) + "\n")

    arguments.out.mkdir()
    with ThreadPoolExecutor(arguments.at_once) as pool:
        list(pool.map(ask, read_set("test", arguments.data)[: arguments.articles]))
    for name, each in seconds.items():
        print(f"{name}: {statistics.median(each):.1f} s")


if __name__ == "__main__":
    main()
