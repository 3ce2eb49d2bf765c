"""Cleans, filters and hashes articles. Each is handled alone, so any process can do it.

Every worker imports this, so it leaves out Arrow, which would double a worker's memory.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from headsmith_shared.readers.entries import ArticleEntry, Record
from headsmith_shared.readers.files import parse_and_clean
from headsmith_shared.text.words import words_of
from headsmith_trainer.corpus.filters import reason_to_drop
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.rejects import Reject
from headsmith_trainer.corpus.signatures import signature


@dataclass(frozen=True)
class Screened:
    """The result of screening one batch of records: the kept articles and the rejects."""

    kept: list[dict[str, Any]]  # Rows of the staging schema.
    signatures: bytes  # One for each kept article.
    rejects: list[Reject]
    warnings: list[tuple[str, str]]  # Each is a position in a file and a message.


def screen(records: list[Record], options: CorpusOptions) -> Screened:
    rows, signatures, rejects, warnings = [], [], [], []
    for entry in map(parse_and_clean, records):
        if not isinstance(entry, ArticleEntry):
            reason = "unreadable" if entry.is_fault else "not_an_article"
            rejects.append(Reject(entry.place, reason, entry.cause))
            continue
        article = entry.article
        if dropped := reason_to_drop(article, options):
            rejects.append(Reject(entry.place, *dropped, article.id, article.brand, article.title))
            continue
        if entry.warning:
            warnings.append((entry.place, entry.warning))

        words = words_of(article.text)
        text_hash = hash_of_words(words)
        row = {  # The corpus's fingerprint depends on this order.
            "id": article.id or text_hash.hex(),
            "brand": article.brand,
            "date": article.date,
            "url": article.url,
            "title": article.title,
            "lead": article.lead,
            "body": article.body,
            "pretrain_only": not article.has_headline,
        }
        measures = {"words": len(words), "title_characters": len(article.title)}
        hashes = {"text_hash": text_hash, "row_hash": _hash("\0".join(map(str, row.values())))}
        rows.append(row | measures | hashes | {"place": entry.place})
        signatures.append(signature(words).tobytes())
    return Screened(rows, b"".join(signatures), rejects, warnings)


def hash_of_words(words: list[str]) -> bytes:
    return _hash(" ".join(words))


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
