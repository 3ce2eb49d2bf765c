"""Checkpoints, each of which is a model folder plus the optimizer's state and a state.json.

state.json is written last and deleted first, so a folder that has one is complete. That works in an
object store too, where a folder cannot be renamed. Old checkpoints are deleted only after a new one
is complete.
"""

import errno
import re
from dataclasses import replace
from typing import Any, Literal, cast

from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from headsmith_shared.errors import HeadsmithError, shorten, unreadable
from headsmith_shared.model_store.folder import ADAPTER_WEIGHTS, DESCRIPTION, WEIGHTS, is_adapter
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.models.adapter_files import adapter_tensors
from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.loader import LoadedModel, load_model, open_model
from headsmith_shared.models.lora import Adapter
from headsmith_shared.storage.filesystem import Storage
from headsmith_shared.storage.versioned import parse_versioned
from headsmith_trainer.training.schedule import Schedule

CHECKPOINTS = "checkpoints"
BASE = "data/base"  # A copy of an adapter's base, for the workers of a cluster.
ENCODED = "encoded"
KEPT = 3
STATE = "state.json"
_WITHOUT_IT = "To go on without that checkpoint, delete its folder"


class State(BaseModel):
    """A checkpoint's state.json: the run's position, schedule and validation scores."""

    format_version: Literal[1] = 1
    # No random state is saved: the seed and the step decide the data order and the dropout.
    step: int = 0
    epoch: int = 0
    batch: int = 0
    seed: int
    schedule: Schedule
    scaler: dict[str, Any] = {}
    optimizer_files: list[str] = []
    validation: dict[str, Any] = {}

    @property
    def folder(self) -> str:
        return f"{CHECKPOINTS}/step-{self.step:08}"


class Checkpoints:
    """Lists, loads, writes and prunes the checkpoints in a run's storage."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def states(self) -> list[State]:
        """Return the states of the complete checkpoints, oldest first."""
        names = (f"{CHECKPOINTS}/{each}/{STATE}" for each in self._storage.names_in(CHECKPOINTS))
        try:
            return [
                parse_versioned(f"{self._storage}/{name}", self._storage.read(name), State)
                for name in names
                if self._storage.exists(name)
            ]
        except HeadsmithError as error:
            raise HeadsmithError(error.reason, f"{error}. {_WITHOUT_IT}") from None

    def load(self, state: State) -> LoadedModel:
        """Its `folder` is the checkpoint's, and its adapter, if any, is ready to be trained."""
        try:
            if not is_adapter(folder := self._storage.local(state.folder)):
                return load_model(str(folder))
            source, has_copy = locate_model(str(folder)), self._storage.exists(BASE)
            if has_copy:
                model = open_model(str(self._storage.local(BASE))).adapted(source)
            else:
                model = open_model(str(folder))
            cast(LoadedModel, model.base).with_frozen_weights()
            model.network.adapters.attach(cast(Adapter, model.adapter))
            return replace(model, folder=folder)
        except HeadsmithError as error:
            raise self.damaged(state, error.message.partition(": ")[2]) from None

    def damaged(self, state: State, cause: object) -> HeadsmithError:
        return unreadable(f"{self._storage}/{state.folder}", f"{shorten(cause)}. {_WITHOUT_IT}")

    def last_step(self) -> int:
        return max((state.step for state in self.states()), default=0)

    def best(self) -> State:
        """Return the checkpoint with the lowest validation loss. Of equals, the newest wins."""
        newest_first = self.states()[::-1]
        return min(newest_first, key=lambda each: each.validation.get("loss", float("inf")))

    def description(self, state: State) -> dict[str, bytes]:
        """Return the checkpoint's configuration, tokenizer and manifest files, by name."""
        present = set(self._storage.names_in(state.folder)).intersection(DESCRIPTION)
        return {name: self._storage.read(f"{state.folder}/{name}") for name in present}

    def write_model(
        self, state: State, network: HeadlineModel, description: dict[str, bytes]
    ) -> None:
        if adapter := network.adapters.attached:
            self.write_tensors(state, ADAPTER_WEIGHTS, adapter_tensors(adapter))
        else:
            self.write_tensors(state, WEIGHTS, network.checkpoint_tensors())
        for name, content in description.items():
            self._storage.write(f"{state.folder}/{name}", content)

    def write_tensors(self, state: State, name: str, tensors: dict[str, Tensor]) -> None:
        with self._storage.writing(f"{state.folder}/{name}") as path:
            try:
                save_file(tensors, path, metadata={"format": "pt"})
            except SafetensorError as error:
                number = re.search(r"os error (\d+)", str(error))
                raise OSError(int(number[1]) if number else errno.EIO, shorten(error)) from None

    def commit(self, state: State) -> None:
        """Mark a checkpoint as complete, and then keep only the best one and the last few."""
        self._storage.write(f"{state.folder}/{STATE}", state.model_dump_json(indent=2))
        self.keep([self.best(), *self.states()[-KEPT:]])

    def keep(self, states: list[State]) -> None:
        """Delete every other checkpoint, including any that an interrupted write has left."""
        steps = (each for each in self._storage.names_in(CHECKPOINTS) if each.startswith("step-"))
        for folder in {f"{CHECKPOINTS}/{each}" for each in steps} - {s.folder for s in states}:
            self._storage.delete(f"{folder}/{STATE}")
            self._storage.delete(folder)
