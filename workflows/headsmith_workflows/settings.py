"""The settings that identify a round. With others, an unfinished one starts again."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from headsmith_generator.style.house import read_house_style
from headsmith_shared.model_store.locate import locate_model
from headsmith_trainer.corpus.sources import Sources
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.writing.stages import learning_keys


def checked_settings(archive: Sources, options: RetrainOptions) -> dict[str, Any]:
    """A mistake in them is refused at once."""
    settings: dict[str, Any] = {
        "challenger": options.challenger and locate_model(str(options.challenger)).version(),
        **asdict(options.margins),
        "archive_ratio": options.archive_ratio,
        "test_articles": options.test_articles,
        "archive": sorted(str(Path(each).resolve()) for each in archive.files),
        "style": read_house_style(options.style).version,
        **{key: getattr(options, key) for key in ("full", "max_new", "verifier", "back_catalogue")},
    }
    if options.learn_slot:
        settings["learn_slot"] = options.learn_slot
    if options.method == "choose":
        return settings | {"learn": "choose"}
    return settings | learning_keys(options)
