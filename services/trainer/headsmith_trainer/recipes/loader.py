"""Loads a recipe by name or from a file, applies overrides, and validates the result."""

import os
import tomllib
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from headsmith_shared.errors import invalid_setting, shorten, unreadable, validating
from headsmith_shared.model_store.folder import is_taste
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.taste import writer_of
from headsmith_shared.storage.files import read_toml
from headsmith_trainer.recipes.recipe import Recipe

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_MAX_EXTENDS = 10
_PATHS = (
    "model",
    "model_storage",
    "tokenizer",
    "corpus",
    "preferences",
    "out",
    "storage",
    "encoder_cache",
)


def load_recipe(name: str, overrides: list[str], keywords: dict[str, Any] | None = None) -> Recipe:
    """`overrides` are KEY=VALUE strings from the command line, and `keywords` are typed values."""
    values = _read(name, Path(), _MAX_EXTENDS)
    for override in overrides:
        key, equals, typed = override.partition("=")
        if not equals:
            raise invalid_setting(f"{shorten(override, 60)!r} is not KEY=VALUE")
        key, _, inner = key.replace("-", "_").partition(".")
        key = key.lower()
        _require_known(key, "")
        if inner:
            values = _merged(values, {key: {inner: _as_toml(typed)}})
        else:
            values[key] = _value(key, typed) if typed else None
    for key, value in (keywords or {}).items():
        _require_known(key, "")
        values = _merged(values, {key: str(value) if isinstance(value, Path) else value})
    values = {key: value for key, value in values.items() if value is not None}
    if values.get("rank") and values.get("preferences"):  # One recipe serves both kinds of data.
        values["stage"] = "preferences"
    for key in _PATHS:  # Expanded here, because Ray runs under another HOME.
        if isinstance(values.get(key), str):
            values[key] = os.path.expanduser(values[key])  # noqa: PTH111 (A Path would spoil a URI.)
    if isinstance(model := values.get("model"), str) and is_taste(Path(model)):
        values["model"] = str(writer_of(locate_model(model)).path)  # A taste is not trained.
    with validating(f"{name}: "):
        return Recipe.model_validate(values)


def _read(name: str, beside: Path, depth: int) -> dict[str, Any]:
    """Read a recipe file, merged over the one that it extends."""
    path = SHIPPED.get(name.lower(), beside / Path(name).expanduser())
    if not depth:
        raise unreadable(path, "extends itself")
    if not path.exists() or path.is_dir():
        raise unreadable(path, f"No such file. The recipes that ship: {', '.join(SHIPPED)}")
    values = read_toml(path)
    parent = values.pop("extends", None)
    for key in values:
        _require_known(key, f"{path}: ")
    return _merged(_read(str(parent), path.parent, depth - 1), values) if parent else values


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Apply `new` over `old`. Tables such as `shape` are merged key by key."""
    tables = {
        key: old[key] | value
        for key, value in new.items()
        if isinstance(value, dict)
        and isinstance(old.get(key), dict)
        # A shape of another model_type has other keys, so it replaces the old one.
        and value.get("model_type") in (None, old[key].get("model_type"))
    }
    return old | new | tables


def _require_known(key: str, prefix: str) -> None:
    if key not in Recipe.model_fields:
        near = get_close_matches(key, Recipe.model_fields, n=1, cutoff=0.5)
        advice = f"Did you mean {near[0]}?" if near else "--dry-run lists them"
        raise invalid_setting(f"{prefix}{shorten(key, 60)!r} is not a key of a recipe. {advice}")


def _value(key: str, typed: str) -> Any:
    """Parse a value by its key's type, so that out=2024 is a folder and max_steps=2024 a number."""
    kind: Any = Recipe.model_fields[key].annotation
    text = typed.replace("\\n", "\n") if key.endswith("prompt") else typed
    for candidate in (text, _as_toml(typed), typed.strip("[]").split(",")):
        with suppress(ValidationError):
            return TypeAdapter(kind).validate_python(candidate)
    return typed  # Validating the recipe will say what is wrong with it.


def _as_toml(typed: str) -> Any:
    with suppress(ValueError):
        return tomllib.loads(f"value = {typed}")["value"]
    return typed
