"""A brand's taste: a few weights that change which true headline a model puts first.

Its folder has only taste.json, which names the model that writes.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from headsmith_shared.errors import HeadsmithError, first_problem
from headsmith_shared.model_store.folder import TASTE, is_taste, read_json, unusable
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.storage.atomic import write_json

LetterCase = Literal["any", "sentence", "title"]


class Taste(BaseModel):
    """The content of taste.json."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: Literal[1] = 1
    # A Hugging Face name or a folder. One that starts with ../ is relative to the taste's.
    model: str = Field(min_length=1)
    grader_version: str  # It adjusts that grader's ranking, and no other. Empty for no grader.
    slot: str = ""  # Empty for the main one.
    case: LetterCase = "any"  # The desk's letter case, for where its house style sets none.
    weights: dict[str, float]  # In points of the ranking, by the names of features.

    def write(self, folder: Path) -> None:
        write_json(folder / TASTE, self.model_dump())


def read_taste(folder: Path) -> Taste:
    try:
        return Taste.model_validate(read_json(folder / TASTE))
    except ValidationError as error:
        raise unusable(folder / TASTE, first_problem(error)) from None


def writer_of(model: ModelFolder) -> ModelFolder:
    """The model or adapter that a taste belongs to. Any other model is its own."""
    if not is_taste(model.path):
        return model
    name = read_taste(model.path).model
    if name.startswith("../"):
        name = str((model.path / name).resolve())
    try:
        writer = locate_model(name)
    except HeadsmithError as error:
        raise unusable(model.path / TASTE, f"its model is not to be had: {error}") from None
    if is_taste(writer.path):
        raise unusable(model.path / TASTE, f"its model {name} is a taste too")
    return writer
