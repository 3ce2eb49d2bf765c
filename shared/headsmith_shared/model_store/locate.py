"""From what a user typed to a model folder on this machine."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.model_store.folder import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CONFIG,
    DESCRIPTION,
    GENERATION_CONFIG,
    MANIFEST,
    SHARD_INDEX,
    TOKENIZER,
    WEIGHTS,
    content_hash,
    is_adapter,
)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_VERIFIER = DEFAULT_MODEL  # Its manifest names the grader.
QUICK_MODEL = "google/flan-t5-large"
LIGHT_VERIFIER = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MULTILINGUAL_VERIFIER = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"

_MODEL_FILES = [*DESCRIPTION, WEIGHTS, SHARD_INDEX, "model-*-of-*.safetensors"]
_ADAPTER_FILES = [ADAPTER_CONFIG, ADAPTER_WEIGHTS, MANIFEST]


@dataclass(frozen=True)
class ModelFolder:
    """A model's folder on this machine, with the name that the model goes by."""

    path: Path
    name: str
    commit: str | None = None  # Of a Hugging Face repository.

    def version(self) -> str:
        revision = f"@{(self.commit or content_hash(self.path))[:12]}"
        return self.name.removesuffix(revision) + revision  # A stored folder's name has it.


def locate_model(
    model: str, check_config: Callable[[Path], object] = lambda _: None
) -> ModelFolder:
    """A folder as it is, or a Hugging Face `name` or `name@revision`, from the cache if there.

    `check_config` sees a folder with config.json in it, and may refuse it before the weights
    are downloaded. An adapter has no such file, and its base is not fetched here.
    """
    with suppress(OSError, RuntimeError):  # A name that is too long, or the home of nobody.
        path = Path(model).expanduser()
        if model and path.is_dir():
            return ModelFolder(path, path.resolve().name)
    if model.startswith((".", "/", "~")) or model.count("/") > 1:
        raise HeadsmithError(Reason.UNKNOWN_MODEL, f"model {shorten(model)}: not a folder")
    name, _, revision = model.partition("@")
    snapshot = _snapshot(name, revision or None, check_config)
    return ModelFolder(snapshot, name, commit=snapshot.name)


def _snapshot(name: str, revision: str | None, check_config: Callable[[Path], object]) -> Path:
    # The library reads this once, on import.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if folder := _cached(name, revision):
        return folder
    try:
        return _download(name, revision, check_config)
    except HeadsmithError:
        raise
    except Exception as error:  # The library lets its HTTP clients' own errors through.
        raise HeadsmithError(
            Reason.UNKNOWN_MODEL,
            f"model {shorten(name)!r} is not a folder, is not in the cache, and could not be "
            f"downloaded from Hugging Face: {_cause_of(error)}",
        ) from None


def _cached(name: str, revision: str | None) -> Path | None:
    """The cache's folder, if it is whole. Another program may have cached only some files."""
    from huggingface_hub import snapshot_download

    # An earlier download may lack the generation config, and must still work offline.
    model_files = [each for each in _MODEL_FILES if each != GENERATION_CONFIG]
    for files in (model_files, _ADAPTER_FILES):
        with suppress(OSError, ValueError):
            folder = Path(
                snapshot_download(
                    name, revision=revision, allow_patterns=files, local_files_only=True
                )
            )
            if _is_whole(folder):
                return folder
    return None


def _is_whole(folder: Path) -> bool:
    if is_adapter(folder):
        return (folder / ADAPTER_WEIGHTS).exists()
    has_weights = (folder / WEIGHTS).exists() or (folder / SHARD_INDEX).exists()
    return has_weights and (folder / CONFIG).exists() and (folder / TOKENIZER).exists()


def _download(name: str, revision: str | None, check_config: Callable[[Path], object]) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    from headsmith_shared.progress import Progress

    try:
        folder = Path(hf_hub_download(name, CONFIG, revision=revision)).parent
    except RemoteEntryNotFoundError:
        folder = Path(hf_hub_download(name, ADAPTER_CONFIG, revision=revision)).parent
        files = _ADAPTER_FILES
    else:
        check_config(folder)
        files = _MODEL_FILES
    commit = folder.name  # The rest must be of the commit whose config was checked.
    return Path(snapshot_download(name, revision=commit, allow_patterns=files, tqdm_class=Progress))


def _cause_of(error: Exception) -> str:
    from huggingface_hub.errors import (
        GatedRepoError,
        RemoteEntryNotFoundError,
        RepositoryNotFoundError,
    )

    if isinstance(error, GatedRepoError):
        return "it is gated. Accept its terms on its page, and set HF_TOKEN to that account's token"
    if isinstance(error, RepositoryNotFoundError):  # The Hub answers alike for both.
        return "there is no such model, or it is private and needs a token in HF_TOKEN"
    if isinstance(error, RemoteEntryNotFoundError):
        return f"it has neither {CONFIG} nor {ADAPTER_CONFIG}"
    return shorten(error.__cause__ or error, 160)
