"""Retrains a real model on publishers' archives, with the default settings, and gets it labelled.

Each publisher's latest dated articles get one round. The gate's suggestions are kept, so that blind
sheets can compare the two models on articles later than any that were trained on.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np

from benchmarks.quality.labels import Labelled, is_false, is_usable, read_lines
from benchmarks.quality.sheets import read_marks, write_sheets
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.stats.bootstrap import means
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from headsmith_workflows import Progress, retrain
from headsmith_workflows.round_data import articles_of


def run_round(file: Path, out: Path, store: ModelStore, articles: int) -> None:
    dated = sorted((each for each in read_lines(file) if each.get("date")), key=lambda e: e["date"])
    out.mkdir(parents=True, exist_ok=True)
    (archive := out / "archive.jsonl").write_text("\n".join(map(json.dumps, dated[-articles:])))

    def keep_the_gates_files(progress: Progress) -> None:
        """A round deletes them, but a hard link outlasts that."""
        if progress.message == "Testing both models" and not (out / "gate").exists():
            [predictions] = out.glob("work/*/*/predictions")
            for name in ("predictions", "corpus"):
                shutil.copytree(
                    predictions.with_name(name), out / "gate" / name, copy_function=os.link
                )

    began = time.monotonic()
    result = retrain(archive, store=str(store), work=out / "work", progress=keep_the_gates_files)
    print(f"{file.name}: {(time.monotonic() - began) / 60:.1f} min")
    for each in result.rounds:
        print(f"{each.brand}: {each.outcome}")
        if each.verdict:
            for check in each.verdict.checks:
                print(f"  {check.current:.1f} to {check.challenger:.1f}, {check.finding}. {check}")


def compare_labels(out: Path, count: int) -> None:
    """Write sheets of both models' first suggestions, or read their marks if those are there."""
    articles, firsts = [], dict[str, list[str]]()
    for gate in sorted(out.glob("*/gate")):
        logs = map(read_lines, sorted(gate.glob("predictions/*.jsonl")))
        systems = [{each["article_key"]: each["suggestions"] for each in log} for log in logs]
        for each in articles_of(gate, "test")[-count:]:
            if all(offered := [its.get(key_of(each), []) for its in systems]):
                articles.append(Labelled(each.id, each.title, each.text, None, {}))
                firsts[each.id] = [its[0]["text"] for its in offered]
    if not (sheets := out / "sheets").exists():
        print(f"{write_sheets(articles, firsts, sheets)} sheets in {sheets}")
        return
    read_marks(articles, sheets)
    marks = [[*map(each.mark_of, firsts[each.id]), each.published] for each in articles]
    print(f"% of {len(articles)} articles: current, new, published, and new minus current")
    for name, test in (("usable", is_usable), ("good", lambda m: m == "3"), ("false", is_false)):
        rates = 100.0 * np.array([list(map(test, each)) for each in marks])
        found = means(np.column_stack([rates, rates[:, 1] - rates[:, 0]]), "")
        print(name, *(each.text() for each in found), sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="With none, make or read the sheets.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="google/flan-t5-base")
    parser.add_argument("--articles", type=int, default=680, help="of which 70%% are trained on")
    parser.add_argument("--labelled", type=int, default=100, help="of each publisher")
    flags = parser.parse_args()
    if not flags.files:
        compare_labels(flags.out, flags.labelled)
        return
    store = ModelStore(str(flags.out / "store"))
    base = store.add(locate_model(flags.model)).id
    store.change(lambda now: now.promoted(base))
    for file in flags.files:
        run_round(file, flags.out / file.name.partition(".")[0], store, flags.articles)


if __name__ == "__main__":
    main()
