"""The time to train an adapter, beside PEFT under transformers' Trainer.

Both get the same layers, rank, examples, epochs, batch size, threads and fused AdamW, and take
turns. Neither has dropout, and the time includes encoding every article.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers

from headsmith_shared.model_store.folder import ADAPTER_CONFIG
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.data import examples
from headsmith_trainer.data.encoder_cache import EncoderCache
from headsmith_trainer.data.rows import PairRows
from headsmith_trainer.data.shards import open_shards, write_shards
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.starting_model import starting_model
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.schedule import steps_for
from headsmith_trainer.training.step import Learner

RATE = 1e-4


def theirs(recipe: Recipe, rows: PairRows, folder: Path, config: Any, scratch: str) -> float:
    base = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        folder, use_cache=False, dropout_rate=0
    )
    keys = {key: config[key] for key in ("r", "lora_alpha", "target_modules", "task_type")}
    network = peft.get_peft_model(base, peft.LoraConfig(**keys))
    batch = rows.batch(np.arange(len(rows)))
    pairs = zip(batch.prompts, batch.headlines, strict=True)
    dataset: Any = [{"input_ids": prompt, "labels": headline} for prompt, headline in pairs]
    arguments = transformers.TrainingArguments(
        scratch,
        per_device_train_batch_size=recipe.batch_size,
        num_train_epochs=recipe.epochs,
        learning_rate=RATE,
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    collator = transformers.DataCollatorForSeq2Seq(
        transformers.AutoTokenizer.from_pretrained(folder)
    )
    trainer = transformers.Trainer(network, arguments, collator, dataset)
    trainer.remove_callback(transformers.PrinterCallback)
    return float(trainer.train().metrics["train_runtime"])


def ours(recipe: Recipe, rows: PairRows, learner: Learner) -> float:
    batches = islice(rows.in_batches(recipe.batch_size, 0), steps_for(recipe, len(rows)))
    began = time.perf_counter()
    for step, numbers in enumerate(batches):
        learner.step(rows, numbers, step, RATE)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="changes to the recipe")
    parser.add_argument("--articles", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=2)
    flags = parser.parse_args()
    recipe, corpus, times = load_recipe("adapter", flags.keys), Corpus(flags.corpus), []
    with tempfile.TemporaryDirectory() as scratch:
        model, files = starting_model(recipe, corpus, folder := Path(scratch))
        learner = Learner(model.network, recipe, ProcessGroup(torch.device("cpu")))
        sample = [list(corpus.sample(2 * flags.articles))]
        pairs = examples.pairs(sample, model, recipe.headline_tokens, Counter(), training=True)
        write_shards(folder / "rows", islice(pairs, flags.articles))
        for turn in range(flags.rounds):
            rows = PairRows(open_shards(folder / "rows"), EncoderCache(folder / str(turn)))
            peer = theirs(recipe, rows, model.folder, json.loads(files[ADAPTER_CONFIG]), scratch)
            times.append((peer, ours(recipe, rows, learner)))
    peer, own = np.mean(times, axis=0)
    print(json.dumps({"seconds": times, "ratio": peer / own}))


if __name__ == "__main__":
    main()
