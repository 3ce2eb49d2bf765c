"""From what a user typed to a model folder on this machine."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.model_store.folder import (
    CONFIG,
    DESCRIPTION,
    GENERATION_CONFIG,
    SHARD_INDEX,
    TOKENIZER,
    WEIGHTS,
    content_hash,
)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_VERIFIER = DEFAULT_MODEL  # Its manifest names the grader.
QUICK_MODEL = "google/flan-t5-large"
LIGHT_VERIFIER = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MULTILINGUAL_VERIFIER = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"

_FILES = [*DESCRIPTION, WEIGHTS, SHARD_INDEX, "model-*-of-*.safetensors"]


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
    are downloaded.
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
    from huggingface_hub import hf_hub_download, snapshot_download

    from headsmith_shared.progress import Progress

    with suppress(OSError, ValueError):
        # An earlier download may lack the generation config, and must still work offline.
        needed = [each for each in _FILES if each != GENERATION_CONFIG]
        folder = Path(
            snapshot_download(name, revision=revision, allow_patterns=needed, local_files_only=True)
        )
        # Another program may have cached only the files that it needed.
        has_weights = (folder / WEIGHTS).exists() or (folder / SHARD_INDEX).exists()
        if has_weights and (folder / CONFIG).exists() and (folder / TOKENIZER).exists():
            return folder

    try:
        folder = Path(hf_hub_download(name, CONFIG, revision=revision)).parent
        check_config(folder)
        commit = folder.name  # The rest must be of the commit whose config was checked.
        return Path(
            snapshot_download(name, revision=commit, allow_patterns=_FILES, tqdm_class=Progress)
        )
    except HeadsmithError:
        raise
    except Exception as error:  # The library lets its HTTP clients' own errors through.
        raise HeadsmithError(
            Reason.UNKNOWN_MODEL,
            f"model {shorten(name)!r} is not a folder, is not in the cache, and could not be "
            f"downloaded from Hugging Face: {shorten(error.__cause__ or error, 160)}",
        ) from None
