"""One real round on a publisher's dated archive, and blind pairs of what it changes afterwards.

`run` retrains on the earliest --learn of the latest articles, with the default model and settings.
It then asks for the later ones before and after, and writes a sheet of the first suggestions that
differ. `score` reads the labeller's marks.txt from each folder.
"""

import argparse
import asyncio
import json
import random
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.quality.labels import read_lines
from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.choosing.pools import in_case, order_for
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.taste import Taste
from headsmith_shared.text.words import fold
from headsmith_workflows import retrain
from headsmith_workflows.serving import serving

_EXAMPLES = 20
_TASK = """Which of each pair would this desk print? Answer with one line for each pair: its number,
then A, B or tie, and then the letters of any that are false. A false headline always loses.

Twenty of the desk's own headlines:"""


def learn(articles: list[dict[str, Any]], out: Path) -> Taste | None:
    (archive := out / "archive.jsonl").write_text("\n".join(map(json.dumps, articles)))
    store, began = ModelStore(str(out / "store")), time.monotonic()
    [result] = retrain(archive, store=str(store), work=out / "work").rounds
    print(f"{result.outcome} after {time.monotonic() - began:.0f} s", *result.reasons, sep="\n")
    return store.taste(result.verdict.challenger) if result.verdict else None


async def changed_firsts(articles: list[dict[str, Any]], taste: Taste) -> list[dict[str, str]]:
    """Where the words differ, both are in the desk's letter case, so that it gives no help."""
    pairs = []
    async with serving([DEFAULT_MODEL], None) as (pipeline, [writer]):
        for each in articles:
            article = pb.Article(lead=each.get("lead", ""), body=each["body"])
            made = await pipeline.generate(pb.GenerateRequest(article=article), writer)
            for pool in made.pools:
                old = in_case(pool.entries[0], taste.case)
                new = in_case(pool.entries[order_for(taste.weights, pool)[0]], taste.case)
                if fold(old) != fold(new):
                    pairs.append({"text": made.text, "old": old, "new": new, "kind": "words"})
                elif (served := pool.entries[0].text) != new:
                    pairs.append({"text": made.text, "old": served, "new": new, "kind": "case"})
    return pairs


def write_sheet(examples: list[str], pairs: list[dict[str, str]], out: Path) -> None:
    dice, lines, key = random.Random(0), [_TASK, *examples], {}
    for number, pair in enumerate(pairs):
        first, second = dice.sample(["old", "new"], 2)
        key[number] = {"A": first, "B": second, "kind": pair["kind"]}
        lines += [f"\n# {number}\n", pair["text"], f"\nA: {pair[first]}", f"B: {pair[second]}"]
    (out / "sheet.txt").write_text("\n".join(lines), encoding="utf-8")
    (out / "key.json").write_text(json.dumps(key))


def score(folder: Path) -> Counter[str]:
    key, counts = json.loads((folder / "key.json").read_text()), Counter[str]()
    for line in (folder / "marks.txt").read_text().splitlines():
        number, preferred, *false = line.split()
        counts[f"{key[number]['kind']}: {key[number].get(preferred, 'tie')}"] += 1
        counts.update(f"{key[number][each]} is false" for each in "".join(false))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tasks = parser.add_subparsers(dest="task", required=True)
    run = tasks.add_parser("run")
    run.add_argument("archive", type=Path, help="JSON lines with a title, a body and a date.")
    run.add_argument("out", type=Path)
    run.add_argument("--learn", type=int, default=115)
    run.add_argument("--later", type=int, default=105)
    tasks.add_parser("score").add_argument("folders", type=Path, nargs="+")
    flags = parser.parse_args()
    if flags.task == "score":
        for folder in flags.folders:
            print(folder.name, dict(score(folder)))
        return
    dated = sorted((e for e in read_lines(flags.archive) if e.get("date")), key=lambda e: e["date"])
    early, later = dated[-flags.learn - flags.later : -flags.later], dated[-flags.later :]
    flags.out.mkdir(parents=True, exist_ok=True)
    if taste := learn(early, flags.out):
        examples = [each["title"] for each in early[-_EXAMPLES:]]
        write_sheet(examples, asyncio.run(changed_firsts(later, taste)), flags.out)


if __name__ == "__main__":
    main()
