"""A new pointer model: a published encoder with its tokenizer, and a random decoder."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.model_store.folder import CONFIG, MANIFEST, TOKENIZER, WEIGHTS, read_json
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.manifest import shipped_manifest
from headsmith_shared.models.checkpoint import reading_weights
from headsmith_shared.models.loader import LoadedModel, load_model
from headsmith_shared.models.pointer.encoder import MODEL_TYPE
from headsmith_shared.models.pointer.model import Pointer
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_trainer.recipes.recipe import Recipe


def pointer_config(recipe: Recipe) -> dict[str, Any]:
    return recipe.shape | {"encoder_config": read_json(_encoder_folder(recipe) / CONFIG)}


def new_pointer(recipe: Recipe, folder: Path) -> LoadedModel:
    source = _encoder_folder(recipe)
    Vocabulary(source / TOKENIZER)  # It names the cause if the file is missing or damaged.
    torch.manual_seed(recipe.seed)
    network = Pointer.from_config(pointer_config(recipe))
    # Any tensor may be left over, since the upper layers and the head are not used.
    with reading_weights(source, redundant=("",)) as checkpoint:
        network.encoder.load_published(checkpoint)
    save_file(network.checkpoint_tensors(), folder / WEIGHTS)
    shutil.copyfile(source / TOKENIZER, folder / TOKENIZER)
    (folder / CONFIG).write_text(network.config.model_dump_json())
    (folder / MANIFEST).write_text(shipped_manifest("headsmith/pointer").model_dump_json())
    return load_model(str(folder))


def _encoder_folder(recipe: Recipe) -> Path:
    name = str(recipe.shape.get("encoder", ""))

    def require_supported(folder: Path) -> None:
        if (kind := read_json(folder / CONFIG).get("model_type")) != MODEL_TYPE:
            found = f"{shorten(name)} is a {shorten(kind, 40)} model"
            raise invalid_setting(f"shape.encoder must be an {MODEL_TYPE} model, and {found}")

    folder = locate_model(name, require_supported).path
    require_supported(folder)
    return folder
