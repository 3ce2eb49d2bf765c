"""An adapter's folder, in PEFT's layout, and the base model that it belongs to."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from headsmith_shared.errors import HeadsmithError, first_problem
from headsmith_shared.model_store.adapter_settings import unsupported_setting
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
    """The keys of PEFT's adapter_config.json that we implement."""

    peft_type: Literal["LORA"]
    task_type: str | None = None
    # A Hugging Face name or a folder. One that starts with ../ is relative to the adapter's.
    base_model_name_or_path: Annotated[str, Field(min_length=1)]
    revision: str | None = None
    r: PositiveInt
    lora_alpha: PositiveFloat
    # Each of these two is a list of the last parts of names, or one pattern for whole names.
    target_modules: list[str] | str
    exclude_modules: list[str] | str | None = None
    layers_to_transform: list[int] | int | None = None
    layers_pattern: list[str] | str | None = None  # What comes before a layer's number.
    fan_in_fan_out: bool = False
    use_rslora: bool = False
    alora_invocation_tokens: list[int] | None = None

    @model_validator(mode="after")
    def _patterns_compile(self) -> Self:
        for each in (self.target_modules, self.exclude_modules, *_listed(self.layers_pattern)):
            if isinstance(each, str):
                try:
                    re.compile(each)
                except re.error as error:
                    raise ValueError(f"{each!r} is not a valid pattern: {error}") from None
        return self

    @property
    def scale(self) -> float:
        return self.lora_alpha / (math.sqrt(self.r) if self.use_rslora else self.r)

    def selects(self, module: str) -> bool:
        """Whether PEFT would update this linear layer. It ignores the tensors of any other."""
        if self.exclude_modules and _matches(self.exclude_modules, module):
            return False
        if isinstance(self.target_modules, str):
            return self.target_modules == "all-linear" or _matches(self.target_modules, module)
        if module in self.target_modules:
            return True
        return _matches(self.target_modules, module) and self._is_in_a_chosen_layer(module)

    def _is_in_a_chosen_layer(self, module: str) -> bool:
        chosen = _listed(self.layers_to_transform)
        if not chosen:
            return True
        for pattern in _listed(self.layers_pattern or r"[^.]+"):
            if found := re.search(rf"(?:^|\.){pattern}\.(?P<number>\d+)\.", module):
                return int(found["number"]) in chosen
        return False


def _matches(modules: list[str] | str, module: str) -> bool:
    if isinstance(modules, str):
        return bool(re.fullmatch(modules, module))
    return any(module == each or module.endswith(f".{each}") for each in modules)


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def read_adapter_config(folder: Path) -> AdapterConfig:
    path = folder / ADAPTER_CONFIG
    settings = read_json(path)
    # Another kind of adapter has other keys, and is refused for its kind below.
    is_lora = settings.get("peft_type") == "LORA"
    if is_lora and (cause := unsupported_setting(settings, AdapterConfig.model_fields)):
        raise unusable(path, cause)
    try:
        return AdapterConfig.model_validate(settings)
    except ValidationError as error:
        raise unusable(path, first_problem(error)) from None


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
