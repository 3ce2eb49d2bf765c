"""The time to train an adapter, beside PEFT under transformers' Trainer.

Both get the same layers, rank, examples, epochs, batch size, threads and fused AdamW. Both train an
activated LoRA on a bfloat16 base. Neither time includes loading, and both include reading every
article. The peer takes one row at a time, since the default model's whole batch would not fit.
"""

import argparse
import gc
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
from headsmith_trainer.data.prompt_cache import prompt_cache
from headsmith_trainer.data.rows import PairRows
from headsmith_trainer.data.shards import open_shards, write_shards
from headsmith_trainer.data.trunk_cache import TrunkCache
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.starting_model import starting_model
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.schedule import steps_for
from headsmith_trainer.training.step import Learner

RATE = 1e-4
_NO_TARGET = -100


def theirs(recipe: Recipe, rows: PairRows, folder: Path, config: Any, scratch: str) -> float:
    base = transformers.AutoModelForCausalLM.from_pretrained(
        folder, use_cache=False, dtype=torch.bfloat16
    )
    keys = ("r", "lora_alpha", "target_modules", "task_type", "alora_invocation_tokens")
    network = peft.get_peft_model(base, peft.LoraConfig(**{key: config[key] for key in keys}))
    batch = rows.batch(np.arange(len(rows)))
    dataset: Any = [
        {"input_ids": [*prompt, *headline], "labels": [_NO_TARGET] * len(prompt) + [*headline]}
        for prompt, headline in zip(batch.prompts, batch.headlines, strict=True)
    ]
    arguments = transformers.TrainingArguments(
        scratch,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=recipe.batch_size,
        num_train_epochs=recipe.epochs,
        learning_rate=RATE,
        optim="adamw_torch_fused",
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
    parser.add_argument("--articles", type=int, default=8)
    flags = parser.parse_args()
    recipe, corpus = load_recipe("adapter", flags.keys), Corpus(flags.corpus)
    with tempfile.TemporaryDirectory() as scratch:
        model, files = starting_model(recipe, corpus, folder := Path(scratch))
        learner = Learner(model.network, recipe, ProcessGroup(cpu := torch.device("cpu")))
        sample = [list(corpus.sample(2 * flags.articles))]
        pairs = examples.pairs(sample, model, recipe.headline_tokens, Counter(), training=True)
        write_shards(folder / "rows", islice(pairs, flags.articles))
        shards, cache = open_shards(folder / "rows"), prompt_cache(model, folder / "cache", cpu)
        assert isinstance(cache, TrunkCache), "the model must take an activated LoRA"
        assert cache.served  # This loads it.
        own, base = ours(recipe, PairRows(shards, cache), learner), model.folder
        del model, learner, cache
        gc.collect()
        config = json.loads(files[ADAPTER_CONFIG])
        peer = theirs(recipe, PairRows(shards, None), base, config, scratch)
    print(json.dumps({"peer_seconds": peer, "own_seconds": own, "ratio": peer / own}))


if __name__ == "__main__":
    main()
