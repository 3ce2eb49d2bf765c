"""The recipes of a round's two stages of training, and the settings that identify a round."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from headsmith_generator.style.house import read_house_style
from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.models.loader import open_model
from headsmith_trainer.corpus.sources import Sources
from headsmith_trainer.ray_session import LOCAL, reachable_host
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import LearningKeys
from headsmith_workflows import round_data
from headsmith_workflows.options import RetrainOptions

STAGES = ("finetune", "preferences")
MIN_PAIRS = 16
_RESERVED_KEYS = ("model", "corpus", "preferences", "out", "storage", "stage")


def stage_words(stage: str, model: Path, folder: Path, options: RetrainOptions) -> list[str]:
    """What follows `headsmith train`, to train `model` on the round's data in `folder`."""
    opened = open_model(str(model))
    is_adapter = opened.network.takes_adapters and not options.full
    # The new model keeps the current one's languages, even any that are rare in this data.
    words = ["adapter" if is_adapter else stage, f"languages={json.dumps(opened.languages)}"]
    words += [f"encoder_cache={folder / 'encoded'}"] * is_adapter
    words += [*_overrides_for(stage, options), f"model={model}"]
    words += [f"corpus={folder / round_data.CORPUS}", f"out={folder / stage}"]
    return words + [f"preferences={folder / round_data.PREFERENCES}"] * (stage == "preferences")


def checked_settings(archive: Sources, options: RetrainOptions) -> dict[str, Any]:
    """Return the settings that identify a round. A mistake in them is refused at once."""
    settings: dict[str, Any] = {
        "challenger": options.challenger and locate_model(str(options.challenger)).version(),
        **asdict(options.margins),
        "archive_ratio": options.archive_ratio,
        "test_articles": options.test_articles,
        "archive": sorted(str(Path(each).resolve()) for each in archive.files),
        "style": read_house_style(options.style).version,
        **{key: getattr(options, key) for key in ("full", "max_new", "verifier", "back_catalogue")},
    }
    learning_keys = {*LearningKeys.model_fields, "epochs", "max_steps"}
    for stage in STAGES:
        overrides = _overrides_for(stage, options)
        for key in {each.partition("=")[0] for each in overrides}.intersection(_RESERVED_KEYS):
            raise invalid_setting(f"--set {key}=…: a retrain sets that itself")
        recipe = load_recipe(stage if options.full else "adapter", [*overrides, "model=any"])
        if recipe.ray_address != LOCAL and not options.challenger:
            reachable_host(recipe.ray_address)
        settings[stage] = recipe.model_dump(
            mode="json", include=learning_keys - {"stage"}, exclude_defaults=True
        )
    return settings


def _overrides_for(stage: str, options: RetrainOptions) -> list[str]:
    address = options.ray_address
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:  # A Ray job trains on its own cluster.
        address = address or os.environ.get("RAY_ADDRESS")
    overrides = [*([f"ray_address={address}"] if address else []), *options.overrides]
    others = tuple(f"{each}." for each in STAGES if each != stage)
    return [each.removeprefix(f"{stage}.") for each in overrides if not each.startswith(others)]
