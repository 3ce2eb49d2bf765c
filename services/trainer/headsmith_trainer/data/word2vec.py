"""Initialises a new model's embeddings by word2vec over the training split."""

from collections.abc import Iterable
from pathlib import Path

import torch
from joblib import cpu_count
from torch import Tensor

from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.article import Article


def start_from_word2vec(
    embeddings: Tensor,
    batches: Iterable[list[Article]],
    vocabulary: Vocabulary,
    seed: int,
    scratch: Path,
) -> None:
    """Overwrite the rows of `embeddings`, [vocabulary, width], for the tokens that occur."""
    from gensim.models import Word2Vec  # Slow to import.

    path = scratch / "word2vec.txt"
    with path.open("w", encoding="ascii") as file:
        for articles in batches:
            texts = [text for each in articles for text in (each.title, each.text)]
            lines = (" ".join(map(str, each)) + "\n" for each in vocabulary.encode_many(texts))
            file.writelines(lines)
    width, cpus = embeddings.size(1), cpu_count()
    learned = Word2Vec(
        corpus_file=str(path), vector_size=width, min_count=1, seed=seed, workers=cpus
    ).wv
    vectors = torch.from_numpy(learned.vectors)
    # The vectors are centred and normalised, because they all share one direction and their lengths
    # mostly reflect frequency. They are then scaled to the model's own initial norm.
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(0))
    embeddings[list(map(int, learned.index_to_key))] = vectors * embeddings.norm(dim=1).mean()
