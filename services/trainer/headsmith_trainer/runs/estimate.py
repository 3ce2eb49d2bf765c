"""Estimates a recipe's steps, memory and disk space for a dry run, without training."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from headsmith_shared.model_store.adapter_folder import base_of
from headsmith_shared.model_store.folder import CONFIG, TOKENIZER, read_json
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.loader import LARGE, empty_network, open_model
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.reader import Corpus
from headsmith_trainer.data.batches import Batch, PackedBatch, PairBatch
from headsmith_trainer.data.bpe import train_bpe
from headsmith_trainer.data.encoder_cache import has_frozen_encoder
from headsmith_trainer.data.preferences import Preferences
from headsmith_trainer.data.support import least_overlap, overlap
from headsmith_trainer.data.trunk_cache import MOST_BYTES
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.new_adapter import attach_adapter
from headsmith_trainer.runs.starting_model import new_network, require_suited
from headsmith_trainer.training.checkpoints import KEPT
from headsmith_trainer.training.layers import wrap_layers
from headsmith_trainer.training.pace import activation_bytes, rows_on_a_cpu
from headsmith_trainer.training.schedule import steps_for

_SAMPLE = 4000
_CHARACTERS_A_TOKEN = 4
_BRANCH_TOKENS = 40
_RUNTIME_BYTES = 10**9  # The overhead of torch or of the CUDA context.


@dataclass(frozen=True)
class Estimate:
    """What a training run is expected to need."""

    parameters: int
    rows: int | None  # The rows and the steps are unknown without a corpus.
    steps: int | None
    memory_bytes: int  # For each worker.
    disk_bytes: int


def estimate(recipe: Recipe) -> Estimate:
    model = locate_model(recipe.model) if recipe.model else None
    folder = base_of(model).path if model else None
    if model and folder:
        network = empty_network(read_json(folder / CONFIG), folder / CONFIG)[1]
        if recipe.rank:
            prompts = open_model(str(recipe.model)).prompts
            attach_adapter(network, model, recipe, prompts.invocation)
            network.to("meta")
    else:
        network = new_network(recipe, vocab_size=recipe.vocabulary_size)[1]
    require_suited(network, recipe)
    parameters, _ = _counts(network)
    length = recipe.row_tokens
    if recipe.stage != "pretrain":
        most = recipe.article_tokens or network.usual_article_tokens or network.window
        most = min(most, (recipe.opening_characters or 2**31) // _CHARACTERS_A_TOKEN)
        length = min(network.prompt_room(recipe.headline_tokens), most)

    rows = count_rows(recipe, Corpus(recipe.corpus), folder) if recipe.corpus else None
    steps = steps_for(recipe, rows) if rows else recipe.max_steps
    shards = (rows or 0) * length * (2 if network.vocabulary_size <= 2**16 else 4)
    if has_frozen_encoder(network):
        shards += (rows or 0) * length * network.width * 2
    if (adapter := network.adapters.attached) and adapter.invocation:
        # The article takes no gradient, and is read by a second copy of the base, as when serving.
        trunk = network.state_bytes(prompts.longest(network.window)) // 2  # In float16.
        shards += int(min((rows or 0) * trunk, MOST_BYTES))
        memory = _memory_bytes(recipe, network, _BRANCH_TOKENS) + 2 * parameters
    else:
        memory = _memory_bytes(recipe, network, length)
    return Estimate(parameters, rows, steps, memory, disk_bytes(recipe, network, steps) + shards)


def disk_bytes(recipe: Recipe, network: HeadlineModel, steps: int | None) -> int:
    """Estimate the space for the kept checkpoints, one being written, and two sets of weights.

    A checkpoint holds the weights, and Adam's two moments for those that are trained, in float32.
    The checkpoint at step 0 and the result hold only weights.
    """
    every = min(recipe.validate_every, recipe.checkpoint_every or math.inf)
    checkpoints = min(KEPT + 2, math.ceil(steps / every) if steps else math.inf)
    parameters, trained = _counts(network)
    parameters = trained if recipe.rank else parameters
    return int((4 * parameters + 8 * trained) * checkpoints + 8 * parameters)


def _counts(network: HeadlineModel) -> tuple[int, int]:
    """The number of all parameters, and of those that are trained."""
    sizes = [(each.numel(), each.requires_grad) for each in network.parameters()]
    return sum(size for size, _ in sizes), sum(size for size, is_trained in sizes if is_trained)


def count_rows(recipe: Recipe, corpus: Corpus, folder: Path | None) -> int:
    """Estimate the number of training rows from a sample of the corpus."""
    sample = list(corpus.sample(_SAMPLE))
    scale = corpus.sizes["train"] / len(sample)
    if recipe.stage == "finetune":

        def read(article: Article) -> str:
            return article.text[: recipe.opening_characters]

        least = least_overlap(sample, read, recipe.min_overlap)
        kept = sum(e.has_headline and overlap(e.title, read(e)) >= least for e in sample)
        return round(scale * kept)
    if recipe.stage == "preferences":
        path = Path(recipe.preferences or os.devnull)
        pairs_for = Preferences(path, corpus.ids_and_brands()).pairs_for
        return round(scale * sum(len(pairs_for(each)) for each in sample))
    texts = [each.text for each in sample]
    with TemporaryDirectory() as scratch:
        if not folder:
            folder = Path(scratch)
            (folder / TOKENIZER).write_text(train_bpe(texts, recipe), "utf-8")
        tokens = sum(len(each) + 2 for each in Vocabulary(folder / TOKENIZER).encode_many(texts))
    return math.ceil(scale * tokens / recipe.row_tokens)


def _memory_bytes(recipe: Recipe, network: HeadlineModel, length: int) -> int:
    """Estimate a worker's memory by tracing which activations a weightless forward pass saves."""
    workers = recipe.workers or 1
    rows = min(
        recipe.micro_batch_size or rows_on_a_cpu(network), math.ceil(recipe.batch_size / workers)
    )
    rows *= 2 if recipe.stage == "preferences" else 1
    batch: Batch = PairBatch([[0] * length] * rows, [[0] * recipe.headline_tokens] * rows)
    if recipe.stage == "pretrain":
        batch = PackedBatch.of([[0] * (length + 1)] * rows, end_token=1)
    elif recipe.stage == "finetune" and network.only_copies:
        # Its loss makes no logits for the vocabulary, so one token stands for a whole extract.
        batch = PairBatch([[0] * length] * rows, [[0]] * rows)

    wrap_layers(network, recomputed=bool(recipe.gradient_checkpointing))
    is_half = recipe.precision.endswith("16")
    in_float32 = activation_bytes(network, lambda: batch.loss(network.train(), 0))
    activations = in_float32 * (0.6 if is_half else 1)
    moments = 8 / (workers if recipe.shard_optimizer else 1)
    parameters, trained = _counts(network)
    per_weight = 6 if is_half else 4
    if recipe.rank and parameters >= LARGE:
        per_weight = 2
    state = parameters * per_weight + trained * (4 + moments)
    return int(state + activations + _RUNTIME_BYTES)
