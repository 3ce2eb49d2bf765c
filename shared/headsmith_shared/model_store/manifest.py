"""`headsmith.json`: what a model folder says about writing headlines with it."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from headsmith_shared.errors import first_problem
from headsmith_shared.model_store.folder import MANIFEST, read_json, unusable
from headsmith_shared.model_store.locate import ModelFolder

FORMAT_VERSION = 1
ARTICLE = "{article}"
BRAND = "{brand}"
LANGUAGE = "{language}"
TRAINED_THROUGH = "trained_through"  # In `source`.
# Ours, for Hugging Face models that come without one, each at NAME/headsmith.json.
_SHIPPED = Path(__file__).with_name("manifests")


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PromptSpec(_Section):
    template: str | None = None
    article_tokens: int | None = Field(default=None, ge=1)
    sentences: int | None = Field(default=None, ge=1)
    brands: tuple[str, ...] = ()  # Those that the model knows, as it saw them spelled.

    @field_validator("template")
    @classmethod
    def _has_one_article(cls, template: str | None) -> str | None:
        if template is not None and template.count(ARTICLE) != 1:
            raise ValueError(f"must contain {ARTICLE} exactly once")
        return template


class Manifest(_Section):
    """Whatever is left out takes its default, as docs/models.md lists them."""

    format_version: Literal[1] = 1
    prompt: PromptSpec = PromptSpec()
    # The generator checks these against its search settings when it loads the model.
    decoding: dict[str, int | float] = {}
    languages: tuple[str, ...] | None = None
    source: dict[str, Any] = {}

    @property
    def trained_through(self) -> datetime | None:
        """The date of the latest article that Headsmith trained it on."""
        with suppress(ValueError):
            return datetime.fromisoformat(str(self.source.get(TRAINED_THROUGH))).astimezone(UTC)
        return None

    @field_validator("languages")
    @classmethod
    def _drop_regions(cls, languages: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return languages and tuple(tag.lower().replace("_", "-").split("-")[0] for tag in languages)


def manifest_of(model: ModelFolder) -> Manifest:
    has_none = model.commit and not (model.path / MANIFEST).exists()
    return read_manifest(_SHIPPED / model.name.lower() if has_none else model.path)


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        return Manifest()
    content = read_json(path)
    version = content.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise unusable(path, f"format version {version} needs a newer Headsmith")
    if version != FORMAT_VERSION:
        raise unusable(path, f'needs "format_version": {FORMAT_VERSION}')
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise unusable(path, first_problem(error)) from None
