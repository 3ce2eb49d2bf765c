"""Simulated editors pick from the default model's suggestions for real articles, then retrain.

One brand's editors like short headlines that name a person. Twenty other brands get the same places
picked, but shuffled among the articles. The pools are kept in --out, so a rerun needs no model.
"""

import argparse
import asyncio
import random
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.news import sample
from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.evaluator_pb2 import RecordRequest
from headsmith.v1.events_pb2 import EditorPick, Event, Generation, Pool
from headsmith_generator.choosing.pools import order_for
from headsmith_shared.bulk_client import article_message
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import words_of
from headsmith_workflows import retrain
from headsmith_workflows.evaluator_calls import open_evaluator
from headsmith_workflows.options import EvaluatorAddress
from headsmith_workflows.serving import serving

_HABIT = 0.3  # How often an editor takes the top one without reading on.
_SHUFFLES = 20
# The editors know these people, who fill the American political news of 2017 to 2020.
_PEOPLE = set(
    """barr biden bloomberg bolton buttigieg clinton cohen comey cruz flynn franken graham harris
    kavanaugh kelly kim manafort mccabe mccain mcconnell moore mueller obama pelosi pence pompeo
    putin romney rosenstein ryan sanders schiff schumer sessions tillerson trump warren""".split()
)


async def add_pools(articles: list[Article], out: Path) -> None:
    async with serving([DEFAULT_MODEL], None) as (pipeline, [writer]):
        for number, each in enumerate(articles):
            if not (path := out / f"{number:04}.pool").exists():
                request = pb.GenerateRequest(article=article_message(each))
                pools = (await pipeline.generate(request, writer)).pools
                path.write_bytes(next(iter(pools), Pool()).SerializeToString())


def place_picked(texts: list[str], dice: random.Random) -> int:
    if dice.random() < _HABIT:
        return 0
    best = min(texts, key=lambda each: (_PEOPLE.isdisjoint(words_of(each)), len(each)))
    return texts.index(best)


def offered(pool: Pool, weights: dict[str, float]) -> list[str]:
    return [pool.entries[at].text for at in order_for(weights, pool)]


def events_of(brand: str, pools: list[Pool], places: list[int]) -> list[Event]:
    events = []
    for number, (pool, place) in enumerate(zip(pools, places, strict=True)):
        name = f"{brand}-{number}"
        made = Generation(generation_id=name, pools=[pool])
        for at, text in enumerate(offered(pool, {})):
            made.suggestions.add(id=f"{name}.{at}", text=text)
        pick = EditorPick(generation_id=name, suggestion_id=f"{name}.{place}")
        events.append(Event(id=name, article_id=name, brand=brand, generation=made))
        events.append(Event(id=f"pick-{name}", article_id=name, brand=brand, editor_pick=pick))
    return events


def simulate(early: list[Pool], later: list[Pool], folder: Path) -> None:
    dice, database = random.Random(0), folder / "events.db"
    places = [place_picked(offered(each, {}), dice) for each in early]
    with open_evaluator(EvaluatorAddress(database), lambda *_: None, create=True) as call:
        call(RecordRequest(events=events_of("desk", early, places)))
        for number in range(_SHUFFLES):
            shuffled = dice.sample(places, len(places))
            call(RecordRequest(events=events_of(f"shuffled {number}", early, shuffled)))
    store, began = ModelStore(str(folder / "store")), time.monotonic()
    desk, *others = retrain(store=str(store), database=database, work=folder).rounds
    print(f"{1 + len(others)} rounds took {time.monotonic() - began:.0f} s")
    print(f"Shuffled: {sum(each.outcome == 'promoted' for each in others)} promoted")
    print(f"The desk: {desk.outcome}. {desk.reasons[0]}")
    taste = store.taste(str(store.for_brand("desk").current()))
    for name, weights in (("Before", {}), ("After", taste.weights if taste else {})):
        sets = [offered(each, weights) for each in later]
        taken = fmean(place_picked(each, dice) == 0 for each in sets * 100)
        print(f"{name}: {taken:.0%} of {len(later)} later first suggestions are taken")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="With none, use the pools in --out.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--picks", type=int, default=200)
    parser.add_argument("--later", type=int, default=100)
    flags = parser.parse_args()
    if flags.files:
        flags.out.mkdir(parents=True, exist_ok=True)
        asyncio.run(add_pools(sample(flags.files, flags.picks + flags.later), flags.out))
    pools = [Pool.FromString(each.read_bytes()) for each in sorted(flags.out.glob("*.pool"))]
    full = [each for each in pools if each.set_size == 4]
    with TemporaryDirectory() as folder:
        simulate(full[: flags.picks], full[flags.picks :], Path(folder))


if __name__ == "__main__":
    main()
