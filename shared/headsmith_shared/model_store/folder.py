"""The files of a model folder, in the Hugging Face layout."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from headsmith_shared.errors import HeadsmithError, Reason, shorten

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
CHAT_TEMPLATE = "chat_template.jinja"
MANIFEST = "headsmith.json"
WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
TASTE = "taste.json"
CHECKSUMS = "version.json"  # Only in a version of the model store.
# All but the weights, of what decides a model's answers.
DESCRIPTION = (
    CONFIG,
    TOKENIZER,
    TOKENIZER_CONFIG,
    CHAT_TEMPLATE,
    MANIFEST,
    ADAPTER_CONFIG,
    GENERATION_CONFIG,
)
_LARGE_FILE = 100_000_000  # Bytes.


def unusable(path: Path | str, cause: str) -> HeadsmithError:
    return HeadsmithError(Reason.UNUSABLE_MODEL, f"{path}: {cause}")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise unusable(path, error.strerror or "cannot be read") from None
    except (ValueError, RecursionError) as error:
        raise unusable(path, f"not valid JSON ({shorten(error)})") from None
    if not isinstance(content, dict):
        raise unusable(path, "not a JSON object")
    return content


def is_adapter(folder: Path) -> bool:
    return (folder / ADAPTER_CONFIG).exists() and not (folder / CONFIG).exists()


def is_taste(folder: Path) -> bool:
    return (folder / TASTE).exists()


def weight_files(folder: Path) -> list[Path]:
    if is_taste(folder):
        return [folder / TASTE]
    if is_adapter(folder):
        return [folder / ADAPTER_WEIGHTS]
    if (folder / WEIGHTS).exists():
        return [folder / WEIGHTS]
    if (folder / SHARD_INDEX).exists():
        shards = read_json(folder / SHARD_INDEX).get("weight_map")
        if not isinstance(shards, dict):
            raise unusable(folder / SHARD_INDEX, "has no weight_map")
        return sorted({folder / Path(str(name)).name for name in shards.values()})
    raise unusable(
        folder,
        f"has no {WEIGHTS}. Pickled weights such as pytorch_model.bin are never loaded, because "
        "they can run code: convert them with transformers' save_pretrained",
    )


def further_end_tokens(folder: Path) -> list[int]:
    """The end tokens that generation_config.json has, and config.json lacks."""
    if not ((folder / GENERATION_CONFIG).exists() and (folder / CONFIG).exists()):
        return []
    known = _end_tokens(folder / CONFIG)
    return [each for each in _end_tokens(folder / GENERATION_CONFIG) if each not in known]


def _end_tokens(path: Path) -> list[int]:
    given = read_json(path).get("eos_token_id")
    if given is None:
        return []
    tokens = given if isinstance(given, list) else [given]
    if not all(isinstance(each, int) and each >= 0 for each in tokens):
        raise unusable(path, "eos_token_id must be a token's number, or a list of them")
    return tokens


def content_hash(folder: Path) -> str:
    """Changes whenever anything that decides the model's answers does."""
    digest = hashlib.sha256()
    for path in [*(folder / name for name in DESCRIPTION), *weight_files(folder)]:
        if path.name == GENERATION_CONFIG and not further_end_tokens(folder):
            continue  # Nothing else in it is used.
        if path.exists():
            digest.update(sha256_of(path))
    return digest.hexdigest()


def weights_hash(folder: Path) -> str:
    return hashlib.sha256(b"".join(map(sha256_of, weight_files(folder)))).hexdigest()[:12]


def sha256_of(path: Path) -> bytes:
    """A large file is read again only if it has changed, since many adapters name one base."""
    found = path.stat()
    digest = _sha256_of if found.st_size >= _LARGE_FILE else _sha256_of.__wrapped__
    return digest(path.resolve(), (found.st_ino, found.st_size, found.st_ctime_ns))


@lru_cache
def _sha256_of(path: Path, _state: object) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
