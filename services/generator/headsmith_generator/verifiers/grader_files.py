"""A grader's folder: what it reads, its thresholds, and its weights."""

import hashlib
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from headsmith_generator.verifiers.grades import GradeScale
from headsmith_shared.errors import first_problem, shorten
from headsmith_shared.model_store.adapter_folder import AdapterConfig
from headsmith_shared.model_store.folder import read_json, sha256_of, unusable
from headsmith_shared.model_store.manifest import PromptSpec

_SHIPPED = Path(__file__).with_name("graders")
_SPEC, _WEIGHTS = "grader.json", "weights.safetensors"


class GraderSpec(BaseModel):
    """All of a grader but its tensors."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    # The prompt that it was fitted with. A writer with the same one shares its trunk.
    prompt: PromptSpec
    question: str = Field(pattern=r"\{headline\}$")  # These two are as in `VerifierSpec`.
    evidence: str
    proven_question: str = Field(min_length=1)  # Asked once, for the grades of the article itself.
    layers: tuple[PositiveInt, ...] = Field(min_length=1)  # After how many it reads the states.
    adapter: AdapterConfig
    spares: int = Field(ge=0)
    scale: GradeScale


class GraderFiles(NamedTuple):
    """A grader as it is stored."""

    folder: Path
    spec: GraderSpec
    weights: Tensor  # [the fields of Grade, layers, places, width]
    biases: Tensor  # [the fields of Grade]
    adapter: dict[str, Tensor]  # Named as in PEFT. They are stored in float16.

    def write(self) -> None:
        spec = self.spec.model_dump_json(indent=2, exclude_none=True)
        (self.folder / _SPEC).write_text(spec + "\n", encoding="utf-8")
        tensors = {"weights": self.weights.contiguous(), "biases": self.biases.contiguous()}
        tensors |= {name: each.half() for name, each in self.adapter.items()}
        save_file(tensors, self.folder / _WEIGHTS)


def grader_version(name: str) -> str:
    files = b"".join(sha256_of(_SHIPPED / name / each) for each in (_SPEC, _WEIGHTS))
    return f"{Path(name).name}@{hashlib.sha256(files).hexdigest()[:12]}"


def read_grader(name: str) -> GraderFiles:
    """`name` is a shipped grader's, or a folder's absolute path."""
    folder = _SHIPPED / name
    try:
        spec = GraderSpec.model_validate(read_json(folder / _SPEC))
        grading = spec.scale.grading.model_copy(update={"version": grader_version(name)})
        spec = spec.model_copy(update={"scale": spec.scale.model_copy(update={"grading": grading})})
        tensors = load_file(folder / _WEIGHTS)
        weights, biases = tensors.pop("weights"), tensors.pop("biases")
        adapter = {name: each.float() for name, each in tensors.items()}
        return GraderFiles(folder, spec, weights, biases, adapter)
    except ValidationError as error:
        raise unusable(folder / _SPEC, first_problem(error)) from None
    except (OSError, SafetensorError, KeyError) as error:
        raise unusable(folder / _WEIGHTS, f"cannot be read: {shorten(error)}") from None
