"""Reproduces the table of Sokolov (2019) from an archive, by running other commands."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from headsmith_cli.tasks.steps import run_step
from headsmith_shared.errors import invalid_setting
from headsmith_shared.readers.files import CORPUS_REPORT
from headsmith_shared.storage.atomic import write_json
from headsmith_trainer.corpus.sources import require_existing
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.runs.starting_model import new_network

RECIPES = ("gru", "universal", "transformer", "phrase")
_MEASURES = ("rouge1", "rouge2", "rougeL")
_HELD_OUT = ("--test-share=0.05", "--max-test=20000")
_PLAIN_BEAM_SEARCH = ("--preset=beam", "--beams=5", "--count=1", "--raw", "--concurrency=8")
# With these overrides, all four models see the same batches for the same number of steps.
_SMALL = (
    *("vocabulary_size=6000", "article_tokens=80", "shape.embedding_size=128", "shape.width=128"),
    *("shape.layers=2", "epochs=2", "batch_size=32", "micro_batch_size=32", "schedule=linear"),
    *("learning_rate=0.003", "validation_rows=500", "shape.heads=4", "shape.inner_width=256"),
)
_NOT_FOR_A_GRU = ("shape.heads=", "shape.inner_width=")


@dataclass(frozen=True)
class Reproduction:
    """Prepares a corpus, trains the paper's four models on it, and scores each of them."""

    out: Path
    small: bool
    changes: list[str]
    articles: int | None

    def run(self, files: list[str], unseen: list[str]) -> dict[str, Any]:
        self._check(files, unseen)
        corpus = str(self.out / "corpus")
        if not (self.out / "corpus" / CORPUS_REPORT).exists():
            run_step("corpus", "prepare", *files, "--out", corpus, *_HELD_OUT)
            write_json(self.out / "files.json", _record_of(files))
        sets = {"held out": [corpus]} | ({"unseen": unseen} if unseen else {})
        rows = {"first sentence": self._scores("first-sentence", sets, "--baseline=first-sentence")}
        for name in RECIPES:
            model = str(self.out / name)
            run_step("train", name, *self.keys_for(name), f"corpus={corpus}", f"out={model}")
            rows[name] = self._scores(
                name, sets, "--model", model, "--verifier=none", *_PLAIN_BEAM_SEARCH
            )
        table = {"format_version": 1, "systems": rows}
        write_json(self.out / "table.json", table)
        return table

    def _check(self, files: list[str], unseen: list[str]) -> None:
        """Refuse a mistake at the start, and not after a model has trained for a day."""
        for name in RECIPES:
            recipe = load_recipe(name, self.keys_for(name))
            new_network(recipe, vocab_size=recipe.vocabulary_size)
        require_existing([*files, *unseen])
        pairs = [(Path(a).resolve(), Path(b).resolve()) for a in unseen for b in files]
        if any(a.is_relative_to(b) or b.is_relative_to(a) for a, b in pairs):
            raise invalid_setting("--unseen names a file that is also trained on")
        record = self.out / "files.json"
        if record.exists() and json.loads(record.read_bytes()) != _record_of(files):
            raise invalid_setting(f"{self.out} was made from other files. Choose another --out")

    def keys_for(self, recipe: str) -> list[str]:
        keys = [*_SMALL, *self.changes] if self.small else self.changes
        return [each for each in keys if recipe != "gru" or not each.startswith(_NOT_FOR_A_GRU)]

    def _scores(self, name: str, sets: dict[str, list[str]], *flags: str) -> dict[str, Any]:
        limit = [f"--articles={self.articles}"] if self.articles else []
        scores = {}
        for label, files in sets.items():
            folder = self.out / "scores" / f"{name}-{label.replace(' ', '-')}"
            found = json.loads(run_step("eval", *files, *flags, *limit, "--out", str(folder)))
            scores[label] = {key: found[key] for key in ("articles", *_MEASURES)}
        return scores


def _record_of(files: list[str]) -> dict[str, Any]:
    return {"format_version": 1, "files": sorted(str(Path(each).resolve()) for each in files)}


def show_table(table: dict[str, Any]) -> None:
    sets = table["systems"]["first sentence"]
    titles = (f"{name}, {each['articles']:,} articles" for name, each in sets.items())
    shown = Table("ROUGE-1 / 2 / L", *titles)
    for system, scores in table["systems"].items():
        cells = (" / ".join(f"{each[key]:.1f}" for key in _MEASURES) for each in scores.values())
        shown.add_row(system, *cells)
    Console().print(shown)
