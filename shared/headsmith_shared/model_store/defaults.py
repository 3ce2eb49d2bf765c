"""Changing the prompt and the search settings that a model uses unless told otherwise."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.adapter_folder import base_keys, base_of, copy_config
from headsmith_shared.model_store.folder import CHECKSUMS, MANIFEST, is_adapter, is_taste
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_shared.model_store.manifest import manifest_of
from headsmith_shared.model_store.taste import writer_of
from headsmith_shared.storage.atomic import atomic_folder, write_json


def require_destination(model: ModelFolder, folder: Path) -> None:
    if is_taste(model.path):
        cause = f"is a brand's taste, which has no settings. Tune {writer_of(model).path}"
        raise invalid_setting(f"{model.name} {cause}")
    is_new = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not (is_new or _is_own(model, folder)):
        raise invalid_setting(f"{folder}: is neither the model's own folder nor a new one")


def save_defaults(
    model: ModelFolder, folder: Path, decoding: Mapping[str, float], template: str | None
) -> None:
    """`folder` is the model's own, or a new one that gets a copy of the model."""
    require_destination(model, folder)
    content = manifest_of(model).model_dump(exclude_none=True)
    content["decoding"] |= decoding
    if template:
        content["prompt"]["template"] = template
    if _is_own(model, folder):
        write_json(folder / MANIFEST, content)
        return
    content["source"].setdefault("base", model.version())
    with atomic_folder(folder, lambda path: require_destination(model, path)) as (new, _):
        for path in filter(Path.is_file, model.path.iterdir()):
            if path.name != CHECKSUMS:
                shutil.copyfile(path, new / path.name)
        write_json(new / MANIFEST, content)
        if is_adapter(new):
            copy_config(model.path, new, base_keys(base_of(model)))


def _is_own(model: ModelFolder, folder: Path) -> bool:
    """Neither the download cache nor a stored version is ever changed."""
    is_fixed = model.commit or (model.path / CHECKSUMS).exists()
    return not is_fixed and folder.exists() and folder.samefile(model.path)
