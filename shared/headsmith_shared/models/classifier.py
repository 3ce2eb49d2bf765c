"""Loading a classifier for natural language inference (NLI), which a generator verifies with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from headsmith_shared.model_store.folder import (
    CONFIG,
    TOKENIZER,
    is_adapter,
    is_taste,
    read_json,
    unusable,
)
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.manifest import Manifest, manifest_of
from headsmith_shared.models.checkpoint import reading_weights, without_weights
from headsmith_shared.models.deberta import MODEL_TYPE, Deberta, DebertaConfig
from headsmith_shared.models.loader import LoadedModel, empty_network, open_model
from headsmith_shared.models.vocabulary import Vocabulary

LABELS = ("entailment", "neutral", "contradiction")


@dataclass(frozen=True)
class Classifier:
    """An NLI model's folder in memory."""

    network: Deberta  # In float32, on the CPU.
    vocabulary: Vocabulary
    manifest: Manifest
    version: str
    columns: list[int]  # Where each of `LABELS` is in the logits.

    def tokens(self, pairs: Sequence[tuple[str, str]]) -> list[list[int]]:
        """Each premise and hypothesis as the model reads them, with the premise cut to fit."""
        texts = list({text for pair in pairs for text in pair})
        encoded = dict(zip(texts, self.vocabulary.encode_many(texts), strict=True))
        opening, closing = self.vocabulary.frame
        window, batch = self.network.config.max_position_embeddings, []
        for premise, hypothesis in pairs:
            claim = closing + encoded[hypothesis][: window // 2] + closing
            batch.append(opening + encoded[premise][: window - len(opening) - len(claim)] + claim)
        return batch


def open_verifier(model: str) -> Classifier | LoadedModel:
    """A classifier, or else a model that writes and can be asked the question in words."""
    source = locate_model(model, check_config=_classifier_in)
    if is_adapter(source.path) or is_taste(source.path):
        raise unusable(source.path, "is an adapter or a taste, which cannot verify. Name its base")
    if not (network := _classifier_in(source.path)):
        return open_model(model)
    vocabulary, config = Vocabulary(source.path / TOKENIZER), network.config
    if vocabulary.size > config.vocab_size:
        raise unusable(source.path, f"the tokenizer's {vocabulary.size} tokens exceed vocab_size")
    with reading_weights(source.path, redundant=("position_ids",)) as checkpoint:
        network.load_checkpoint(checkpoint)
    columns = {label.lower(): at for at, label in config.id2label.items()}
    ordered = [columns[each] for each in LABELS]
    network.requires_grad_(False)
    return Classifier(network, vocabulary, manifest_of(source), source.version(), ordered)


def _classifier_in(folder: Path) -> Deberta | None:
    """A network without weights, or None for a model that writes. Any other is refused."""
    config = read_json(path := folder / CONFIG)
    if config.get("model_type") != MODEL_TYPE:
        empty_network(config, path)
        return None
    with without_weights(path):
        network = Deberta(DebertaConfig.model_validate(config))
    if sorted(map(str.lower, network.config.id2label.values())) != sorted(LABELS):
        raise unusable(path, f"id2label must have the labels {', '.join(LABELS)}")
    return network
