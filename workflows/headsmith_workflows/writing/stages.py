"""The recipes of a round's two stages of training."""

import os
from pathlib import Path
from typing import Any

from headsmith_shared.errors import invalid_setting
from headsmith_shared.models.loader import open_model
from headsmith_trainer.ray_session import LOCAL, reachable_host
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import LearningKeys, Recipe
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.writing.data import CORPUS, PREFERENCES

STAGES = ("finetune", "preferences")
MIN_PAIRS = 16
_RESERVED_KEYS = ("model", "corpus", "preferences", "out", "storage", "stage")


def stage_recipe(stage: str, model: Path, folder: Path, options: RetrainOptions) -> Recipe:
    """The recipe that trains `model` on the round's data in `folder`."""
    opened = open_model(str(model))
    is_adapter = opened.network.takes_adapters and not options.full
    keys: dict[str, Any] = {"model": model, "corpus": folder / CORPUS, "out": folder / stage}
    if stage == "preferences":
        keys["preferences"] = folder / PREFERENCES
    recipe = load_recipe("adapter" if is_adapter else stage, _overrides_for(stage, options), keys)
    unless_set: dict[str, Any] = {}
    if recipe.languages is None:  # It keeps the model's, even any that are rare in this data.
        unless_set["languages"] = list(opened.languages)
    if is_adapter and not recipe.encoder_cache:  # So that the two stages share one.
        unless_set["encoder_cache"] = str(folder / "encoded")
    return recipe.model_copy(update=unless_set)


def learning_keys(options: RetrainOptions) -> dict[str, Any]:
    """For each stage, the keys that decide what it learns. A mistake in them is refused."""
    names, by_stage = {*LearningKeys.model_fields, "epochs", "max_steps"} - {"stage"}, {}
    addresses = set[str]()
    for stage in STAGES:
        overrides = _overrides_for(stage, options)
        for key in {each.partition("=")[0] for each in overrides}.intersection(_RESERVED_KEYS):
            raise invalid_setting(f"--set {key}=…: a retrain sets that itself")
        recipe = load_recipe(stage if options.full else "adapter", overrides, {"model": "any"})
        if recipe.ray_address != LOCAL and not options.challenger:
            reachable_host(recipe.ray_address)
        addresses.add(recipe.ray_address)
        by_stage[stage] = recipe.model_dump(mode="json", include=names, exclude_defaults=True)
    if len(addresses) > 1:
        raise invalid_setting("both stages train on one Ray, so give ray_address for both")
    return by_stage


def _overrides_for(stage: str, options: RetrainOptions) -> list[str]:
    address = options.ray_address
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:  # A Ray job trains on its own cluster.
        address = address or os.environ.get("RAY_ADDRESS")
    overrides = [*([f"ray_address={address}"] if address else []), *options.overrides]
    others = tuple(f"{each}." for each in STAGES if each != stage)
    return [each.removeprefix(f"{stage}.") for each in overrides if not each.startswith(others)]
