"""What an editor gets from a chat window: the default model, simply asked for four headlines.

It is given the whole article, and answers greedily. The lines are those of `suggest --json`.
"""

import argparse
import asyncio
import json
import re
from pathlib import Path

from prometheus_client import CollectorRegistry

from benchmarks.quality.labels import SETS, Labelled, read_lines, read_set
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_shared.model_store.manifest import ARTICLE
from headsmith_shared.models.loader import open_model

REQUEST = (
    f"{ARTICLE}\n\nWrite four headlines for this article, as a numbered list and nothing else."
)
_ITEM = re.compile(r"^\s*\d[.)] +(.+)$", re.MULTILINE)


async def headlines_for(running: RunningModel, text: str, most_tokens: int | None) -> list[str]:
    model, vocabulary = running.model, running.model.vocabulary
    assert model.chat
    before, after = map(vocabulary.encode_markup, model.chat.around(REQUEST).split(ARTICLE))
    prompt = before + vocabulary.encode(text)[:most_tokens] + after
    ends = (model.network.end_token,)
    job = Job(prompt, SearchSettings(max_tokens=128), ends)
    [answer] = (await running.run(job)).results
    items = _ITEM.findall(vocabulary.decode(answer.tokens))
    return [each.replace("**", "").strip().strip('"') for each in items[:4]]


async def run(flags: argparse.Namespace) -> None:
    done = {each["article_id"] for each in read_lines(flags.out)} if flags.out.exists() else set()
    metrics = EngineMetrics(CollectorRegistry())
    running = RunningModel(open_model(DEFAULT_MODEL), GeneratorOptions(), metrics)

    async def write(article: Labelled) -> None:
        texts = await headlines_for(running, article.body, flags.article_tokens)
        suggestions = [{"text": each, "warnings": []} for each in texts]
        with flags.out.open("a", encoding="utf-8") as file:
            print(json.dumps({"article_id": article.id, "suggestions": suggestions}), file=file)

    articles = read_set(flags.set, flags.data)[: flags.articles]
    await asyncio.gather(*(write(each) for each in articles if each.id not in done))
    running.engine.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("set", choices=SETS)
    parser.add_argument("out", type=Path, help="A rerun adds what this lacks.")
    parser.add_argument("--articles", type=int, help="Only the first so many.")
    parser.add_argument("--article-tokens", type=int, help="Cut an article here.")
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
