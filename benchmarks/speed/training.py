"""Training tokens a second, beside the same model under transformers' Trainer.

Both get the same examples, batch and micro-batch sizes, dropout, threads and fused AdamW, and take
turns. Trainer pads each batch only as far as it must, and groups by length. Padding is not counted.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from rich.console import Console
from rich.table import Table

from headsmith_shared.models.loader import LoadedModel, load_model
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.data import examples
from headsmith_trainer.data.rows import PackedRows, PairRows, Rows, open_rows
from headsmith_trainer.data.shards import write_shards
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.pace import rows_on_a_cpu
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.step import Learner

# Each case is a stage, a model and a batch size.
CASES = [
    ("finetune", "google/flan-t5-small", 16),
    ("finetune", "distilbert/distilgpt2", 8),
    ("pretrain", "distilbert/distilgpt2", 4),
]
RATE = 1e-5


def rows_of(corpus: Corpus, model: LoadedModel, recipe: Recipe, steps: int, folder: Path) -> Rows:
    """Tokenise just enough rows for `steps` steps, so that each trainer runs exactly one epoch."""
    articles, wanted = [list(corpus.sample(400))], steps * recipe.batch_size
    if recipe.stage == "finetune":
        encoded = examples.pairs(articles, model, recipe.headline_tokens, Counter(), training=True)
        write_shards(folder, islice(encoded, wanted))
    else:
        stream = [token for [text] in examples.texts(articles, model) for token in text]
        write_shards(folder, [[stream[: wanted * recipe.row_tokens + 1]]])
    return open_rows(folder, recipe, model.network)


def ours(recipe: Recipe, rows: Rows, device: torch.device) -> float:
    """Return the seconds that Headsmith's training step takes for one epoch."""
    learner = Learner(load_model(str(recipe.model)).network, recipe, ProcessGroup(device))
    batches = list(
        islice(rows.in_batches(recipe.batch_size, 0), math.ceil(len(rows) / recipe.batch_size))
    )
    learner.step(rows, batches[0], 0, RATE)  # Untimed: it allocates the optimizer's state.
    began = time.perf_counter()
    for step, numbers in enumerate(batches, 1):
        learner.step(rows, numbers, step, RATE)
    return time.perf_counter() - began


def theirs(recipe: Recipe, rows: Rows, model: LoadedModel, scratch: str) -> float:
    """Return the seconds that transformers' Trainer takes for one epoch."""
    is_t5 = model.family == "t5"
    no_dropout = {} if is_t5 else dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
    auto: Any = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    network = auto.from_pretrained(model.folder, use_cache=False, **no_dropout)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model.folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    if isinstance(rows, PairRows):
        batch = rows.batch(np.arange(len(rows)))
        pairs = zip(batch.prompts, batch.headlines, strict=True)
        samples = [(p, h) if is_t5 else (p + h, [-100] * len(p) + h) for p, h in pairs]
    else:
        assert isinstance(rows, PackedRows)
        samples = [(rows.row(at)[:-1],) * 2 for at in range(len(rows))]
    dataset: Any = [{"input_ids": inputs, "labels": labels} for inputs, labels in samples]

    micro_batch_size = min(
        recipe.micro_batch_size or rows_on_a_cpu(model.network), recipe.batch_size
    )

    def train(steps: int, optimizer: Any) -> Any:
        arguments = transformers.TrainingArguments(
            scratch,
            per_device_train_batch_size=micro_batch_size,
            gradient_accumulation_steps=recipe.batch_size // micro_batch_size,
            max_steps=steps,
            train_sampling_strategy="group_by_length",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            dataloader_pin_memory=False,
        )
        collator = transformers.DataCollatorForSeq2Seq(tokenizer)
        trainer = transformers.Trainer(
            network, arguments, collator, dataset, optimizers=(optimizer, None)
        )
        trainer.remove_callback(transformers.PrinterCallback)
        return trainer.train().metrics["train_runtime"]

    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0, fused=True)
    train(1, optimizer)  # Untimed, as ours is.
    return float(train(math.ceil(len(rows) / recipe.batch_size), optimizer))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--case", type=int, choices=range(len(CASES)), help="Default: all.")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")

    table, results = Table("Stage", "Model", "Trainer", "Headsmith", "Ratio", "Each round"), []
    for stage, name, batch_size in CASES if options.case is None else [CASES[options.case]]:
        keys = [f"stage={stage}", f"model={name}", f"batch_size={batch_size}", "precision=float32"]
        recipe, model = load_recipe("finetune", keys), load_model(name)
        with tempfile.TemporaryDirectory() as scratch:
            rows = rows_of(Corpus(options.corpus), model, recipe, options.steps, Path(scratch))
            times = [
                (theirs(recipe, rows, model, scratch), ours(recipe, rows, device))
                for _ in range(options.rounds)
            ]
        tokens = rows.batch(np.arange(len(rows))).tokens
        peer, own = (tokens / statistics.mean(each) for each in zip(*times, strict=True))
        rounds = ", ".join(f"{a / b:.2f}" for a, b in times)
        table.add_row(stage, name, f"{peer:,.0f}", f"{own:,.0f}", f"{own / peer:.2f}×", rounds)
        results.append({"stage": stage, "model": name, "trainer": peer, "headsmith": own})
    Console(width=120).print(table)
    print(
        json.dumps(
            {
                "device": str(device),
                "threads": torch.get_num_threads(),
                "tokens_per_second": results,
            }
        )
    )


if __name__ == "__main__":
    main()
