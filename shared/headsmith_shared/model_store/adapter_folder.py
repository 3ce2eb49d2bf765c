"""An adapter's folder, in PEFT's layout, and the base model that it belongs to."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from headsmith_shared.errors import HeadsmithError, first_problem
from headsmith_shared.model_store.folder import (
    ADAPTER_CONFIG,
    MANIFEST,
    is_adapter,
    read_json,
    unusable,
    weights_hash,
)
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.storage.atomic import write_json

BASE_WEIGHTS = "base_weights"  # In a manifest's `source`.


class AdapterConfig(BaseModel):
    """The keys of PEFT's adapter_config.json that we use. A `Literal` is all that we support."""

    peft_type: Literal["LORA"]
    task_type: str | None = None
    # A Hugging Face name or a folder. One that starts with ../ is relative to the adapter's.
    base_model_name_or_path: Annotated[str, Field(min_length=1)]
    revision: str | None = None
    r: PositiveInt
    lora_alpha: PositiveFloat
    target_modules: list[str] | str | None = None
    fan_in_fan_out: bool = False
    use_rslora: bool = False
    use_dora: Literal[False] = False
    alora_invocation_tokens: None = None
    layer_replication: None = None
    rank_pattern: Annotated[dict[str, Any], Field(max_length=0)] = {}
    alpha_pattern: Annotated[dict[str, Any], Field(max_length=0)] = {}

    @property
    def scale(self) -> float:
        return self.lora_alpha / (math.sqrt(self.r) if self.use_rslora else self.r)


def read_adapter_config(folder: Path) -> AdapterConfig:
    try:
        return AdapterConfig.model_validate(read_json(folder / ADAPTER_CONFIG))
    except ValidationError as error:
        raise unusable(folder / ADAPTER_CONFIG, first_problem(error)) from None


def base_keys(base: ModelFolder) -> dict[str, Any]:
    """The keys with which an adapter's config names this base."""
    name = base.name if base.commit else str(base.path.resolve())
    return {"base_model_name_or_path": name, "revision": base.commit}


def copy_config(folder: Path, to: Path, keys: dict[str, Any]) -> None:
    write_json(to / ADAPTER_CONFIG, read_json(folder / ADAPTER_CONFIG) | keys)


def base_of(model: ModelFolder) -> ModelFolder:
    """An adapter's base, checked to be the one that it was trained on. Any other is its own."""
    if not is_adapter(model.path):
        return model
    config, path = read_adapter_config(model.path), model.path / ADAPTER_CONFIG
    name = config.base_model_name_or_path
    if name.startswith("../"):
        name = str((model.path / name).resolve())
    elif config.revision and not Path(name).is_absolute():
        name = f"{name}@{config.revision}"
    try:
        base = locate_model(name)
    except HeadsmithError as error:
        raise unusable(path, f"base_model_name_or_path is not to be had: {error}") from None
    if is_adapter(base.path):
        raise unusable(path, f"its base {name} is an adapter too")
    manifest = read_json(model.path / MANIFEST) if (model.path / MANIFEST).exists() else {}
    expected = isinstance(source := manifest.get("source"), dict) and source.get(BASE_WEIGHTS)
    is_pinned = base.commit and base.commit == config.revision
    if expected and not is_pinned and expected != weights_hash(base.path):
        raise unusable(path, f"{name} no longer has the weights that this adapter was trained on")
    return base
