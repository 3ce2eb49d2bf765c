"""A new model's first embeddings, from word2vec over the tokens of the training split."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from headsmith_shared.cpus import usable_cpus
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.article import Article


def start_from_word2vec(
    embeddings: Tensor,
    batches: Iterable[list[Article]],
    vocabulary: Vocabulary,
    seed: int,
    scratch: Path,
) -> None:
    """Overwrites the rows of the tokens that occur, at the scale that the model expects."""
    from gensim.models import Word2Vec  # It takes a while.

    path = scratch / "word2vec.txt"
    with path.open("w", encoding="ascii") as file:
        for articles in batches:
            texts = [text for each in articles for text in (each.title, each.text)]
            lines = (" ".join(map(str, each)) + "\n" for each in vocabulary.encode_many(texts))
            file.writelines(lines)
    width, cpus = embeddings.size(1), usable_cpus()
    learned = Word2Vec(
        corpus_file=str(path), vector_size=width, min_count=1, seed=seed, workers=cpus
    ).wv
    vectors = torch.from_numpy(learned.vectors)
    # A vector's length mostly shows how common its token is, and all share a direction.
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(0))
    embeddings[list(map(int, learned.index_to_key))] = vectors * embeddings.norm(dim=1).mean()
